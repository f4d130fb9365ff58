"""Plots in the reports' style."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from crabsight.core.drawing import PALETTE
from crabsight.core.fonts import chinese_font_file
from crabsight.core.report import Picture


def picture_of(figure: Figure, caption: str) -> Picture:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    return Picture("png", buffer.getvalue(), caption)


@contextmanager
def plotting(
    columns: int = 1, size: tuple[float, float] = (5.2, 4), *, polar: bool = False
) -> Iterator[tuple[Figure, Any]]:
    """A figure and its axes in the reports' style. Call `picture_of` inside the block."""
    families = ["DejaVu Sans"]
    if font := chinese_font_file():
        font_manager.fontManager.addfont(font)
        families.append(font_manager.FontProperties(fname=font).get_name())
    style: Any = {
        "font.family": families,
        "text.parse_math": False,  # a class name is never a formula
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(color=[tuple(channel / 300 for channel in colour) for colour in PALETTE]),
        "legend.frameon": False,
    }
    with mpl.rc_context(style):
        figure = Figure(size, layout="constrained")
        yield figure, figure.subplots(1, columns, subplot_kw={"polar": polar})

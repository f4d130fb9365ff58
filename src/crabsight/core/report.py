"""The shell of every HTML report: one file that loads nothing, where users' text stays text."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from crabsight.core.arrays import Pixels
from crabsight.core.drawing import PALETTE
from crabsight.core.files import write_file
from crabsight.core.fonts import chinese_font_file
from crabsight.core.photos import encode_jpeg


@dataclass(frozen=True)
class Picture:
    uri: str
    caption: str

    @classmethod
    def of(cls, content: Pixels | Figure, caption: str) -> "Picture":
        if isinstance(content, Figure):
            content.savefig(buffer := io.BytesIO(), format="png", dpi=110)
            kind, data = "png", buffer.getvalue()
        else:
            kind, data = "jpeg", encode_jpeg(content, 80)
        return cls(f"data:image/{kind};base64,{base64.b64encode(data).decode()}", caption)


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    table: Sequence[Sequence[object]] = ()  # the first row heads the columns
    facts: Mapping[str, object] = field(default_factory=dict)
    pictures: Sequence[Picture] = ()
    picture_width: int = 440  # the least, in CSS pixels


@contextmanager
def plotting(columns: int = 1, size: tuple[float, float] = (5.2, 4)) -> Iterator[tuple[Figure, Any]]:
    """A figure and its axes in the reports' style. Turn it into a `Picture` inside the block."""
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
        yield figure, figure.subplots(1, columns)


def write_report(path: Path, title: str, sections: Sequence[Section]) -> None:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    write_file(path, environment.get_template("report.html").render(title=title, sections=sections))

"""A study's pictures."""

from collections.abc import Sequence

import cv2
import numpy as np
from matplotlib import colormaps

from crabsight.core.arrays import Pixels
from crabsight.core.detections import Detections
from crabsight.core.drawing import annotate, caption
from crabsight.core.fonts import drawable
from crabsight.core.photos import read_photo
from crabsight.core.plots import picture_of, plotting
from crabsight.core.report import Picture
from crabsight.data.labels import LabelledPhoto
from crabsight.studies.results import shown_photos
from crabsight.studies.tables import Entry

_COSTS = ("Parameters", "GFLOPs")
_TILE = 280
_COLOURS = colormaps["tab10"]


def bars(entries: Sequence[Entry], columns: Sequence[str]) -> Picture:
    shown = [name for name in ("AP50", "AP", "GFLOPs", "CPU FPS") if name in columns]
    with plotting(len(shown), (11, 1 + 0.36 * len(entries))) as (figure, panels):
        for axes, name in zip(panels, shown, strict=True):
            means = [entry.mean(name) or 0 for entry in entries]
            spreads = [entry.spread(name) or 0 for entry in entries]
            drawn = axes.barh(range(len(entries)), means, xerr=spreads, color=_COLOURS(np.arange(len(entries)) % 10))
            axes.bar_label(
                drawn,
                [f"{mean:.1f}" if entry.values(name) else "" for mean, entry in zip(means, entries, strict=True)],
                padding=3,
            )
            axes.set_yticks(
                range(len(entries)), [drawable(entry.label) if axes is panels[0] else "" for entry in entries]
            )
            axes.set(title=name, xlim=(0, 1.25 * max(*means, 1)), ylim=(len(entries) - 0.4, -0.6))
        return picture_of(figure, "Test split. Whiskers are one standard deviation over seeds.")


def radar(entries: Sequence[Entry], columns: Sequence[str]) -> Picture:
    shown = [name for name in columns if name not in {"P", "R", "MB"}]
    values = np.array([[entry.mean(name) or np.nan for name in shown] for entry in entries])
    values = np.where(np.isin(shown, _COSTS), 1 / values, values)
    shares = values / np.nan_to_num(values, nan=1e-30).max(axis=0)
    angles = np.linspace(0, 2 * np.pi, len(shown) + 1)
    with plotting(size=(8.5, 4.4), polar=True) as (figure, axes):
        lines = [
            axes.plot(angles, [*row, row[0]], color=_COLOURS(at % 10), marker=".")[0] for at, row in enumerate(shares)
        ]
        axes.set_xticks(angles[:-1], [f"Few\n{name}" if name in _COSTS else name for name in shown])
        axes.tick_params(axis="x", pad=20)
        axes.set(ylim=(0, 1.03), yticks=[0.5, 1], yticklabels=[])
        figure.legend(lines, [drawable(entry.label) for entry in entries], loc="outside right center")
        return picture_of(figure, "Each axis is a share of the best row's figure; the inner ring is a half.")


def curves(entries: Sequence[Entry]) -> Picture:
    with plotting(2, (11, 3.6)) as (figure, (left, right)):
        for at, entry in enumerate(entries):
            if history := entry.results[0].history:
                steps, style = [point["step"] for point in history], {"color": _COLOURS(at % 10), "marker": "."}
                left.plot(
                    steps, [sum(point["loss"].values()) for point in history], label=drawable(entry.label), **style
                )
                right.plot(steps, [point["validation"]["AP50"] for point in history], **style)
        left.set(xlabel="Step", ylabel="Training loss", ylim=(0, None))
        right.set(xlabel="Step", ylabel="Validation AP50", ylim=(0, 102))
        figure.legend(loc="outside right center")
        return picture_of(figure, "The first seed. Families have different losses, so compare those only within one.")


def detections(entries: Sequence[Entry], test: Sequence[LabelledPhoto], classes: Sequence[str]) -> Picture:
    rows = []
    for index, at in enumerate(shown_photos(test)):
        photo = read_photo(test[at].path, _TILE).shrunk(_TILE)
        tiles = [annotate(photo, test[at].truth[np.isin(test[at].truth.labels, classes)], classes, scores=False)]
        for entry in entries:
            found = Detections.of_records(entry.results[0].shown[index])
            tiles.append(annotate(photo, found[np.isin(found.labels, classes)], classes))
        rows.append(np.hstack([_framed(tile) for tile in tiles]))
    names = np.hstack([caption(name, _TILE + 4) for name in ("Labels", *(entry.label for entry in entries))])
    return Picture.of(np.vstack([names, *rows]), "Test photos, at each model's own threshold, from the first seed.")


def _framed(tile: Pixels) -> Pixels:
    return cv2.copyMakeBorder(tile, 0, 4, 0, _TILE + 4 - tile.shape[1], cv2.BORDER_CONSTANT, value=(255, 255, 255))

"""What a label file says about one photo, before that is checked against the photo."""

import math
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.geometry import corners, ellipse, rotation
from crabsight.core.i18n import at_place, tr
from crabsight.data.labels import LabelledObject, LabelledPhoto

OWNER_KEY = "point_of"  # in the files that crabsight writes, names the class that a loose point belongs to
_POINT_SPELLINGS = {"hinge": "hinge", "脐根": "hinge", "尾根": "hinge", "tip": "tip", "脐尖": "tip", "尾尖": "tip"}


class MalformedError(Exception):
    """A label file breaks its format. The message says where and how; the reader adds the file and the remedy."""


@dataclass(frozen=True, eq=False)
class LoosePoint:
    """A key point that its format stores apart from its object."""

    name: str
    place: Array  # x, y
    group: str | None = None
    owner: str | None = None  # the class of its object, if the file says


@dataclass(eq=False)
class RawAnnotation:
    file: Path
    photo_name: str  # as recorded, perhaps a Windows path; may be empty
    size: tuple[float, float] | None = None  # the photo's width and height as recorded
    shapes: list[LabelledObject] = field(default_factory=list)
    loose_points: list[LoosePoint] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # shapes of kinds that a detector cannot use
    doubts: list[str] = field(default_factory=list)  # what has two readings, with the one taken and the remedy
    subset: str = ""  # the split or folder that the file puts the photo in
    optional: bool = False  # its photo need not exist
    normalised: bool = False  # coordinates are fractions of the photo's sides
    shared: bool = False  # the file describes many photos
    unchecked: bool = False  # a model proposed the shapes, and nobody has confirmed them
    embedded: Callable[[], bytes] | None = None  # fetches the photo's own bytes from the label file

    def add(self, label: str, points: Array, group: object = None) -> None:
        """A polygon or, if it has one corner, a key point."""
        key = None if group in (None, "") else str(group)
        if len(points) == 1:
            self.loose_points.append(LoosePoint(point_name(label), points[0], key))
        elif len(points) < 3:
            self.skipped.append(tr("polygon {label!r} of {count} points", label=label, count=len(points)))
        else:
            self.shapes.append(LabelledObject(label, points, group=key))


@dataclass(frozen=True)
class ClassList:
    file: Path
    names: dict[int, str]
    point_names: dict[int, tuple[str, ...]] = field(default_factory=dict)  # of each class


@contextmanager
def at(place: str) -> Iterator[None]:
    """Blame `place` for any missing or mistyped field that the block trips over."""
    try:
        yield
    except MalformedError as error:
        raise MalformedError(at_place(place, error)) from None
    except KeyError as error:
        raise MalformedError(tr("{place}: {key} is missing", place=place, key=error)) from None
    except TypeError, ValueError, AttributeError, IndexError, OverflowError:
        raise MalformedError(tr("{place}: a value has the wrong type or length", place=place)) from None


def number(value: Any) -> float:
    try:
        if math.isfinite(parsed := float(value)) and abs(parsed) < 1e9:
            return parsed
    except TypeError, ValueError:
        pass
    raise MalformedError(tr("{value!r} is not a usable number", value=str(value)[:40]))


def vertices(values: Sequence[Any], at_least: int = 1) -> Array:
    """A flat x, y, x, y list as (n, 2)."""
    if len(values) % 2 or len(values) < 2 * at_least:
        raise MalformedError(
            tr(
                "{count} coordinates, where at least {at_least} whole points are needed",
                count=len(values),
                at_least=at_least,
            )
        )
    return np.array([number(value) for value in values]).reshape(-1, 2)


def class_name(value: Any) -> str:
    if not isinstance(value, str | int) or not (name := " ".join(str(value).split())):
        raise MalformedError(tr("the class name is empty"))
    return unicodedata.normalize("NFC", name)


def point_name(value: Any) -> str:
    name = " ".join(str(value).split())
    return _POINT_SPELLINGS.get(name.casefold(), name)


def recorded_size(width: Any, height: Any) -> tuple[float, float] | None:
    """None when it is missing or 0, as LabelImg leaves it for some photos."""
    size = number(width or 0), number(height or 0)
    return size if min(size) > 0 else None


def rotated_outline(outline: Array, degrees: float) -> Array:
    """An outline, or the box that two corners span, turned clockwise on screen about its centre."""
    if not degrees:
        return outline
    polygon = corners(outline.ravel()) if len(outline) == 2 else outline
    centre = polygon.mean(axis=0)
    return (polygon - centre) @ rotation(degrees).T + centre


def cvat_rotation(value: str | None) -> float:
    """The degrees that CVAT exports as an attribute `rotation`. A user's own attribute of that name may hold a word."""
    try:
        return number(value)
    except MalformedError:
        return 0


def rotated_ellipse(centre: Array, radii: Array, degrees: float) -> Array:
    return rotated_outline(ellipse(np.concatenate([centre - radii, centre + radii])), degrees)


def pairs_in(fields: Mapping[str, Any], *names: str) -> Array:
    """The named fields as (n, 2)."""
    return vertices([fields[name] for name in names])


def first_entry(document: Any) -> dict[str, Any]:
    """Of a JSON list of objects, for recognising it. Otherwise empty."""
    return document[0] if isinstance(document, list) and document and isinstance(document[0], dict) else {}


def visible_points(names: Sequence[str], rows: Array) -> dict[str, tuple[float, float]]:
    """Rows of x, y and perhaps visibility. An unlabelled point has visibility 0, or lies at 0, 0 or -1, -1."""
    shown = [max(x, y) > 0 and all(own > 0 for own in visibility) for x, y, *visibility in rows.tolist()]
    return {name: (x, y) for name, (x, y), keep in zip(names, rows[:, :2].tolist(), shown, strict=True) if keep}


def point_rows(labelled: LabelledObject, names: Sequence[str]) -> Array:
    """Keypoint rows of x, y and visibility."""
    return np.array([(*labelled.points[name], 2) if name in labelled.points else (0, 0, 0) for name in names])


@dataclass(frozen=True)
class LabelFile:
    """One file, parsed as far as its suffix allows."""

    path: Path
    document: Any  # a JSON value, the root of an XML tree, or text
    reparse: Callable[[], Any]  # gives `document` again, so that a large one need not be kept
    class_list: Callable[[], ClassList | None]  # the nearest, for a format whose files only number their classes
    expected: bool  # it is named like a photo, or the user named it


@dataclass(frozen=True)
class LabelFormat:
    """List a new one in `registry.FORMATS`."""

    name: str
    suffix: str  # ".json", ".xml" or ".txt"
    recognises: Callable[[LabelFile], bool]
    read: Callable[[LabelFile], list[RawAnnotation]]
    write: Callable[[Sequence[LabelledPhoto], Path], None] | None = None  # the photos too, into a new folder

"""Put a raw annotation's shapes on the upright photo."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.classes import class_from_name
from crabsight.core.geometry import areas, bounding_box, sides, transform
from crabsight.core.i18n import joined, tr
from crabsight.core.photos import Header
from crabsight.data.formats.raw import LoosePoint, MalformedError, RawAnnotation, point_name
from crabsight.data.labels import LabelledObject

type Warn = Callable[[str, str], None]  # takes the kind of problem and the message
_RESERVED = {"__ignore__", "_background_", "__background__"}  # Labelme's and ISAT's marks, which are no classes

# Stored to upright coordinates, both from 0 to 1, for the EXIF orientations that swap the sides.
_TO_UPRIGHT = {
    5: [[0, 1, 0], [1, 0, 0]],
    6: [[0, -1, 1], [1, 0, 0]],
    7: [[0, -1, 1], [-1, 0, 1]],
    8: [[0, 1, 0], [-1, 0, 1]],
}


def place(raw: RawAnnotation, header: Header, warn: Warn) -> tuple[tuple[LabelledObject, ...], list[LoosePoint]]:
    """The usable objects, and the points that are not yet on one, in pixels of the upright photo."""
    raw.skipped += [tr("region {label!r}", label=shape.label) for shape in raw.shapes if shape.label in _RESERVED]
    for doubt in dict.fromkeys(raw.doubts):
        warn("two readings", doubt)
    if raw.skipped:
        warn(
            "unused shape", tr("not used: {shapes}. Draw objects as rectangles or polygons.", shapes=_some(raw.skipped))
        )
    matrix = _to_upright(raw, header, warn)
    shapes = [_moved(shape, matrix) for shape in _joined(raw.shapes, warn) if shape.label not in _RESERVED]
    objects = _usable(shapes, np.array([header.width, header.height]), warn)
    loose = [replace(point, place=transform(point.place, matrix)) for point in raw.loose_points]
    return tuple(objects), loose


def _joined(shapes: list[LabelledObject], warn: Warn) -> Iterator[LabelledObject]:
    """Polygons of one class and group are pieces of one animal, unless they are parts, of which it may have two."""
    pieces = defaultdict(list)
    for shape in shapes:
        is_piece = shape.group is not None and not shape.is_box
        pieces[(shape.label, shape.group) if is_piece else shape].append(shape)
    for first, *others in pieces.values():
        if not others or class_from_name(first.label).role == "part":
            yield from (first, *others)
            continue
        outline = np.vstack([piece.outline for piece in (first, *others)])
        hull = cv2.convexHull(outline.astype(np.float32)).reshape(-1, 2).astype(float)
        message = tr(
            "{count} polygons {label!r} of group {group} count as one animal. "
            "If they are several, give each its own group.",
            count=len(others) + 1,
            label=first.label,
            group=first.group,
        )
        warn("joined shapes", message)
        yield replace(first, outline=hull if len(hull) > 2 else outline)


def _to_upright(raw: RawAnnotation, header: Header, warn: Warn) -> Array:
    upright = np.array([header.width, header.height])
    sizes_tell = raw.size and header.orientation in _TO_UPRIGHT and header.width != header.height
    if header.orientation != 1 and (raw.shapes or raw.loose_points) and not sizes_tell:
        warn(
            "rotation unknown",
            tr(
                "the photo has an EXIF rotation, and nothing tells whether the labelling tool applied it. The"
                " labels are taken as drawn on the upright photo: look at them in the data check's report."
            ),
        )
    drawn_on = np.array((1, 1) if raw.normalised else raw.size or upright)
    unit = np.eye(2, 3)
    if raw.size:
        if header.orientation in _TO_UPRIGHT and sizes_tell and _same_shape(drawn_on, upright[::-1]):
            unit = np.array(_TO_UPRIGHT[header.orientation])
            warn("rotation put right", tr("drawn on the stored pixels of an EXIF-rotated photo, and turned to match."))
        elif not _same_shape(drawn_on, upright):
            raise MalformedError(
                tr("drawn on a {size} photo, but the photo is {actual}", size=_size(drawn_on), actual=_size(upright))
            )
        if max(drawn_on) != max(upright):
            warn(
                "resized",
                tr(
                    "drawn on a {size} copy of this {actual} photo, and scaled to match.",
                    size=_size(drawn_on),
                    actual=_size(upright),
                ),
            )
    return upright[:, None] * unit / (*drawn_on, 1)


def _same_shape(first: Array, second: Array) -> bool:
    return bool(abs(first / first.max() - second / second.max()).max() < 1.5 / min(first.max(), second.max()))


def _moved(shape: LabelledObject, matrix: Array) -> LabelledObject:
    outline = transform(shape.outline, matrix)
    points = {
        point_name(name): tuple(transform(np.array(point), matrix).tolist()) for name, point in shape.points.items()
    }
    box = bounding_box(outline).reshape(2, 2)
    # A polygon that only traces a box says no more about the object's shape than the box does.
    if shape.is_box or (len(outline) == 4 and abs(outline[:, None] - box).min(axis=1).max() < 0.01):
        outline = box
    return replace(shape, outline=outline, points=points)


def _usable(shapes: list[LabelledObject], frame: Array, warn: Warn) -> list[LabelledObject]:
    usable: dict[tuple[object, ...], LabelledObject] = {}
    for shape in shapes:
        box = shape.box
        inside = box.clip(0, np.tile(frame, 2))
        name = tr("{label!r} at ({x:.4g}, {y:.4g})", label=shape.label, x=box[0], y=box[1])
        if not areas(box) > 0:
            warn("empty box", tr("{name} has no area and is left out. Draw it again or delete it.", name=name))
        elif not areas(inside) > 0:
            warn(
                "out of frame",
                tr("{name} lies outside the photo and is left out. Draw it again or delete it.", name=name),
            )
        elif usable.setdefault((shape.label, *box.round(6).tolist()), shape) is not shape:
            warn("duplicate box", tr("{name} is drawn twice and counts once. Delete the copy.", name=name))
        elif (sides(box) - sides(inside) > 0.01 * frame).any():
            warn(
                "out of frame",
                tr("{name} reaches beyond the photo and is cut to it. Check that it fits the object.", name=name),
            )
    return list(usable.values())


def _size(size: Array) -> str:
    return f"{size[0]:.0f}x{size[1]:.0f}"


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return joined(distinct[:4]) + (tr(" and {count} more", count=len(distinct) - 4) if len(distinct) > 4 else "")

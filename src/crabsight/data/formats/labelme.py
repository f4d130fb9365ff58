"""Labelme JSON, from 2.x to 5.x, and X-AnyLabeling's dialect of it."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.files import write_file
from crabsight.core.geometry import bounding_box, ellipse
from crabsight.core.i18n import tr
from crabsight.core.keypoints import TAIL_POINTS
from crabsight.data.formats.raw import (
    OWNER_KEY,
    LabelFile,
    LabelFormat,
    LoosePoint,
    MalformedError,
    RawAnnotation,
    at,
    class_name,
    point_name,
    recorded_size,
    vertices,
)
from crabsight.data.formats.writing import copy_photos, group_numbers
from crabsight.data.labels import LabelledObject, LabelledPhoto

UNCHECKED_FLAG = "unchecked"  # Labelme shows a flag as a box to untick


def read_labelme(file: LabelFile) -> list[RawAnnotation]:
    path, document, reparse = file.path, file.document, file.reparse
    with at(tr("imageWidth and imageHeight")):
        size = recorded_size(document.get("imageWidth"), document.get("imageHeight"))
    raw = RawAnnotation(path, str(document.get("imagePath") or ""), size)
    with at("flags"):
        raw.unchecked = bool((document.get("flags") or {}).get(UNCHECKED_FLAG))
    if document.get("imageData"):
        raw.embedded = lambda: base64.b64decode(reparse()["imageData"])
    if not isinstance(document["shapes"], list):
        raise MalformedError(tr("'shapes' is not a list"))
    for index, shape in enumerate(document["shapes"], 1):
        with at(tr("shape {index}", index=index)):
            label, kind = class_name(shape["label"]), (shape.get("shape_type") or "polygon").strip().lower()
            outline = _outline(kind, points := vertices([value for x, y in shape["points"] for value in (x, y)], 0))
            group = None if shape.get("group_id") in (None, "") else str(shape["group_id"])
            if outline is None:
                raw.skipped.append(tr("{kind} {label!r} of {count} points", kind=kind, label=label, count=len(points)))
            elif kind == "point":
                raw.loose_points.append(LoosePoint(point_name(label), outline[0], group, shape.get(OWNER_KEY)))
            else:
                raw.shapes.append(LabelledObject(label, outline, group=group))
    return [raw]


def _outline(kind: str, points: Array) -> Array | None:
    match kind, len(points):
        case ("rectangle", 2 | 4) | ("mask", 2):
            return bounding_box(points).reshape(2, 2)
        case "circle", 2:  # the centre, then a point on the rim
            radius = np.linalg.norm(points[1] - points[0])
            return ellipse(np.concatenate([points[0] - radius, points[0] + radius]))
        case ("point", 1) | ("rotation" | "oriented_rectangle" | "quadrilateral", 4):
            return points
        case "polygon", count if count >= 3:
            return points
    return None


def save_labelme(photo: LabelledPhoto, beside: Path) -> None:
    """As the label file of the photo at `beside`."""
    write_file(beside.with_suffix(".json"), write_labelme(photo, beside.name))


def write_labelme(photo: LabelledPhoto, photo_name: str) -> str:
    shapes = []
    for shape, group in zip(photo.objects, group_numbers(photo), strict=True):
        shapes.append(_shape(shape.label, "rectangle" if shape.is_box else "polygon", shape.outline, group))
        for name, point in shape.points.items():
            owner = {} if name in TAIL_POINTS else {OWNER_KEY: shape.label}  # Labelme keeps keys that it does not know
            shapes.append(_shape(name, "point", np.array([point]), group) | owner)
    photo_fields = {"imagePath": photo_name, "imageData": None, "imageHeight": photo.height, "imageWidth": photo.width}
    flags = {UNCHECKED_FLAG: True} if photo.unchecked else {}
    # Escaped to ASCII, because some Labelme versions read files in the Windows code page.
    return json.dumps({"version": "5.5.0", "flags": flags, "shapes": shapes, **photo_fields}, indent=1)


def _shape(label: str, kind: str, points: Array, group: int | None) -> dict[str, Any]:
    rounded = points.astype(float).round(3).tolist()
    return {"label": label, "points": rounded, "group_id": group, "shape_type": kind, "flags": {}}


def _write_dataset(photos: Sequence[LabelledPhoto], out: Path) -> None:
    for photo in copy_photos(photos, out):
        save_labelme(photo, photo.path)


def _recognises(file: LabelFile) -> bool:
    return isinstance(file.document, dict) and "shapes" in file.document


LABELME = LabelFormat("Labelme", ".json", _recognises, read_labelme, _write_dataset)

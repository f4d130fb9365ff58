"""COCO JSON with boxes, polygons and keypoints."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.classes import POINT_NAMES
from crabsight.core.geometry import bounding_box
from crabsight.data.formats.sheet import (
    MalformedError,
    Sheet,
    at,
    class_name,
    number,
    point_rows,
    recorded_size,
    vertices,
    visible_points,
)
from crabsight.data.labels import LabelledObject, LabelledPhoto


def read_coco(path: Path, document: dict[str, Any]) -> list[Sheet]:
    categories, sheets = {}, {}
    for index, category in _listed(document, "categories"):
        with at(f"category {index}"):
            categories[str(category["id"])] = class_name(category["name"]), category.get("keypoints") or ()
    for index, image in _listed(document, "images"):
        with at(f"image {index}"):
            if (key := str(image["id"])) in sheets:
                raise MalformedError(f"the id {key} is used twice")
            size = recorded_size(image.get("width"), image.get("height"))
            sheets[key] = Sheet(path, str(image["file_name"]), size, shared=True)
    for index, annotation in _listed(document, "annotations"):
        with at(f"annotation {index}"):
            for name, known in (("image_id", sheets), ("category_id", categories)):
                if str(annotation[name]) not in known:
                    raise MalformedError(f"no entry has the {name} {annotation[name]!r}")
            sheet = sheets[str(annotation["image_id"])]
            label, point_names = categories[str(annotation["category_id"])]
            if annotation.get("iscrowd") in (1, "1"):
                sheet.skipped.append(f"crowd region {label!r}")
                continue
            rows = np.array([number(value) for value in annotation.get("keypoints") or ()]).reshape(-1, 3)
            if len(rows) not in {0, len(point_names)} and rows.any():
                raise MalformedError(f"{len(rows)} keypoints, but its category names {len(point_names)}")
            points = visible_points(point_names, rows) if rows.any() else {}
            group = annotation.get("group_id")
            sheet.shapes.append(
                LabelledObject(label, _outline(annotation), points, None if group is None else str(group))
            )
    return list(sheets.values())


def _listed(document: dict[str, Any], key: str) -> "enumerate[Any]":
    if not isinstance(document.get(key), list):
        raise MalformedError(f"the list {key!r} is missing")
    return enumerate(document[key], 1)


def _outline(annotation: dict[str, Any]) -> Array:
    """The polygon, where there is one that agrees with the box."""
    rings = annotation.get("segmentation")
    polygon = vertices([value for ring in rings for value in ring]) if isinstance(rings, list) and any(rings) else None
    if polygon is not None and not annotation.get("bbox"):
        return polygon
    if len(annotation["bbox"]) != 4:
        raise MalformedError("'bbox' needs 4 numbers")
    box = vertices(annotation["bbox"]).cumsum(axis=0)
    if polygon is None or len(polygon) < 3 or abs(bounding_box(polygon) - box.ravel()).max() > 1.5:
        return box
    return polygon


def write_coco(photos: Sequence[LabelledPhoto], names: Sequence[str]) -> str:
    """Each photo's `name` becomes its file_name."""
    with_points = {one.label for photo in photos for one in photo.objects if one.points}
    images, annotations = [], list[dict[str, Any]]()
    for image_id, photo in enumerate(photos, 1):
        images.append({"id": image_id, "file_name": photo.name, "width": photo.width, "height": photo.height})
        for one in photo.objects:
            x0, y0, x1, y1 = one.box.tolist()
            entry = {"id": len(annotations) + 1, "image_id": image_id, "category_id": names.index(one.label) + 1}
            annotations.append(
                entry
                | {"bbox": np.round([x0, y0, x1 - x0, y1 - y0], 3).tolist(), "area": round((x1 - x0) * (y1 - y0), 3)}
                | {"iscrowd": 0, "segmentation": [] if one.is_box else [one.outline.ravel().round(3).tolist()]}
            )
            if one.label in with_points:
                annotations[-1] |= {"keypoints": point_rows(one).ravel().tolist(), "num_keypoints": len(one.points)}
            if one.group is not None:
                annotations[-1]["group_id"] = one.group
    categories = [
        {"id": index, "name": name, "supercategory": ""} | ({"keypoints": POINT_NAMES} if name in with_points else {})
        for index, name in enumerate(names, 1)
    ]
    return json.dumps({"info": {}, "images": images, "annotations": annotations, "categories": categories})

"""COCO JSON with boxes, polygons and keypoints."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.files import write_file
from crabsight.core.geometry import bounding_box
from crabsight.core.i18n import tr
from crabsight.data.formats.raw import (
    LabelFile,
    LabelFormat,
    MalformedError,
    RawAnnotation,
    at,
    class_name,
    number,
    point_rows,
    recorded_size,
    rotated_outline,
    vertices,
    visible_points,
)
from crabsight.data.formats.writing import copy_photos, short_name
from crabsight.data.labels import LabelledObject, LabelledPhoto, class_names
from crabsight.data.roles import infer_classes

_LABEL_STUDIO_POINTS = "default"  # the category under which it keeps key points, apart from their objects


def read_coco(file: LabelFile) -> list[RawAnnotation]:
    path, document = file.path, file.document
    categories, annotations_by_id = {}, {}
    for index, category in _listed(document, "categories"):
        with at(tr("category {index}", index=index)):
            categories[str(category["id"])] = class_name(category["name"]), category.get("keypoints") or ()
    for index, image in _listed(document, "images"):
        with at(tr("image {index}", index=index)):
            if (key := str(image["id"])) in annotations_by_id:
                raise MalformedError(tr("the id {key} is used twice", key=key))
            size = recorded_size(image.get("width"), image.get("height"))
            annotations_by_id[key] = RawAnnotation(path, str(image["file_name"]), size, shared=True)
    for index, annotation in _listed(document, "annotations"):
        with at(tr("annotation {index}", index=index)):
            for name, known in (("image_id", annotations_by_id), ("category_id", categories)):
                if str(annotation[name]) not in known:
                    raise MalformedError(tr("no entry has the {name} {value!r}", name=name, value=annotation[name]))
            raw = annotations_by_id[str(annotation["image_id"])]
            label, point_names = categories[str(annotation["category_id"])]
            attributes = own if isinstance(own := annotation.get("attributes"), dict) else {}
            # CVAT, which alone writes `occluded`, marks every mask and ellipse as a crowd.
            if annotation.get("iscrowd") in (1, "1") and "occluded" not in attributes:
                raw.skipped.append(tr("crowd region {label!r}", label=label))
                continue
            rows = np.array([number(value) for value in annotation.get("keypoints") or ()]).reshape(-1, 3)
            if len(rows) not in {0, len(point_names)} and rows.any():
                raise MalformedError(
                    tr("{count} keypoints, but its category names {named}", count=len(rows), named=len(point_names))
                )
            points = visible_points(point_names, rows) if rows.any() else {}
            if label == _LABEL_STUDIO_POINTS and point_names:
                for name, place in points.items():
                    raw.add(name, np.array([place]))
                continue
            outline, group = _outline(annotation), annotation.get("group_id")
            if len(outline) == 2 and not annotation.get("segmentation"):
                outline = rotated_outline(outline, number(attributes.get("rotation") or 0))
            raw.shapes.append(LabelledObject(label, outline, points, None if group is None else str(group)))
    return list(annotations_by_id.values())


def _listed(document: dict[str, Any], key: str) -> enumerate[Any]:
    if not isinstance(document.get(key), list):
        raise MalformedError(tr("the list {key!r} is missing", key=key))
    return enumerate(document[key], 1)


def _outline(annotation: dict[str, Any]) -> Array:
    """The polygon, where there is one that agrees with the box."""
    rings = annotation.get("segmentation")
    polygon = vertices([value for ring in rings for value in ring]) if isinstance(rings, list) and any(rings) else None
    if polygon is not None and not annotation.get("bbox"):
        return polygon
    if len(annotation["bbox"]) != 4:
        raise MalformedError(tr("'bbox' needs 4 numbers"))
    box = vertices(annotation["bbox"]).cumsum(axis=0)
    if polygon is None or len(polygon) < 3 or abs(bounding_box(polygon) - box.ravel()).max() > 1.5:
        return box
    return polygon


def write_coco(photos: Sequence[LabelledPhoto], names: Sequence[str]) -> str:
    """Each photo's `name` becomes its file_name."""
    point_names = {object_class.name: object_class.points for object_class in infer_classes(photos)}
    images, annotations = [], list[dict[str, Any]]()
    for image_id, photo in enumerate(photos, 1):
        images.append({"id": image_id, "file_name": photo.name, "width": photo.width, "height": photo.height})
        for shape in photo.objects:
            x0, y0, x1, y1 = shape.box.tolist()
            entry = {"id": len(annotations) + 1, "image_id": image_id, "category_id": names.index(shape.label) + 1}
            annotations.append(
                entry
                | {"bbox": np.round([x0, y0, x1 - x0, y1 - y0], 3).tolist(), "area": round((x1 - x0) * (y1 - y0), 3)}
                | {"iscrowd": 0, "segmentation": [] if shape.is_box else [shape.outline.ravel().round(3).tolist()]}
            )
            if point_names[shape.label]:
                annotations[-1] |= {
                    "keypoints": point_rows(shape, point_names[shape.label]).ravel().tolist(),
                    "num_keypoints": len(shape.points),
                }
            if shape.group is not None:
                annotations[-1]["group_id"] = shape.group
    categories = [
        {"id": index, "name": name, "supercategory": ""}
        | ({"keypoints": point_names[name], "skeleton": []} if point_names.get(name) else {})
        for index, name in enumerate(names, 1)
    ]
    return json.dumps({"info": {}, "images": images, "annotations": annotations, "categories": categories})


def _write_dataset(photos: Sequence[LabelledPhoto], out: Path) -> None:
    names = class_names(photos)
    photos = copy_photos(photos, out / "images")
    for split in {photo.split for photo in photos}:
        text = write_coco([photo for photo in photos if photo.split == split], names)
        write_file(out / "annotations" / f"instances_{short_name(split or 'default')}.json", text)


def _recognises(file: LabelFile) -> bool:
    return (
        isinstance(document := file.document, dict)
        and "categories" in document
        and bool(document.keys() & {"annotations", "images"})
    )


COCO = LabelFormat("COCO", ".json", _recognises, read_coco, _write_dataset)

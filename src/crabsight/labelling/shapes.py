"""Detections as labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from crabsight.core.classes import ON_A_BODY, ObjectClass
from crabsight.core.detections import Detections
from crabsight.core.geometry import areas, intersection_area
from crabsight.data.labels import LabelledObject


def as_objects(found: Detections) -> list[LabelledObject]:
    return [
        LabelledObject(record["label"], box.reshape(2, 2).round(1), record.get("points", {}))
        for record, box in zip(found.as_records(), found.boxes, strict=True)
    ]


def grouped(objects: Sequence[LabelledObject], classes: Mapping[str, ObjectClass]) -> tuple[LabelledObject, ...]:
    """Put each part in one group with the body that it lies on. Groups that are there already stay."""
    groups = {shape: shape.group for shape in objects}
    bodies = [shape for shape in objects if classes[shape.label].role == "body"]
    for index, part in enumerate(objects):
        if classes[part.label].role != "part" or not bodies:
            continue
        if part.group is not None and any(body.group == part.group for body in bodies):
            continue
        cover = {body: intersection_area(body.box[None], part.box[None]).item() / areas(part.box) for body in bodies}
        body = max(bodies, key=cover.__getitem__)
        if cover[body] > ON_A_BODY:
            candidates = (groups[body], groups[part], f"crab {index}")
            groups[body] = groups[part] = next(group for group in candidates if group is not None)
    return tuple(replace(shape, group=group) for shape, group in groups.items())

"""Detections as labels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from crabsight.core.classes import ObjectClass
from crabsight.core.detections import Detections
from crabsight.data.labels import LabelledObject


def as_objects(found: Detections) -> tuple[LabelledObject, ...]:
    """Each part is in one group with its body."""
    objects = [
        LabelledObject(detection.label, detection.box.reshape(2, 2).round(1), detection.points) for detection in found
    ]
    return grouped(objects, found.classes)


def grouped(objects: Sequence[LabelledObject], classes: Iterable[ObjectClass]) -> tuple[LabelledObject, ...]:
    """Put each part in one group with the body that it lies on. Groups that are there already stay."""
    boxes, labels = [shape.box for shape in objects], [shape.label for shape in objects]
    found = Detections.of(boxes, np.ones(len(objects)), labels, classes=tuple(classes))
    groups = [shape.group for shape in objects]
    taken = {
        group for group, class_id in zip(groups, found.class_id, strict=True) if found.classes[class_id].role == "body"
    }
    for part, body in enumerate(found.parent.tolist()):
        if body >= 0 and groups[part] not in taken - {None}:
            groups[body] = groups[part] = next(
                group for group in (groups[body], groups[part], f"crab {part}") if group is not None
            )
    return tuple(replace(shape, group=group) for shape, group in zip(objects, groups, strict=True))

"""Labelled photos, whichever tool labelled them."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.classes import ObjectClass
from crabsight.core.detections import Detections, point_names_of
from crabsight.core.files import natural_order
from crabsight.core.geometry import bounding_box
from crabsight.core.keypoints import ordered_point_names

Split = Literal["train", "valid", "test"]


@dataclass(frozen=True, eq=False)
class LabelledObject:
    """One object, in pixels of the upright full-size photo."""

    label: str
    outline: Array  # (n, 2): a polygon, or just two opposite corners of a box
    points: dict[str, tuple[float, float]] = field(default_factory=dict)  # key points by name
    group: int | str | None = None  # objects of one photo that share a group are one animal

    @cached_property
    def box(self) -> Array:
        return bounding_box(self.outline)

    @property
    def is_box(self) -> bool:
        return len(self.outline) == 2


@dataclass(frozen=True, eq=False)
class LabelledPhoto:
    path: Path
    width: int
    height: int
    objects: tuple[LabelledObject, ...]
    split: Split | None = None  # where the user's own layout puts it
    name: str = ""  # its path within the folder that was read, with forward slashes
    taken: datetime | None = None
    orientation: int = 1  # EXIF's
    unchecked: bool = False  # a model proposed labels that nobody has confirmed

    @cached_property
    def truth(self) -> Detections:
        """The labels as a perfect detector would report them, in the order of `objects`."""
        boxes = np.reshape([shape.box for shape in self.objects], (-1, 4)).clip(0, (self.width, self.height) * 2)
        labels, points = [shape.label for shape in self.objects], [shape.points for shape in self.objects]
        return Detections.of(boxes, np.ones(len(boxes)), labels, points)

    def truth_as(self, classes: tuple[ObjectClass, ...]) -> Detections:
        """`truth` with the roles and the order of points that `classes` give."""
        return replace(self.truth, classes=classes, points=self.truth.points_named(point_names_of(classes)))


def keep_classes(photos: Iterable[LabelledPhoto], names: Container[str]) -> list[LabelledPhoto]:
    return [replace(photo, objects=tuple(shape for shape in photo.objects if shape.label in names)) for photo in photos]


def spread(photos: Sequence[LabelledPhoto], count: int) -> Sequence[LabelledPhoto]:
    """At most `count` photos, from the fullest to the emptiest."""
    if count >= len(photos):
        return photos
    ranked = sorted(photos, key=lambda photo: -len(photo.objects))
    return [ranked[index] for index in np.linspace(0, len(photos) - 1, count, dtype=int)]


def class_names(photos: Iterable[LabelledPhoto]) -> list[str]:
    return sorted({labelled.label for photo in photos for labelled in photo.objects})


def point_names_in(photos: Iterable[LabelledPhoto]) -> tuple[str, ...]:
    names = {name for photo in photos for shape in photo.objects for name in shape.points}
    return ordered_point_names(sorted(names, key=natural_order))

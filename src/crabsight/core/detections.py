"""What a detector finds in one photo."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from crabsight.core.arrays import Array
from crabsight.core.classes import ObjectClass, class_from_name
from crabsight.core.errors import CrabsightError
from crabsight.core.geometry import coverage
from crabsight.core.keypoints import ordered_point_names

CLEAR_SHARE = 2 / 3  # of a vote on what a crab is; with less, it is uncertain
ON_A_BODY = 0.7  # the share of a part's box that must lie within a body's for it to be that crab's
_SCORE_WEIGHT = 0.2  # against coverage, when a part lies on several bodies


class DetectionRecord(TypedDict):
    label: str
    score: float
    box: list[float]
    points: NotRequired[dict[str, list[float]]]
    uncertain: NotRequired[bool]


class Detection(NamedTuple):
    """One row of `Detections`."""

    box: Array  # (4,)
    score: float
    label: str
    class_id: int
    points: dict[str, tuple[float, float]]  # those that it has, by name
    parent: int
    uncertain: bool


@dataclass(frozen=True, eq=False)
class Detections:
    """Objects, best score first, in pixels of the upright full-size photo."""

    boxes: Array  # (n, 4): x0, y0, x1, y1
    scores: Array  # (n,), 0 to 1
    labels: Array  # (n,) class names
    points: Array  # (n, len(point_names), 2) as x, y; NaN where the class has no such point
    uncertain: Array  # (n,) bool: another body class came close
    classes: tuple[ObjectClass, ...] = ()  # the model's; a label that they lack is added, as its name suggests

    def __post_init__(self) -> None:
        if unknown := set(self.labels.tolist()).difference(object_class.name for object_class in self.classes):
            object.__setattr__(self, "classes", (*self.classes, *map(class_from_name, sorted(unknown))))
        count = len(self.scores)
        shapes = {
            "boxes": (count, 4),
            "labels": (count,),
            "points": (count, len(self.point_names), 2),
            "uncertain": (count,),
        }
        for name, shape in shapes.items():
            if (actual := getattr(self, name).shape) != shape:
                raise CrabsightError(f"{name} has shape {actual}, but {count} detections need {shape}.")

    @classmethod
    def of(
        cls,
        boxes: ArrayLike,
        scores: ArrayLike,
        labels: Sequence[str] | Array,
        points: Sequence[Mapping[str, Sequence[float]]] = (),
        uncertain: Sequence[bool] = (),
        classes: tuple[ObjectClass, ...] = (),
    ) -> Detections:
        """From objects in any order. `points` has each one's by name. `classes` by default follow the labels' names."""
        labels, points = np.array(labels, str), points or [{}] * len(labels)
        if not classes:
            named: dict[str, dict[str, Any]] = {label: {} for label in sorted(labels.tolist())}
            for label, own in zip(labels.tolist(), points, strict=True):
                named[label].update(own)
            classes = tuple(replace(class_from_name(label), points=tuple(own)) for label, own in named.items())
        names = point_names_of(classes)
        places = [[own.get(name, (np.nan, np.nan)) for name in names] for own in points]
        found = cls(
            np.array(boxes, float).reshape(-1, 4),
            np.array(scores, float),
            labels,
            np.array(places, float).reshape(len(labels), len(names), 2),
            np.array(uncertain or [False] * len(labels), bool),
            classes,
        )
        return found[np.argsort(-found.scores, kind="stable")]

    @classmethod
    def of_records(cls, records: Sequence[DetectionRecord]) -> Detections:
        """The reverse of `as_records`."""
        return cls.of(
            [record["box"] for record in records],
            [record["score"] for record in records],
            [record["label"] for record in records],
            [record.get("points", {}) for record in records],
            [record.get("uncertain", False) for record in records],
        )

    @property
    def point_names(self) -> tuple[str, ...]:
        """Along the second axis of `points`."""
        return point_names_of(self.classes)

    @cached_property
    def class_id(self) -> Array:
        """(n,) indices into `classes`."""
        index_of = {object_class.name: index for index, object_class in enumerate(self.classes)}
        return np.array([index_of[label] for label in self.labels.tolist()], int)

    @cached_property
    def parent(self) -> Array:
        """(n,): for a part, the row of the body that it lies on. Otherwise -1."""
        roles = np.array([object_class.role or "" for object_class in self.classes], str)[self.class_id]
        parts, bodies, parent = np.flatnonzero(roles == "part"), np.flatnonzero(roles == "body"), np.full(len(self), -1)
        if len(parts) and len(bodies):
            covered = coverage(self.boxes[parts], self.boxes[bodies])
            # The score counts too, or a faint double of a body would take its tail.
            claims = np.where(covered > ON_A_BODY, covered + _SCORE_WEIGHT * self.scores[bodies], 0)
            parent[parts] = np.where(claims.any(axis=1), bodies[claims.argmax(axis=1)], -1)
        return parent

    def points_named(self, names: Sequence[str]) -> Array:
        """(n, len(names), 2), NaN for a name that is not among `point_names`."""
        own, padded = self.point_names, np.concatenate([self.points, np.full((len(self), 1, 2), np.nan)], axis=1)
        return padded[:, [own.index(name) if name in own else -1 for name in names]]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: int | slice | Sequence[int] | Array) -> Detections:
        """Select by index, slice, indices or mask, as in `found[found.labels == "tail"]`. `parent` follows."""
        try:
            rows = np.atleast_1d(np.arange(len(self))[chosen])
        except IndexError as error:
            if isinstance(chosen, int | np.integer):
                raise
            raise CrabsightError(
                f"Select detections by an index, a slice, or a mask of {len(self)} ({error})."
            ) from None
        return Detections(
            self.boxes[rows],
            self.scores[rows],
            self.labels[rows],
            self.points[rows],
            self.uncertain[rows],
            self.classes,
        )

    def __iter__(self) -> Iterator[Detection]:
        columns = (self.scores.tolist(), self.labels.tolist(), self.class_id.tolist())
        points = ({name: (x, y) for name, (x, y) in own.items()} for own in self._named_points(self.points))
        return map(Detection, self.boxes, *columns, points, self.parent.tolist(), self.uncertain.tolist(), strict=True)

    def as_records(self) -> list[DetectionRecord]:
        """The `detections` list of a detect record."""
        records, boxes = [], self.boxes.astype(float).round(2).tolist()
        for index, points in enumerate(self._named_points(self.points.astype(float).round(2))):
            record = DetectionRecord(
                label=str(self.labels[index]), score=round(float(self.scores[index]), 4), box=boxes[index]
            )
            if points:
                record["points"] = points
            if self.uncertain[index]:
                record["uncertain"] = True
            records.append(record)
        return records

    def _named_points(self, points: Array) -> Iterator[dict[str, list[float]]]:
        names = self.point_names
        return (
            {name: xy for name, xy in zip(names, own, strict=True) if not math.isnan(xy[0])} for own in points.tolist()
        )


def point_names_of(classes: Iterable[ObjectClass]) -> tuple[str, ...]:
    return ordered_point_names(name for object_class in classes for name in object_class.points)

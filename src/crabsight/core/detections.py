"""What a detector finds in one photo."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.classes import POINT_NAMES

CLEAR_SHARE = 2 / 3  # of a vote on what a crab is; with less, it is uncertain


@dataclass(frozen=True, eq=False)
class Detections:
    """Objects, best score first, in pixels of the upright full-size photo."""

    boxes: Array  # (n, 4): x0, y0, x1, y1
    scores: Array  # (n,), 0 to 1
    labels: Array  # (n,) class names
    points: Array  # (n, 2, 2): hinge then tip, as x, y; NaN where the class has no such point
    uncertain: Array  # (n,) bool: another body class came close

    def __post_init__(self) -> None:
        count = len(self.scores)
        expected = {"boxes": (count, 4), "points": (count, len(POINT_NAMES), 2)}
        for name, values in vars(self).items():
            if values.shape != (shape := expected.get(name, (count,))):
                raise ValueError(f"{name} has shape {values.shape}, but {count} detections need {shape}")

    @classmethod
    def of_boxes(cls, boxes: Array, scores: Array, labels: Array) -> "Detections":
        """Without points, from objects in any order."""
        count = len(scores)
        points = np.full((count, len(POINT_NAMES), 2), np.nan)
        found = cls(
            boxes.astype(float).reshape(count, 4),
            scores.astype(float),
            labels.astype(str),
            points,
            np.zeros(count, bool),
        )
        return found[np.argsort(-found.scores, kind="stable")]

    @classmethod
    def of_records(cls, records: Sequence[Mapping[str, Any]]) -> "Detections":
        """The boxes of `as_records`."""
        return cls.of_boxes(*(np.array([record[key] for record in records]) for key in ("box", "score", "label")))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: Array | slice) -> "Detections":
        """Select by mask, indices or slice, as in `found[found.labels == "tail"]`."""
        return Detections(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def as_records(self) -> list[dict[str, Any]]:
        """The `detections` list of a detect record."""
        records = []
        boxes, points = self.boxes.astype(float).round(2).tolist(), self.points.astype(float).round(2).tolist()
        for index, label in enumerate(self.labels.tolist()):
            record = {"label": label, "score": round(float(self.scores[index]), 4), "box": boxes[index]}
            if named := {name: xy for name, xy in zip(POINT_NAMES, points[index], strict=True) if not np.isnan(xy[0])}:
                record["points"] = named
            if self.uncertain[index]:
                record["uncertain"] = True
            records.append(record)
        return records

"""Pair detections with labels, one photo at a time, as a person checking them would."""

from dataclasses import dataclass

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.detections import Detections
from crabsight.core.geometry import box_iou, sides
from crabsight.core.keypoints import TAIL_POINTS, ordered_point_names

MATCH_IOU = 0.5


@dataclass(frozen=True, eq=False)
class Matching:
    truth: Detections
    found: Detections
    partners: Array  # (found,) index of the true object that each detection covers, or -1
    ious: Array  # (found,) overlap with that object

    @classmethod
    def of(cls, truth: Detections, found: Detections) -> Matching:
        """Best score first, as COCO matches; what is left may then pair across classes."""
        pairwise_iou = box_iou(found.boxes, truth.boxes)
        partners, ious, free = np.full(len(found), -1), np.zeros(len(found)), np.ones(len(truth), bool)
        for allowed in (found.labels[:, None] == truth.labels, True):
            eligible = np.where(allowed & (pairwise_iou >= MATCH_IOU), pairwise_iou, 0)
            for row in np.flatnonzero(eligible.any(axis=1) & (partners < 0)):
                column = (eligible[row] * free).argmax()
                if free[column] and eligible[row, column]:
                    partners[row], ious[row], free[column] = column, pairwise_iou[row, column], False
        return cls(truth, found, partners, ious)

    @property
    def outcomes(self) -> list[tuple[str | None, str | None]]:
        """(true class, reported class) for every object and detection. None stands for background."""
        true_labels = self.truth.labels.tolist()
        paired = zip(self.partners.tolist(), self.found.labels.tolist(), strict=True)
        outcomes: list[tuple[str | None, str | None]]
        outcomes = [(true_labels[partner] if partner >= 0 else None, label) for partner, label in paired]
        return outcomes + [
            (label, None) for label in np.delete(true_labels, self.partners[self.partners >= 0]).tolist()
        ]

    @property
    def badness(self) -> float:
        """One for each mistake, and less than one in all for loose boxes."""
        return sum(true != reported for true, reported in self.outcomes) + 1 - self.ious[self.ious > 0].min(initial=1)

    def point_errors(self) -> dict[str, Array]:
        """Each detection's errors, as (found,) arrays: NaN where no labelled point of its class compares.

        Each point has NAME_pixels and NAME_percent. That is of the hinge-to-tip length for the hinge and the tip, and
        of the mean side of its object's box for any other. heading_degrees is the error of the hinge-to-tip direction.
        """
        rows = np.flatnonzero(self.partners >= 0)
        rows = rows[self.found.labels[rows] == self.truth.labels[self.partners[rows]]]
        truth, names = self.truth[self.partners[rows]], ordered_point_names([*TAIL_POINTS, *self.found.point_names])
        true, found = truth.points_named(names) @ (1, 1j), self.found[rows].points_named(names) @ (1, 1j)
        true_axis, found_axis = true[:, 1] - true[:, 0], found[:, 1] - found[:, 0]
        true_axis[true_axis == 0] = np.nan
        pixels = dict(zip(names, abs(found - true).T, strict=True))
        lengths = {name: abs(true_axis) if name in TAIL_POINTS else sides(truth.boxes).mean(axis=1) for name in names}
        matched = {
            **{f"{name}_pixels": pixels[name] for name in names},
            **{f"{name}_percent": 100 * pixels[name] / lengths[name] for name in names},
            "heading_degrees": abs(np.angle(found_axis * true_axis.conj(), deg=True)),
        }
        errors = {name: np.full(len(self.found), np.nan) for name in matched}
        for name, values in matched.items():
            errors[name][rows] = values
        return errors

"""What one frame says of each crab in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.settings import LineSettings
from crabsight.core.arrays import Array
from crabsight.core.classes import tail_names
from crabsight.core.detections import Detections
from crabsight.core.geometry import centres, rotation, sides
from crabsight.core.i18n import tr_noop
from crabsight.core.keypoints import TAIL_POINTS
from crabsight.runtime.model_info import ModelInfo

# In radii of a body's disc. A body is squarer than that, and a hinge that lies under it is reported just beside it.
_REACH = 1.2
_PROBE_TURNS, _PROBE_DISTANCE = (-40, 0, 40), 0.4  # degrees from straight out, and bodies beyond a pick point
OUTSIDE = tr_noop("outside the calibrated area")


@dataclass(frozen=True, eq=False)
class Observation:
    """A whole crab in one frame, in pixels."""

    status: str  # "pick", "flip", "sort" or "unsure"
    box: Array
    point: Array  # the target of a pick, and otherwise the box's centre
    axis: Array | None = None  # (2, 2): the hinge and the tip
    reason: str | None = None  # why it is unsure
    score: float = 0  # its body's


class Observer:
    def __init__(self, info: ModelInfo, settings: LineSettings, calibration: Calibration) -> None:
        self._threshold, self._settings, self._calibration = info.threshold, settings, calibration
        self.classes = {object_class.name: object_class for object_class in info.classes}
        bodies, self._tails = (
            [name for name, known in self.classes.items() if known.role == "body"],
            tail_names(info.classes),
        )
        self.has_bodies = bool(bodies) or not self._tails
        # Without bodies, a part stands for its crab, and without either, any object does.
        self.crab_names = bodies or self._tails or [*self.classes]
        self._targets = self._tails or self.crab_names

    def limits(self) -> list[str]:
        """What this model cannot report."""
        classes, points = (
            self.classes.values(),
            {point for name in self._targets for point in self.classes[name].points},
        )
        picking, by_hinge = not self._settings.sorting, self._settings.target == "hinge"
        lacks = {
            'a hinge, so no crab will be picked unless target = "box-centre" is set': picking
            and by_hinge
            and "hinge" not in points,
            "a heading": picking and not points.issuperset(TAIL_POINTS),
            "a crab that lies shell up": picking
            and not any(object_class.side == "shell-up" for object_class in classes),
            "sex": not any(object_class.sex for object_class in classes),
            "body size": not self.has_bodies,
        }
        return [what for what, lacking in lacks.items() if lacking]

    def observe(self, found: Detections, row: int) -> Observation:
        """The crab in `row` of all that was `found` in a frame."""
        box, judged = found.boxes[row], self._judge(found, row)
        if not self._calibration.covers(centres(box) if isinstance(judged, str) else judged.point):
            judged = OUTSIDE
        elif isinstance(judged, Observation) and self._is_crowded(found, row, judged):
            judged = tr_noop("crowded")
        judged = Observation("unsure", box, centres(box), reason=judged) if isinstance(judged, str) else judged
        return replace(judged, score=found.scores.item(row))

    def _judge(self, found: Detections, row: int) -> Observation | str:
        """An observation to act on, or why there is none."""
        box, kind = found.boxes[row], self.classes[found.labels[row]]
        if found.scores[row] < self._threshold:
            return tr_noop("a low score")
        if self._settings.sorting:
            return tr_noop("its class is unclear") if found.uncertain[row] else Observation("sort", box, centres(box))
        targets = found[row]
        if self._tails and self.has_bodies:
            targets = found[
                (found.parent == row) & np.isin(found.labels, self._tails) & (found.scores >= self._threshold)
            ]
        if kind.side == "shell-up":
            doubtful = found.uncertain[row] or (self._tails and len(targets))
            return tr_noop("which side is up is unclear") if doubtful else Observation("flip", box, centres(box))
        if len(targets) != 1:
            return tr_noop("more than one tail") if len(targets) else tr_noop("no tail shows")
        axis = targets.points_named(TAIL_POINTS)[0]
        point = axis[0] if self._settings.target == "hinge" else centres(targets.boxes[0])
        if np.isnan(point[0]):
            return tr_noop("the model has no hinge")
        return Observation("pick", box, point, None if np.isnan(axis).any() else axis)

    def _is_crowded(self, found: Detections, row: int, observation: Observation) -> bool:
        """Whether another crab is in the gripper's way, or abreast and perhaps bound for another gate."""
        # A crab that lies among others often scores low, so a faint one counts too.
        others = [
            other for other, label in enumerate(found.labels.tolist()) if other != row and label in self.crab_names
        ]
        if not others:
            return False
        if sorting := self._settings.sorting:
            offsets, radii = self._discs(found.boxes[others], observation.point)
            own, *gates = ({band.gate for band in sorting.gates[found.labels[at]]} for at in (row, *others))
            abreast = np.abs(offsets @ rotation(self._settings.belt_heading)[:, 0]) < radii
            return bool((abreast & [len(own | other) > 1 for other in gates]).any())
        return self._is_in_the_way(found.boxes[others], observation.point)

    def is_covered(self, observation: Observation, read_at: Callable[[Array, float, Array], Detections]) -> bool:
        """Whether a crab lies on a pick point. One that is squeezed between two others is often not proposed.

        `read_at` is `Detector.at`, for this frame.
        """
        box, size = observation.box, sides(observation.box).mean()
        outwards = (offset := observation.point - centres(box)) * size / max(np.hypot(*offset), 1e-9)
        middles = observation.point + _PROBE_DISTANCE * np.array([rotation(turn) @ outwards for turn in _PROBE_TURNS])
        found = read_at(np.hstack([middles - size / 2, middles + size / 2]), self._threshold, box[None])
        others = found.boxes[np.isin(found.labels, self.crab_names)]
        return len(others) > 0 and self._is_in_the_way(others, observation.point)

    def _is_in_the_way(self, bodies: Array, point: Array) -> bool:
        offsets, radii = self._discs(bodies, point)
        return bool((np.hypot(*offsets.T) < _REACH * radii + self._settings.clearance_mm).any())

    def _discs(self, bodies: Array, point: Array) -> tuple[Array, Array]:
        """Each body's offset from `point`, and its radius as a disc, in millimetres."""
        boxes = self._calibration.to_mm(bodies.reshape(-1, 2, 2))
        radii = np.linalg.norm(boxes[:, 1] - boxes[:, 0], axis=1) / 8**0.5
        return boxes.mean(axis=1) - self._calibration.to_mm(point), radii

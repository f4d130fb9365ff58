"""Running labelled pictures through a line's decisions, and pairing each result with its crab."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.decision import Decider, Decision
from crabsight.conveyor.results import LineResult
from crabsight.conveyor.settings import LineSettings
from crabsight.conveyor.sources.interface import Frame
from crabsight.core.arrays import Array, Pixels
from crabsight.core.classes import tail_names
from crabsight.core.detections import Detections
from crabsight.core.geometry import box_iou, centres, warp
from crabsight.core.keypoints import TAIL_POINTS
from crabsight.data.labels import LabelledPhoto
from crabsight.runtime.appearance import Template
from crabsight.runtime.detector import Detector
from crabsight.runtime.model_info import RoiRefinement
from crabsight.runtime.preprocess import roi_crop
from crabsight.runtime.tracking import shows_whole

_SAME_CRAB, _TEMPLATE = 0.6, 64  # a correlation, and the side in pixels at which it is taken
_TIE = 0.05  # of correlation, within which the crab that is nearest in time is the one
_SAME_PASSAGE = 30  # seconds
_SAME_BOX = 0.4  # IoU
_PATCH = RoiRefinement(240, 1.7, supersampling=2)
_SHIFTS = np.array([[0, 0], [3.3, 1.1], [-2.4, 4.6], [7.7, -5.2], [-8.1, -2.8], [1.5, 9.4]])  # pixels
_MOST_REPEATED = 60  # crabs


@dataclass(frozen=True, eq=False)
class CrabPatch:
    """A crab in one picture, with only the part of that picture which shows it."""

    source: str  # the photo or the frame
    seconds: float
    box: Array
    patch: Pixels
    zoom: float
    origin: Array

    @classmethod
    def of(cls, source: str, frame: Frame, box: Array) -> CrabPatch:
        patch, zoom, origin = roi_crop(frame.pixels, box.tolist(), _PATCH)
        return cls(source, frame.seconds, box, patch, zoom, np.array(origin))

    @property
    def box_in_patch(self) -> Array:
        return (self.box - np.tile(self.origin, 2)) * self.zoom


@dataclass(eq=False)
class LabelledCrab:
    seen: CrabPatch
    label: str
    wanted: str  # the status that it should get
    point: Array  # its target, in pixels
    axis: Array  # (2, 2): hinge and tip, or NaN
    is_due: bool  # it lies whole within the calibrated area
    results: list[tuple[LineResult, CrabPatch, Array]] = field(default_factory=list)  # with its shift by then


class Trial:
    def __init__(self, detector: Detector, settings: LineSettings, calibration: Calibration) -> None:
        self._detector, self._settings, self._calibration = detector, settings, calibration
        self._decider = Decider(detector, settings, calibration)
        self.crabs: list[LabelledCrab] = []
        self.strays: list[tuple[LineResult, CrabPatch]] = []  # results of no labelled crab
        self.cycles: list[float] = []  # milliseconds for each frame
        self.scatter_mm: list[float] = []  # these two: standard deviations of a crab's target
        self.scatter_deg: list[float] = []

    def run_photo(self, photo: LabelledPhoto, pixels: Pixels) -> None:
        frame = Frame(len(self.cycles), len(self.cycles), time.perf_counter(), pixels, alone=True)
        decisions, crabs = self._see(frame), self._labelled(photo, frame)
        self.crabs += crabs
        for decision in decisions:
            ious = box_iou(decision.box[None], np.reshape([crab.seen.box for crab in crabs], (-1, 4)))[0]
            seen = CrabPatch.of(photo.name, frame, decision.box)
            if ious.max(initial=0) > _SAME_BOX:
                crabs[ious.argmax()].results.append((decision.result, seen, np.zeros(2)))
            else:
                self.strays.append((decision.result, seen))

    def run_video(self, frames: Iterable[Frame], labelled: Mapping[int, LabelledPhoto]) -> None:
        """Results find their crabs by looks, apart from the line's own tracking, which is what is on trial."""
        results: list[tuple[LineResult, CrabPatch]] = []
        templates: dict[LabelledCrab, Template] = {}

        def note(decisions: list[Decision]) -> None:
            results.extend(
                (own.result, CrabPatch.of(f"frame {own.frame.index}", own.frame, own.box)) for own in decisions
            )

        for frame in frames:
            note(self._see(frame))
            earlier = dict(templates)
            for crab in self._labelled(labelled[frame.index], frame) if frame.index in labelled else ():
                if shows_whole(crab.seen.box[None], np.array(self._calibration.size)).item():
                    if known := _recognised(crab.seen, earlier):
                        known[0].is_due |= crab.is_due
                    else:
                        templates[crab] = Template(crab.seen.patch, crab.seen.box_in_patch, _TEMPLATE)
        note(self._decider.stop(fault=False))
        self.crabs += templates
        for result, seen in results:
            if known := _recognised(seen, templates):
                known[0].results.append((result, seen, known[1]))
            else:
                self.strays.append((result, seen))

    def _see(self, frame: Frame) -> list[Decision]:
        start = time.perf_counter()
        decisions = self._decider.see(frame, *self._decider.look(frame))
        self.cycles.append(1000 * (time.perf_counter() - start))
        for decision in decisions:
            if decision.result["status"] in {"pick", "sort"} and len(self.scatter_mm) < _MOST_REPEATED:
                self._repeat(decision)
        return decisions

    def _repeat(self, decision: Decision) -> None:
        """Measure its crab again in shifted copies of the frame, as if it had stopped elsewhere."""
        observer, calibration, places, headings = self._decider.observer, self._calibration, [], []
        for shift in _SHIFTS:
            found = self._detector(warp(decision.frame.pixels, np.column_stack([np.eye(2), shift]), *calibration.size))
            ious = box_iou((decision.box + np.tile(shift, 2))[None], found.boxes)[0]
            ious *= np.isin(found.labels, observer.crab_names)
            seen = observer.observe(found, int(ious.argmax())) if ious.max(initial=0) > _SAME_BOX else None
            if seen and seen.status == decision.result["status"]:
                places.append(calibration.to_mm(seen.point - shift))
                headings += [] if seen.axis is None else [calibration.heading(seen.axis - shift)]
        if len(places) > 2:
            self.scatter_mm.append(float(np.sqrt(np.var(places, axis=0, ddof=1).sum())))
        if len(headings) > 2:
            self.scatter_deg.append(float(np.std(np.unwrap(headings, period=360), ddof=1)))

    def _labelled(self, photo: LabelledPhoto, frame: Frame) -> list[LabelledCrab]:
        truth, observer = photo.truth_as(self._detector.info.classes), self._decider.observer
        is_tail = np.isin(truth.labels, tail_names(truth.classes))
        rows = np.flatnonzero(np.isin(truth.labels, observer.crab_names)).tolist()
        return [self._crab(photo.name, frame, truth, row, truth[is_tail & (truth.parent == row)]) for row in rows]

    def _crab(self, name: str, frame: Frame, truth: Detections, row: int, tails: Detections) -> LabelledCrab:
        box, kind = truth.boxes[row], truth.classes[truth.class_id[row]]
        wanted = "sort" if self._settings.sorting else "flip" if kind.side == "shell-up" else "pick"
        target = tails if len(tails) else truth[row]
        axis = target.points_named(TAIL_POINTS)[0] if wanted == "pick" else np.full((2, 2), np.nan)
        point = (
            centres(box)
            if wanted != "pick"
            else axis[0]
            if self._settings.target == "hinge"
            else centres(target.boxes[0])
        )
        is_due = shows_whole(box[None], np.array(self._calibration.size)).item() and self._calibration.covers(
            centres(box)
        )
        return LabelledCrab(CrabPatch.of(name, frame, box), kind.name, wanted, point, axis, is_due)


def _recognised(seen: CrabPatch, templates: Mapping[LabelledCrab, Template]) -> tuple[LabelledCrab, Array] | None:
    """The labelled crab that it shows, and how far that has moved from its own frame."""
    matches = []
    for crab, template in templates.items():
        if (apart := abs(crab.seen.seconds - seen.seconds)) < _SAME_PASSAGE:
            scale = seen.zoom / crab.seen.zoom  # the two patches differ in scale as their boxes do
            if abs(np.log(scale)) < 0.4:
                side = len(seen.patch)
                matrix = np.column_stack([np.eye(2) / scale, np.full(2, side / 2 * (1 - 1 / scale))])
                correlation, middle = template.locate(warp(seen.patch, matrix, side, side), crab.seen.box_in_patch)
                shift = centres(seen.box) + (middle - side / 2) / crab.seen.zoom - centres(crab.seen.box)
                matches.append((correlation, apart, crab, shift))
    best = max((match[0] for match in matches), default=0)
    if best < _SAME_CRAB:
        return None
    return min((match for match in matches if match[0] > best - _TIE), key=lambda match: match[1])[2:]

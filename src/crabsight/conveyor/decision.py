"""Exactly one result for each crab, from the frames in which it shows whole."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from operator import attrgetter

import numpy as np

from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.cadence import Cadence
from crabsight.conveyor.evidence import Evidence, Sighting
from crabsight.conveyor.grading import Grader
from crabsight.conveyor.ledger import Entry, Ledger, Passage
from crabsight.conveyor.observation import Observation, Observer
from crabsight.conveyor.results import LineResult, result_of
from crabsight.conveyor.settings import LineSettings
from crabsight.conveyor.sources.interface import FIRED_PAUSE, Frame
from crabsight.conveyor.travel import Travel
from crabsight.conveyor.weights import WeightCurves
from crabsight.core.arrays import Array
from crabsight.core.detections import Detections
from crabsight.core.geometry import box_iou, centres, sides
from crabsight.core.i18n import tr_noop
from crabsight.core.photos import Photo
from crabsight.runtime.appearance import ALIKE, describe
from crabsight.runtime.detector import Detector
from crabsight.runtime.tracking import WEAK_SHARE, Track, Tracker, shows_whole

_ENOUGH = 8  # observations that agree, after which a crab need not be watched any longer
_LONGEST_WAIT = 1.0  # seconds of doubt, after which a crab that is still in view is unsure
_SWAP_FRAMES = 3  # out of sight, in which a crab that lies still may have been replaced
_SAME_CRAB = 0.5  # IoU
_SEARCH_SECONDS, _SEARCH_TRAVEL = 0.035, 0.2  # between searches for new crabs, at most; the latter in bodies
_CUT = tr_noop("never wholly in view")


@dataclass(frozen=True)
class Decision:
    result: LineResult
    frame: Frame
    box: Array  # of its crab in that frame
    found: Detections  # everything there


class Decider:
    def __init__(self, detector: Detector, settings: LineSettings, calibration: Calibration) -> None:
        info = detector.info
        self.observer, self.travel = Observer(info, settings, calibration), Travel(settings, calibration)
        self.cadence = Cadence(triggered=settings.triggered)
        self.found = Detections.of([], [], [], classes=info.classes)  # in the last frame, with the bodies that are held
        self.veto: str | None = None  # why no crab may be acted on for now
        self._settings, self._calibration, self._detector = settings, calibration, detector
        self._grader = settings.sorting and Grader(settings, self.observer.crab_names)
        self._weights = settings.weights and WeightCurves(settings.weights)
        self._tracker, self._size = Tracker(info.threshold, settings.forget_ms / 1000), np.array(calibration.size)
        self._evidence: dict[Track, Evidence] = {}
        self._whole: list[Track] = []  # those that could be judged in the last frame
        self._ledger, self._frames = Ledger(self._size), 0
        self._searched = -math.inf  # seconds
        self._wary = 0  # frames in which a crab may be one that was in view before a fault

    def look(self, frame: Frame) -> tuple[Detections, list[Track]]:
        """What `see` takes. Crabs that have had their result are only held: followed, but not read again.

        The one that came last is read still, to measure the belt's travel by. A camera that is fast for its belt need
        not be searched for new crabs in every frame.
        """
        detector, reported = self._detector, self._reported_in_view()
        weak = WEAK_SHARE * detector.info.threshold
        settled = sorted(reported, key=attrgetter("first"))[:-1]
        if not settled or frame.fired or frame.seconds - self.cadence.seconds > FIRED_PAUSE:
            return detector(frame.pixels, weak), []
        followed = [*settled, *(track for track in self._tracker.tracks if track not in settled)]
        boxes = self._tracker.expected(followed, frame.seconds).clip(0, np.tile(self._size, 2))
        expected, waited = boxes[: len(settled)], frame.seconds - self._searched
        if search := waited > _SEARCH_SECONDS or waited * self._tracker.speed > _SEARCH_TRAVEL * sides(expected).max():
            self._searched = frame.seconds
        found, are_there = detector.others(frame.pixels, weak, expected, None if search else boxes[len(settled) :])
        return found, [*compress(settled, are_there)]

    def see(self, frame: Frame, found: Detections, held: Sequence[Track] = ()) -> list[Decision]:
        """The results that are due without being asked for."""
        rows = np.flatnonzero(np.isin(found.labels, self.observer.crab_names))
        crabs, earlier = found[rows], []
        found = self.found = self._with_held(found, held, frame)
        every_box = found.boxes[np.isin(found.labels, self.observer.crab_names)]
        appearances, measured = describe(frame.pixels, crabs.boxes), self.travel.expect(frame, every_box)
        self.cadence.step(frame)
        if self.cadence.fired:
            earlier = self._part_from_last_frame(frame, crabs, appearances, measured)
        owners, due = self._tracker.step(crabs, self._size, frame.seconds, appearances, measured, held)
        self.travel.advance(self._tracker.recognised_shift, crabs.boxes)
        self._drop_doubles()
        self._frames, self._whole = self._frames + 1, []
        self._ledger.show(self._frames, frame.pixels, lapsed=self.cadence.lapsed)
        for followed, entry in self._reported_in_view().items() if held else ():
            if followed in held:
                entry.passage.note(self._frames, followed.box, self.travel)
        for track, row, whole in zip(owners, rows.tolist(), shows_whole(crabs.boxes, self._size).tolist(), strict=True):
            if track is None or self._still_reported(track, found.boxes[row], str(found.labels[row])):
                continue
            evidence = self._add_sighting(track, frame, found, row, whole=whole)
            if whole and evidence.since is not None:
                self._whole.append(track)
            if frame.alone or (evidence.since is not None and self._is_due(track, evidence, frame, whole)):
                due.append(track)
        results = earlier + self._report(due + (self._whole if frame.fired and not self._settings.triggered else []))
        if not results:
            self._measure_ahead()
        self._wary = max(0, self._wary - 1)
        if frame.alone:
            self._tracker.finish()
            self._ledger.entries.clear()
            self._whole = []
        self._evidence = {track: self._evidence[track] for track in self._tracker.tracks if track in self._evidence}
        return results

    def answer(self) -> list[Decision]:
        """Now, for every whole crab of the last frame that has had no result."""
        return self._report(self._whole)

    def stop(self, *, fault: bool) -> list[Decision]:
        """Settle the crabs in view, at the end of a video or when the camera fails.

        After a fault nobody knows where they are, so they are unsure, and so is any crab in view when it is over.
        """
        ended, self.cadence.index, self._whole = self._tracker.finish(), -2, []
        for track in ended if fault else ():
            self._evidence[track].barred = tr_noop("the camera failed")
        if fault and ended:
            self._wary = _ENOUGH
        results, self._evidence = self._report(ended), {}
        return results

    def marks(self) -> list[tuple[str, Array]]:
        """The status and present box of each crab in view that has had its result."""
        return [(entry.status, track.box) for track, entry in self._reported_in_view().items()]

    def _reported_in_view(self) -> dict[Track, Entry]:
        return {track: own.reported for track, own in self._evidence.items() if own.reported and not track.misses}

    def _with_held(self, found: Detections, held: Sequence[Track], frame: Frame) -> Detections:
        """Their bodies follow the rest, as neighbours."""
        if not held:
            return found
        return replace(
            found,
            boxes=np.vstack([found.boxes, self._tracker.expected(held, frame.seconds)]),
            scores=np.append(found.scores, [self._evidence[track].latest.observation.score for track in held]),
            labels=np.append(found.labels, [track.label for track in held]),
            points=np.vstack([found.points, np.full((len(held), *found.points.shape[1:]), np.nan)]),
            uncertain=np.append(found.uncertain, [track.unsure for track in held]),
        )

    def _drop_doubles(self) -> None:
        """Of two tracks on one crab, that which goes unseen must not give a result of its own later."""
        tracks = self._tracker.tracks
        unseen = [track for track in tracks if track.misses > 1 and not self._evidence[track].reported]
        if unseen and (seen := [track.box for track in tracks if not track.misses]):
            ious = box_iou(np.array([track.box for track in unseen]), np.array(seen)).max(axis=1)
            doubles = {*compress(unseen, ious > _SAME_CRAB)}
            self._tracker.finish(but=[track for track in tracks if track not in doubles])

    def _add_sighting(self, track: Track, frame: Frame, found: Detections, row: int, *, whole: bool) -> Evidence:
        box, travel = found.boxes[row], self.travel
        cut = Observation("unsure", box, centres(box), reason=_CUT, score=found.scores.item(row))
        sighting = Sighting(
            frame, self.observer.observe(found, row) if whole else cut, found, travel.total, travel.epoch, self._frames
        )
        if track not in self._evidence:
            passage = Passage(self._frames, centres(box), self._frames, box, travel.total, travel.epoch)
            self._evidence[track] = Evidence(sighting, passage)
        (evidence := self._evidence[track]).passage.note(self._frames, box, travel)
        if self._wary:
            evidence.barred = tr_noop("it may have had its result before the camera's fault")
        if whole:
            evidence.add(sighting)
        elif evidence.latest.observation.reason == _CUT:
            evidence.latest = sighting
        return evidence

    def _part_from_last_frame(
        self, frame: Frame, crabs: Detections, appearances: Array, measured: Array | None
    ) -> list[Decision]:
        """Between a fired camera's frames, only a crab that the belt has carried further is the same crab."""
        tracks, carried = self._tracker.tracks, []
        has_moved = measured is not None and np.hypot(*measured) > 1
        for track, similarities in zip(tracks, self._tracker.similarities(appearances, len(crabs)), strict=True):
            offsets, body = centres(crabs.boxes) - centres(track.box), sides(track.box).max()
            if measured is None:
                travels = np.hypot(*offsets[similarities > ALIKE].T)
                is_carried = len(travels) > 0 and travels.min() > body / (4 if self.cadence.paused else 20)
            else:
                is_carried = has_moved and (np.hypot(*(offsets - measured).T) < body / 2).any()
            carried += [track] if is_carried and not track.misses else []
        self._tracker.finish(but=carried)
        ended = [
            track for track in tracks if track not in carried and (track.confirmed or self._evidence[track].usable)
        ]
        results = self._report(ended)
        if not has_moved:
            self._ledger.keep_carried(self._frames - 1, frame.pixels, crabs.boxes)
        return results

    def _still_reported(self, track: Track, box: Array, label: str) -> bool:
        """If the track's crab has had its result, note where it is. One that may have been replaced starts afresh."""
        if not (known := track in self._evidence and self._evidence[track].reported):
            return False
        passage = known.passage
        if self._frames - passage.last_frame > _SWAP_FRAMES:
            is_still = passage.is_at(centres(box)) or self._tracker.speed < sides(box).max() / 2
            if is_still and not passage.was_leaving(self._size):
                del self._evidence[track]
                track.start_afresh(label)
                return False
        passage.note(self._frames, box, self.travel)
        return True

    def _is_due(self, track: Track, evidence: Evidence, frame: Frame, whole: bool) -> bool:
        if self._settings.triggered or not track.confirmed:
            return False
        (status, votes), waited = evidence.verdict, frame.seconds - (evidence.since or 0)
        fresh = status in evidence.usable and evidence.usable[status].frame is frame
        settled = votes >= _ENOUGH and fresh and not (status == "sort" and track.unsure)
        # A crab that is still coming in can look whole for a frame or two.
        place = centres(track.box)
        is_carried = self._tracker.speed > sides(track.box).max() / 2
        heading = self._tracker.velocity if is_carried else place - track.entry
        leaving = not whole and (place - self._size / 2) @ heading > 0
        return settled or leaving or (waited > _LONGEST_WAIT and evidence.statuses.total() > 2 * _ENOUGH)

    def _report(self, tracks: list[Track]) -> list[Decision]:
        results = []
        for track in tracks:
            if (evidence := self._evidence[track]).reported:
                continue
            pixels, passage = (seen := evidence.identifying).frame.pixels, evidence.passage_at(seen)
            evidence.reported, doubtful = self._ledger.look_up(pixels, passage.box, passage)
            if evidence.reported:
                if evidence.passage.last_frame > evidence.reported.passage.last_frame:
                    evidence.reported.passage = evidence.passage
                continue
            evidence.barred = tr_noop("it may have had its result") if doubtful else evidence.barred
            results.append(decision := self._decide(track, evidence))
            evidence.reported = Entry.of(decision.result["status"], pixels, evidence.passage, passage)
            self._ledger.entries.append(evidence.reported)
        return results

    def _decide(self, track: Track, evidence: Evidence) -> Decision:
        status, doubt = evidence.verdict[0], evidence.doubt
        if status != "unsure" and (objection := self._objection(track, evidence.usable[status])):
            status, doubt = "unsure", objection
        frame, observation, found, *_ = evidence.latest if status == "unsure" else evidence.usable[status]
        if status == "unsure":
            observation = replace(observation, status=status, reason=doubt)
        kind = None if track.unsure else self.observer.classes[track.label]
        result = result_of(frame, observation, kind, self._width(evidence), self._calibration)
        if self._weights:
            result["grams"] = result["size_mm"] and self._weights.grams(result["size_mm"], result["sex"])
        if self._settings.encoder:
            result["encoder"] = frame.encoder if self.travel.is_trusted else None
        if self._grader:
            self._grader.grade(result, self._calibration.to_mm(observation.point))
        return Decision(result, frame, observation.box, found)

    def _measure_ahead(self) -> None:
        """Make one of the measurements that would otherwise delay a result."""
        for evidence in (self._evidence[track] for track in self._whole):
            if evidence.statuses.total() > _ENOUGH / 4 and evidence.width_mm is None and self.observer.has_bodies:
                self._width(evidence)
                return
            if evidence.statuses["pick"] > _ENOUGH / 2 and evidence.is_covered is None:
                self._is_covered(evidence)
                return

    def _is_covered(self, evidence: Evidence) -> bool:
        if evidence.is_covered is None:
            frame, observation, *_ = evidence.usable["pick"]
            read_at = partial(self._detector.at, Photo.of(frame.pixels))
            evidence.is_covered = self.observer.is_covered(observation, read_at)
        return evidence.is_covered

    def _width(self, evidence: Evidence) -> float | None:
        """Measured once, if the whole body has shown."""
        if evidence.width_mm is None and self.observer.has_bodies and evidence.since is not None:
            span = self._detector.body_span(evidence.latest.frame.pixels, evidence.latest.observation.box)
            evidence.width_mm = round(math.dist(*self._calibration.to_mm(span)), 1)
        return evidence.width_mm

    def _objection(self, track: Track, sighting: Sighting) -> str | None:
        """Why a crab whose frames agree may still not be acted on."""
        status, age = sighting.observation.status, self.cadence.seconds - sighting.frame.seconds
        if status == "sort" and track.unsure:
            return tr_noop("its class is unclear")
        if status != "sort" and 1000 * age > self._settings.expire_ms:
            return tr_noop("it was lost from view")
        is_filmed = not (self._settings.triggered or sighting.frame.fired or sighting.frame.alone)
        if status == "pick" and is_filmed and self._evidence[track].statuses[status] == 1:
            return tr_noop("its tail showed in one frame only")  # which nothing checks, and a hand may have spoilt
        if self._settings.encoder and (sighting.frame.encoder is None or not self.travel.is_trusted):
            return tr_noop("the encoder failed")
        if status == "pick" and self._is_covered(self._evidence[track]):
            return tr_noop("crowded")
        return self.veto

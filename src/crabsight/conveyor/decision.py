"""Exactly one result for each crab, from the frames in which it shows whole."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.ledger import Entry, Ledger, Passage
from crabsight.conveyor.observation import OUTSIDE, Observation, Observer
from crabsight.conveyor.results import LineResult, result_of
from crabsight.conveyor.settings import LineSettings
from crabsight.conveyor.sources.interface import Frame
from crabsight.core.arrays import Array
from crabsight.core.detections import CLEAR_SHARE, Detections
from crabsight.core.geometry import centres, sides
from crabsight.runtime.appearance import ALIKE, Template, describe
from crabsight.runtime.model_info import ModelInfo
from crabsight.runtime.tracking import Track, Tracker, shows_whole

_ENOUGH = 8  # observations that agree, after which a crab need not be watched any longer
_LONGEST_WAIT = 1.0  # seconds of doubt, after which a crab that is still in view is unsure
_SWAP_FRAMES = 3  # out of sight, in which a crab that lies still may have been replaced
_FIRED_PAUSE = 0.3  # seconds between a camera's frames, beyond which a triggered line takes it to be fired
_FREE_RUN = 5  # frames without such a pause
_SAME_HEADING = np.cos(np.radians(25))


class _FrameObservation(NamedTuple):
    frame: Frame
    observation: Observation
    found: Detections  # everything in that frame


@dataclass(frozen=True)
class Decision:
    result: LineResult
    frame: Frame
    found: Detections


@dataclass
class _Evidence:
    latest: _FrameObservation  # the last whole observation, or until there is one, the last of any kind
    passage: Passage
    usable: dict[str, _FrameObservation] = field(default_factory=dict)  # the last of each status
    statuses: Counter[str] = field(default_factory=Counter)
    since: float | None = None  # its first observation that counts, in seconds
    barred: str | None = None  # why it may not be acted on, whatever it shows
    reported: Entry | None = None

    def add(self, seen: _FrameObservation) -> None:
        frame, observation, _ = seen
        if observation.reason != OUTSIDE or self.since is None:
            self.latest = seen
        if observation.reason == OUTSIDE:  # which says nothing against it: it may yet come inside
            return
        status, earlier = observation.status, self.usable.get("pick")
        if status == "pick" and earlier and not _same_heading(earlier.observation, observation):
            self.statuses["unsure"] += self.statuses.pop("pick", 0)  # one of the two is wrong
        self.since = frame.seconds if self.since is None else self.since
        self.usable[status] = seen
        self.statuses[status] += 1

    @property
    def verdict(self) -> tuple[str, int]:
        """The status that its observations agree on, and how many they are."""
        for status, votes in self.statuses.items():
            if status != "unsure" and votes >= CLEAR_SHARE * self.statuses.total() and not self.barred:
                return status, votes
        return "unsure", 0

    @property
    def doubt(self) -> str:
        """Why it is unsure, if it is."""
        return self.barred or self.usable.get("unsure", self.latest).observation.reason or "its frames disagree"


class Decider:
    def __init__(self, info: ModelInfo, settings: LineSettings, calibration: Calibration) -> None:
        self.observer = Observer(info, settings, calibration)
        self._settings, self._calibration = settings, calibration
        self._tracker = Tracker(info.threshold, settings.forget_ms / 1000)
        self._evidence: dict[Track, _Evidence] = {}
        self._size = np.array(calibration.size)
        self._ledger, self._now, self._index, self._frames = Ledger(self._size), 0.0, -2, 0
        self._run = 0  # frames since the last pause
        self._wary = 0  # frames in which a crab may be one that was in view before a fault

    def see(self, frame: Frame, found: Detections, *, demand: bool = False) -> list[Decision]:
        """The results that are due. On `demand`, every whole crab that has had none gets one now."""
        rows = np.flatnonzero(np.isin(found.labels, self.observer.crab_names))
        crabs, size = found[rows], self._size
        appearances, earlier = describe(frame.pixels, crabs.boxes), []
        if self._is_fired(frame):
            earlier = self._report(self._end_unless_carried(crabs, appearances))
            self._ledger.keep_carried(self._frames - 1, frame.pixels, crabs.boxes)
        owners, ended = self._tracker.step(crabs, size, frame.seconds, appearances)
        due, self._now, self._index, self._frames = list(ended), frame.seconds, frame.index, self._frames + 1
        for index, (track, whole) in enumerate(zip(owners, shows_whole(crabs.boxes, size).tolist(), strict=True)):
            box = crabs.boxes[index]
            if track is None or self._still_reported(track, box, str(crabs.labels[index])):
                continue
            cut = _FrameObservation(
                frame, Observation("unsure", box, centres(box), reason="never wholly in view"), found
            )
            evidence = self._evidence.setdefault(
                track, _Evidence(cut, Passage(self._frames, centres(box), self._frames, box))
            )
            evidence.passage.box, evidence.passage.last_frame = box, self._frames
            if self._wary:
                evidence.barred = "it may have had its result before the camera's fault"
            if whole:
                evidence.add(_FrameObservation(frame, self.observer.observe(found, rows[index]), found))
            elif evidence.latest.observation.reason == cut.observation.reason:
                evidence.latest = cut
            if frame.alone or (
                evidence.since is not None and (whole if demand else self._is_due(track, evidence, frame, whole))
            ):
                due.append(track)
        results = earlier + self._report(due)
        self._wary = max(0, self._wary - 1)
        if frame.alone:
            self._tracker.finish()
            self._ledger.entries.clear()
        self._evidence = {track: self._evidence[track] for track in self._tracker.tracks if track in self._evidence}
        return results

    def stop(self, *, fault: bool) -> list[Decision]:
        """Settle the crabs in view, at the end of a video or when the camera fails.

        After a fault nobody knows where they are, so they are unsure, and so is any crab in view when it is over.
        """
        ended, self._index = self._tracker.finish(), -2
        for track in ended if fault else ():
            self._evidence[track].barred = "the camera failed"
        if fault and ended:
            self._wary = _ENOUGH
        results, self._evidence = self._report(ended), {}
        return results

    def marks(self) -> list[tuple[str, Array]]:
        """The status and present box of each crab in view that has had its result."""
        return [
            (evidence.reported.status, track.box)
            for track, evidence in self._evidence.items()
            if evidence.reported and not track.misses
        ]

    def _is_fired(self, frame: Frame) -> bool:
        """A camera that was running freely just before has only hesitated."""
        paused = frame.index == self._index + 1 and frame.seconds - self._now > _FIRED_PAUSE
        ran_freely, self._run = self._run > _FREE_RUN, 0 if paused else self._run + 1
        return self._settings.triggered and paused and not ran_freely

    def _end_unless_carried(self, crabs: Detections, appearances: Array) -> list[Track]:
        """Between a fired camera's frames, only a crab that is recognised further along the belt is the same crab."""
        tracks, carried = self._tracker.tracks, []
        for track, similarities in zip(tracks, self._tracker.similarities(appearances, len(crabs)), strict=True):
            travels = np.hypot(*(centres(crabs.boxes[similarities > ALIKE]) - centres(track.box)).T)
            if len(travels) and travels.min() > sides(track.box).max() / 4 and not track.misses:
                carried.append(track)
        self._tracker.finish(but=carried)
        return [track for track in tracks if track not in carried and (track.confirmed or self._evidence[track].usable)]

    def _still_reported(self, track: Track, box: Array, label: str) -> bool:
        """If the track's crab has had its result, note where it is. One that may have been replaced starts afresh."""
        if not (known := track in self._evidence and self._evidence[track].reported):
            return False
        passage = known.passage
        was_hidden = self._frames - passage.last_frame > _SWAP_FRAMES
        is_still = passage.is_at(centres(box)) or self._tracker.speed < sides(box).max() / 2
        if was_hidden and is_still and not passage.was_leaving(self._size):
            del self._evidence[track]
            track.votes, track.doubt = defaultdict(float, {label: 1.0}), 0
            return False
        passage.box, passage.last_frame = box, self._frames
        return True

    def _is_due(self, track: Track, evidence: _Evidence, frame: Frame, whole: bool) -> bool:
        if self._settings.triggered or not track.confirmed:
            return False
        (status, votes), waited = evidence.verdict, frame.seconds - (evidence.since or 0)
        fresh = status in evidence.usable and evidence.usable[status].frame is frame
        settled = votes >= _ENOUGH and fresh and not (status == "sort" and track.unsure)
        # A crab that is still coming in can look whole for a frame or two.
        place = centres(track.box)
        leaving = not whole and (place - np.divide(self._calibration.size, 2)) @ (place - track.entry) > 0
        return settled or leaving or (waited > _LONGEST_WAIT and evidence.statuses.total() > 2 * _ENOUGH)

    def _report(self, tracks: list[Track]) -> list[Decision]:
        results = []
        for track in tracks:
            if (evidence := self._evidence[track]).reported:
                continue
            pixels, box = evidence.latest.frame.pixels, evidence.latest.observation.box
            evidence.reported, doubtful = self._ledger.look_up(pixels, box, evidence.passage)
            if evidence.reported:
                evidence.reported.passage = evidence.passage
                continue
            evidence.barred = "it may have had its result" if doubtful else evidence.barred
            results.append(decision := self._decide(track, evidence))
            evidence.reported = Entry(decision.result["status"], Template(pixels, box), evidence.passage)
            self._ledger.entries.append(evidence.reported)
        return results

    def _decide(self, track: Track, evidence: _Evidence) -> Decision:
        status, doubt = evidence.verdict[0], evidence.doubt
        if status == "sort" and track.unsure:
            status = "unsure"
        elif status == "pick" and 1000 * (self._now - evidence.usable[status].frame.seconds) > self._settings.expire_ms:
            status, doubt = "unsure", "it was lost from view"
        frame, observation, found = evidence.latest if status == "unsure" else evidence.usable[status]
        if status == "unsure":
            observation = replace(observation, status=status, reason=doubt)
        kind = None if track.unsure else self.observer.classes[track.label]
        sized = self.observer.has_bodies and evidence.since is not None
        return Decision(
            result_of(frame, observation, kind, self._calibration, self._settings.sorting, sized=sized), frame, found
        )


def _same_heading(first: Observation, second: Observation) -> bool:
    if first.axis is None or second.axis is None:
        return True
    heading, other = first.axis[1] - first.axis[0], second.axis[1] - second.axis[0]
    return bool(heading @ other >= _SAME_HEADING * np.hypot(*heading) * np.hypot(*other))

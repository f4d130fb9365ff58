"""The crabs in a run of frames, which may span several files."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.detections import Detections
from crabsight.core.geometry import areas, sides
from crabsight.core.photos import Photo
from crabsight.runtime.appearance import Template
from crabsight.runtime.small_crabs import SizeCheck
from crabsight.runtime.tracking import WEAK_SHARE, Track, Tracker, visibility
from crabsight.surveys.counting import PATIENCE, TankCounter, has_passed
from crabsight.surveys.crabs import Animal, CountedCrab, CrabCrop
from crabsight.surveys.views import FEWEST_IN_A_TANK, CrabCounter, View, colours_of, scene_of, sighted

_BELT_TRAVEL = 0.6  # frames: no shaking hand drifts this far
_PAN = 0.3  # the same, beyond which a tank's crabs may never be in view together
_STRAIGHT = 0.8  # a belt's net travel, against the way that it went
_LONGEST_SKIP, _SKIP_TRAVEL = 0.2, 0.3  # between the frames that a slow model sees: seconds, and body sizes
_SAME_CRAB = 0.6  # a correlation


@dataclass(frozen=True)
class SurveyFrame:
    source: str
    index: int | None  # within a video
    seconds: float
    photo: Photo


class VideoCounter:
    """Counts as a tank and as a belt at once, because which it is may only show at the end."""

    def __init__(self, counter: CrabCounter, source: str) -> None:
        self._counter, self.source = counter, source
        self._tracker, self._tank_counter = Tracker(counter.detector.info.threshold, PATIENCE), TankCounter()
        self._best: WeakKeyDictionary[Track, tuple[float, CountedCrab, CrabCrop | None]] = WeakKeyDictionary()
        self._animals: WeakKeyDictionary[Track, Animal] = WeakKeyDictionary()
        self._passed: list[CountedCrab] = []
        self._sizes, self._size, self._range = SizeCheck(counter.detector), np.ones(2), np.zeros((2, 2))
        self._colours: Array | None = None
        self._last: SurveyFrame | None = None  # that the model saw
        self._scale: float | None = None
        self._start, self._read, self._step, self.frames, self.seconds = 0.0, 0, 0.0, 0, 0.0

    def add(self, frame: SurveyFrame) -> None:
        """A slow model skips frames, as far as the crabs' speed allows."""
        self.frames, self.seconds = self.frames + 1, frame.seconds
        if self._last and frame.seconds - self._last.seconds < self._step:
            return
        photo, self._last, self._read = frame.photo, frame, self._read + 1
        self._size = np.array([photo.width, photo.height])
        if self._read <= 3:
            self._start, self._colours = frame.seconds, colours_of(photo.pixels)
        if not self._scale and self._read.bit_count() == 1:
            self._scale = self._counter.scale_of(photo)
        found, rows = self._counter.detect(photo, WEAK_SHARE * self._counter.detector.info.threshold)
        owners, ended = self._tracker.step(bodies := found[rows], self._size, frame.seconds)
        self._sizes.add(photo, bodies)
        self._note_best(frame, found, dict(zip(rows, owners, strict=True)), visibility(bodies, self._size))
        self._tank_counter.add(frame.seconds, self._tracker.tracks)
        self._pass(ended, to_end=False)
        travel = self._tracker.travel
        self._range = np.array([np.minimum(self._range[0], travel), np.maximum(self._range[1], travel)])
        if self._counter.detector.is_slow and any(
            track.confirmed and not track.misses for track in self._tracker.tracks
        ):
            self._step = min(_LONGEST_SKIP, _SKIP_TRAVEL * sides(bodies.boxes).max() / max(self._tracker.speed, 1))

    def shown(self) -> Detections:
        """The crabs that are in view by now, as their sightings have voted."""
        tracks = [track for track in self._tracker.tracks if not track.misses]
        boxes = self._tracker.expected(tracks, self.seconds) if tracks else np.empty((0, 4))
        labels, unsure = [track.label for track in tracks], [track.unsure for track in tracks]
        return Detections.of(
            boxes, np.ones(len(tracks)), labels, uncertain=unsure, classes=self._counter.detector.info.classes
        )

    def goes_on_in(self, frame: SurveyFrame) -> bool:
        """Whether this is the same recording's next frame: the crabs that were in view are there, a step further."""
        tracks = [track for track in self._tracker.tracks if not track.misses]
        if not (tracks and self._last) or frame.photo.pixels.shape != self._last.photo.pixels.shape:
            return False
        before, after = np.array([track.box for track in tracks]), self._tracker.expected(tracks, frame.seconds)
        weights = areas(after.clip(0, np.tile(self._size, 2))) + 1  # one that the edge cuts says less
        scale = self._last.photo.reduction[0]
        alike = [
            Template(self._last.photo.pixels, old * scale).correlation(frame.photo.pixels, new * scale) > _SAME_CRAB
            for old, new in zip(before, after, strict=True)
        ]
        return bool(np.average(alike, weights=weights) >= 0.5)

    def view(self, kind: str | None) -> View:
        """`kind` is "tank" or "belt", or None to tell by whether the crabs travel one way together."""
        net, reach = abs(self._tracker.travel) / self._size, np.ptp(self._range, axis=0) / self._size
        is_belt = net.max() > _BELT_TRAVEL and np.hypot(*net) > _STRAIGHT * np.hypot(*reach)
        self._pass(self._tracker.finish(), to_end=True)
        view = View(self.source, "belt", self._passed, self.frames, too_small=self._sizes.too_small, scale=self._scale)
        if kind == "belt" or (kind is None and is_belt):
            return view
        crabs = [self._counted(track) for track in self._tank_counter.population()]
        colours = self._colours if len(crabs) >= FEWEST_IN_A_TANK else None
        return replace(view, kind="tank", crabs=crabs, colours=colours, panned=bool(reach.max() > _PAN))

    def _note_best(
        self, frame: SurveyFrame, found: Detections, owners: dict[int, Track | None], weights: Array
    ) -> None:
        tracked, scene = {row: track for row, track in owners.items() if track}, None
        for (row, track), weight in zip(owners.items(), weights.tolist(), strict=True):
            if track and weight > 1.05 * self._best.get(track, (0,))[0]:
                animals = {at: self._animals.setdefault(own, Animal()) for at, own in tracked.items()}
                scene = scene or scene_of(frame.source, frame.index, found, animals)
                crop = CrabCrop.of(frame.photo, found.boxes[row]) if self._counter.crops or self._scale else None
                self._best[track] = weight, sighted(animals[row], scene, frame.photo, found, row), crop

    def _pass(self, ended: Iterable[Track], *, to_end: bool) -> None:
        for track in ended:
            if has_passed(
                track, self._size, self._tracker.travel, from_start=track.first <= self._start, to_end=to_end
            ):
                self._passed.append(self._counted(track))

    def _counted(self, track: Track) -> CountedCrab:
        _, crab, crop = self._best[track]
        return self._counter.finished(replace(crab, label=track.label, unsure=track.unsure), crop, self._scale)

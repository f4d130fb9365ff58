"""The crabs that one photo, or one run of frames, shows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.detections import Detections
from crabsight.core.drawing import annotate
from crabsight.core.errors import CrabsightError
from crabsight.core.photos import Photo
from crabsight.core.video import BrokenVideoError
from crabsight.runtime.detector import Detector
from crabsight.runtime.small_crabs import SizeCheck, too_small
from crabsight.runtime.tracking import WEAK_SHARE, Track, Tracker, shows_whole, visibility
from crabsight.surveys.counting import PATIENCE, TankCounter, has_passed
from crabsight.surveys.crabs import CountedCrab, Crops, crop_of

_WORTH_DOUBTING = 0.85  # of the threshold: in a photo, a weaker detection is no crab, and one between the two is unsure
_BELT_TRAVEL = 0.6  # frames: no shaking hand drifts this far
_VIDEO_SIDE = 1280  # of the annotated video


@dataclass(frozen=True)
class SurveyFrame:
    source: str
    index: int | None  # within a video
    seconds: float
    photo: Photo


@dataclass(frozen=True)
class View:
    source: str
    kind: Literal["photo", "tank", "belt"]
    crabs: list[CountedCrab]
    frames: int = 1
    colours: Array | None = None  # a histogram, where there are enough crabs for a tank
    fault: CrabsightError | None = None  # why it ended early
    panned: bool = False  # taken as a tank, although the camera moved far
    too_small: bool = False  # for the model, so that crabs may be missing


@dataclass(frozen=True)
class CrabCounter:
    detector: Detector
    classes: Sequence[str]  # those that count
    crops: Crops | None

    def at_photo(self, source: str, photo: Photo) -> View:
        threshold = self.detector.info.threshold
        found = self._detect(photo, _WORTH_DOUBTING * threshold)
        crabs = []
        for index in range(len(found)):
            crab = replace(
                _sighted(SurveyFrame(source, None, 0, photo), found, index),
                unsure=bool(found.uncertain[index] or found.scores[index] < threshold),
            )
            crabs.append(replace(crab, crop=self.crops.add(crop_of(photo, found.boxes[index])) if self.crops else None))
        colours = _colours(photo.pixels) if len(crabs) >= 3 else None
        return View(source, "photo", crabs, colours=colours, too_small=too_small(self.detector, photo, found))

    def at_frames(
        self, source: str, frames: Iterable[SurveyFrame], kind: str | None, show: Callable[[Pixels], None] | None
    ) -> View:
        """`kind` is "tank" or "belt", or None to tell by whether the crabs travel together."""
        following, fault, sizes = _VideoCounter(self), None, SizeCheck(self.detector)
        try:
            for frame in frames:
                found = self._detect(frame.photo, WEAK_SHARE * self.detector.info.threshold)
                owners = following.add(frame, found)
                sizes.add(frame.photo, found)
                if show:
                    show(
                        annotate(frame.photo.shrunk(_VIDEO_SIDE), _as_voted(found, owners), self.classes, scores=False)
                    )
        except BrokenVideoError as error:
            if not following.frames:
                raise
            fault = error
        return replace(following.view(source, kind), fault=fault, too_small=sizes.too_small)

    def _detect(self, photo: Photo, min_score: float) -> Detections:
        found = self.detector(photo, min_score)
        return found[np.isin(found.labels, self.classes)]


class _VideoCounter:
    """Counts as a tank and as a belt at once, because which it is may only show at the end."""

    def __init__(self, counter: CrabCounter) -> None:
        self._crops = counter.crops
        self._tracker, self._tank_counter = Tracker(counter.detector.info.threshold, PATIENCE), TankCounter()
        self._best: WeakKeyDictionary[Track, tuple[float, CountedCrab, Pixels | None]] = WeakKeyDictionary()
        self._passed: list[CountedCrab] = []
        self._start, self._size = 0.0, np.ones(2)
        self._colours: Array | None = None
        self.frames = 0

    def add(self, frame: SurveyFrame, found: Detections) -> list[Track | None]:
        """Returns the track of each detection."""
        photo = frame.photo
        self._size, self.frames = np.array([photo.width, photo.height]), self.frames + 1
        if self.frames <= 3:
            self._start, self._colours = frame.seconds, _colours(photo.pixels)
        owners, ended = self._tracker.step(found, self._size, frame.seconds)
        for index, (track, weight) in enumerate(zip(owners, visibility(found, self._size).tolist(), strict=True)):
            if track and weight > 1.05 * self._best.get(track, (0,))[0]:
                self._best[track] = (
                    weight,
                    _sighted(frame, found, index),
                    crop_of(photo, found.boxes[index]) if self._crops else None,
                )
        self._tank_counter.add(frame.seconds, self._tracker.tracks)
        self._pass(ended, to_end=False)
        return owners

    def view(self, source: str, kind: str | None) -> View:
        travelled = bool((abs(self._tracker.travel) > _BELT_TRAVEL * self._size).any())
        self._pass(self._tracker.finish(), to_end=True)
        if kind == "belt" or (kind is None and travelled):
            return View(source, "belt", self._passed, self.frames)
        crabs = [self._counted(track) for track in self._tank_counter.population()]
        return View(source, "tank", crabs, self.frames, self._colours if len(crabs) >= 3 else None, panned=travelled)

    def _pass(self, ended: Iterable[Track], *, to_end: bool) -> None:
        for track in ended:
            if has_passed(
                track, self._size, self._tracker.travel, from_start=track.first <= self._start, to_end=to_end
            ):
                self._passed.append(self._counted(track))

    def _counted(self, track: Track) -> CountedCrab:
        _, crab, pixels = self._best[track]
        crop = self._crops.add(pixels) if self._crops and pixels is not None else None
        return replace(crab, label=track.label, unsure=track.unsure, crop=crop)


def look_alike(first: View, second: View) -> bool:
    """Whether two views may be of one tank: about as many crabs, of about one size, on the same ground."""
    if first.colours is None or second.colours is None:
        return False
    counts, sizes = zip(
        *((len(view.crabs), np.median([crab.pixels for crab in view.crabs])) for view in (first, second)), strict=True
    )
    alike = min(counts) >= 0.75 * max(counts) and min(sizes) >= 0.7 * max(sizes)
    return bool(alike and np.minimum(first.colours, second.colours).sum() > 0.6)


def _sighted(frame: SurveyFrame, found: Detections, index: int) -> CountedCrab:
    box, size = found.boxes[index], np.array([frame.photo.width, frame.photo.height])
    whole, score = bool(shows_whole(box[None], size)[0]), round(float(found.scores[index]), 3)
    return CountedCrab(
        frame.source, frame.index, tuple(box.round(1).tolist()), str(found.labels[index]), False, score, whole, None
    )


def _as_voted(found: Detections, owners: Sequence[Track | None]) -> Detections:
    tracks = [track for track in owners if track]
    labels, unsure = (
        np.array([track.label for track in tracks], str),
        np.array([track.unsure for track in tracks], bool),
    )
    return replace(found[np.array([track is not None for track in owners], bool)], labels=labels, uncertain=unsure)


def _colours(pixels: Pixels) -> Array:
    """Smoothed, so that a small change of exposure does not move a plain floor to another bin."""
    sample = cv2.resize(pixels, (48, 48), interpolation=cv2.INTER_NEAREST).reshape(-1, 3)
    nearness = np.maximum(1 - abs(sample[..., None] / 255 * 3 - np.arange(4)), 0)  # (pixels, channel, bin)
    return np.einsum("pr,pg,pb->rgb", *nearness.transpose(1, 0, 2)) / len(sample)

"""Following animals from frame to frame, on a belt or under a shaking camera.

Both move every animal alike, so each frame first finds the one shift that most animals agree on. What is left is an
animal's own walk, which is small enough to match by distance. Where appearances are given, animals that are recognised
decide the shift, because evenly spaced ones fit several.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.detections import CLEAR_SHARE, Detections
from crabsight.core.errors import CrabsightError
from crabsight.core.geometry import areas, centres, intersection_area, sides
from crabsight.runtime.appearance import ALIKE

WEAK_SHARE = 0.5  # of the threshold: a weaker detection is ignored, and one between the two can only continue a track
_CONFIRMING_HITS = 3
_TENTATIVE_MISSES = 3
_EDGE = 0.004  # of the frame's long side: a box that ends this near the edge may go on beyond it
# In body sizes.
_LARGEST_SHIFT, _AGREEMENT = 2.5, 0.25
_GATE, _WIDEST_GATE, _WALK_A_SECOND = 0.55, 1.3, 0.8
_INSIDE = 0.25
_VOTERS = 24
_COASTING = 0.5  # seconds after the last recognition, in which the speed is taken to hold


@dataclass(eq=False)
class Track:
    box: Array  # where it is, or while unseen, where it should be
    entry: Array  # its centre when first seen
    first: float  # seconds
    last: float
    velocity: Array = field(default_factory=lambda: np.zeros(2))  # its own, without the common shift
    hits: int = 0  # sightings that reached the threshold
    age: int = 1  # frames since the first sighting, with it
    misses: int = 0  # frames since the last sighting
    votes: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    doubt: float = 0  # the votes of sightings that could not tell the class
    appearance: Array | None = None  # when it last showed whole
    id: int = 0  # until `Tracker.update` first reports it

    @property
    def confirmed(self) -> bool:
        return self.hits >= _CONFIRMING_HITS

    @property
    def label(self) -> str:
        return max(self.votes, key=self.votes.__getitem__)

    @property
    def unsure(self) -> bool:
        return self.votes[self.label] < CLEAR_SHARE * (sum(self.votes.values()) + self.doubt)

    def start_afresh(self, label: str) -> None:
        """It may now follow another animal."""
        self.votes, self.doubt = defaultdict(float, {label: 1.0}), 0


def shows_whole(boxes: Array, size: Array) -> Array:
    return _cut_sides(boxes, size).sum(axis=1) == 0


def visibility(found: Detections, size: Array) -> Array:
    """How far each sighting can be trusted: its score, less for one that is cut by the edge or lies under another."""
    covered = (intersection_area(found.boxes, found.boxes).sum(axis=1) / areas(found.boxes) - 1).clip(0, 0.9)
    return found.scores * (1 - covered) ** 2 * np.where(shows_whole(found.boxes, size), 1, 0.05)


class Tracker:
    """Follows crabs through one video.

    A detection that scores under `threshold` can only continue a track. A confirmed track may go unseen for
    `patience` seconds.
    """

    def __init__(self, threshold: float = 0, patience: float = 2) -> None:
        if not all(isinstance(value, int | float | np.floating) and value >= 0 for value in (threshold, patience)):
            raise CrabsightError("A tracker's threshold and patience are numbers from 0 up.")
        self._ids = itertools.count(1)
        self._threshold, self._patience = threshold, patience
        self._time, self._last_shift = 0.0, np.zeros(2)
        self.velocity = np.zeros(2)  # of the common shift, in pixels a second
        self._recognised = -np.inf  # when an animal last was
        self.recognised_shift: Array | None = None  # of the last step
        self.tracks: list[Track] = []
        self.travel = np.zeros(2)  # the sum of the common shifts that were seen, in pixels

    @property
    def speed(self) -> float:
        return float(np.hypot(*self.velocity))

    def update(self, found: Detections, size: Sequence[int], seconds: float | None = None) -> Array:
        """(n,) ids for the next frame's detections: from 1, shared by a body and its parts, and -1 until confirmed.

        `size` is the frame's width and height. `seconds` is its time, by default a thirtieth after the last.
        """
        if not isinstance(found, Detections) or np.shape(size) != (2,):
            raise CrabsightError("Give a tracker what a Detector found, and the frame's (width, height).")
        has_bodies = any(object_class.role == "body" for object_class in found.classes)
        rows = np.flatnonzero([not has_bodies or found.classes[index].role != "part" for index in found.class_id])
        tracks, _ = self.step(found[rows], np.array(size), self._time + 1 / 30 if seconds is None else seconds)
        ids = np.full(len(found), -1)
        for row, track in zip(rows, tracks, strict=True):
            if track and track.confirmed:
                ids[row] = track.id = track.id or next(self._ids)
        return np.where(found.parent >= 0, ids[found.parent], ids)

    def step(
        self,
        found: Detections,
        size: Array,
        time: float,
        appearances: Array | None = None,
        measured: Array | None = None,
        held: Sequence[Track] = (),
    ) -> tuple[list[Track | None], list[Track]]:
        """The track of each detection in a frame of `size` (width, height), and confirmed tracks that have ended.

        `measured` is the common shift since the last frame, if something other than the animals tells it. The animals
        of `held` tracks are known to be there still, and are not among `found`.
        """
        self.tracks = [track for track in self.tracks if track not in held]
        elapsed, self._time = max(time - self._time, 1e-3), time
        whole = shows_whole(found.boxes, size)
        similarities = self.similarities(appearances, len(found)) * whole
        if measured is not None:
            self.velocity = measured / elapsed
        shift = self.recognised_shift = self._recognised_shift(found, similarities, elapsed)
        if shift is not None:
            self._recognised = time
        elif measured is not None or time - self._recognised < _COASTING:
            shift = self.velocity * elapsed  # the boxes of half-hidden animals would follow what hides them
        else:
            shift = self._common_shift(found, size, elapsed)
        track: Track | None
        for track in self.tracks:
            track.box = track.box + np.tile(shift + track.velocity * min(elapsed, _COASTING), 2)
            track.velocity, track.misses, track.age = track.velocity * 0.7, track.misses + 1, track.age + 1
        owners = self._match(found, size, similarities > ALIKE)
        for index, weight in enumerate(visibility(found, size).tolist()):
            box, strong = found.boxes[index], bool(found.scores[index] >= self._threshold)
            if (track := owners[index]) is None:
                if not strong:
                    continue
                self.tracks.append(track := Track(box, centres(box), time, time))
            elif track.misses == 1 and weight > 0.1 and (appearances is None or similarities[:, index].max() > ALIKE):
                track.velocity = track.velocity + 0.2 * (centres(box) - centres(track.box)) / elapsed
            owners[index], track.box, track.last, track.misses = track, box, time, 0
            track.hits += strong
            if appearances is not None and whole[index] and strong:
                track.appearance = appearances[index]
            track.votes[str(found.labels[index])] += weight
            track.doubt += weight * bool(found.uncertain[index])

        over = [track for track in self.tracks if track.misses and self._is_over(track, size)]
        for track in held:
            track.box, track.last, track.age = track.box + np.tile(shift, 2), time, track.age + 1
        self.tracks = [*held, *(track for track in self.tracks if track not in over)]
        return owners, [track for track in over if track.confirmed]

    def expected(self, tracks: Sequence[Track], time: float) -> Array:
        """(n, 4): their boxes at `time`, if the common speed holds."""
        return np.array([track.box for track in tracks]) + np.tile(self.velocity * (time - self._time), 2)

    def finish(self, but: Sequence[Track] = ()) -> list[Track]:
        """End every track, `but` these, and return the confirmed ones."""
        ended, self.tracks = [track for track in self.tracks if track.confirmed and track not in but], [*but]
        return ended

    def similarities(self, appearances: Array | None, count: int) -> Array:
        """(tracks, count), and 0 where there is nothing to compare."""
        if appearances is None or not self.tracks:
            return np.zeros((len(self.tracks), count))
        unknown = np.zeros(appearances.shape[1], np.float32)
        return (
            np.array([unknown if track.appearance is None else track.appearance for track in self.tracks])
            @ appearances.T
        )

    def _is_over(self, track: Track, size: Array) -> bool:
        if not track.confirmed:
            return track.misses > _TENTATIVE_MISSES
        gone = (abs(centres(track.box) - size / 2) > size / 2 + 2 * sides(track.box).max()).any()
        return bool(gone) or (self._time - track.last > self._patience and track.misses > _TENTATIVE_MISSES)

    def _recognised_shift(self, found: Detections, similarities: Array, elapsed: float) -> Array | None:
        recent = np.array([not track.misses for track in self.tracks], bool)[:, None]
        rows, columns = np.nonzero(
            recent & (similarities > np.maximum(ALIKE, similarities.max(axis=1, keepdims=True, initial=0) - 0.05))
        )
        if not len(rows):
            return None
        offsets = centres(found.boxes[columns]) - centres(np.array([self.tracks[row].box for row in rows]))
        body = np.median(sides(found.boxes).max(axis=1))
        shift, _, surprise = _voted_shift(offsets, self.velocity * elapsed, body)
        self._last_shift = shift
        self._follow(shift, elapsed, abrupt=surprise > _AGREEMENT)
        return shift

    def _follow(self, shift: Array, elapsed: float, *, abrupt: bool) -> None:
        self.velocity += (1 if abrupt else 0.3) * (shift / elapsed - self.velocity)
        self.travel += shift

    def _common_shift(self, found: Detections, size: Array, elapsed: float) -> Array:
        expected = self.velocity * elapsed
        recent = [track.box for track in self.tracks if not track.misses][:_VOTERS]
        if not recent or not len(found):
            return expected
        before = np.array(recent)
        body = np.median(sides(np.concatenate([before, found.boxes])).max(axis=1))
        # A side that the frame cuts does not move with its animal.
        moves = found.boxes - before[:, None]
        counts = ~(_cut_sides(found.boxes, size) | _cut_sides(before, size)[:, None])
        weights = counts.reshape(-1, 2, 2) + 1e-6
        offsets = (moves.reshape(-1, 2, 2) * weights).sum(axis=1) / weights.sum(axis=1)
        offsets = offsets[np.hypot(*(offsets - expected).T) < _LARGEST_SHIFT * body]
        if not len(offsets):
            return expected
        shift, votes, surprise = _voted_shift(offsets, expected, body)
        # One far-off pair is more likely an animal that left and another that came, unless it happens twice running.
        last, self._last_shift = self._last_shift, shift
        if votes == 1 and surprise > 1 and np.hypot(*(shift - last)) > _AGREEMENT * body:
            return expected
        self._follow(shift, elapsed, abrupt=surprise > 1)
        return shift

    def _match(self, found: Detections, size: Array, recognised: Array) -> list[Track | None]:
        """Nearest pairs first. A track that is recognised, established, fresh and of the same class is preferred."""
        owners: list[Track | None] = [None] * len(found)
        if not self.tracks or not len(found):
            return owners
        boxes = np.array([track.box for track in self.tracks])
        bodies = np.maximum(sides(boxes).max(axis=1)[:, None], sides(found.boxes).max(axis=1))
        # Cut to the frame as detections are, but never moved into it.
        shown = np.clip(
            boxes, np.minimum(0, np.tile(boxes[:, 2:], 2)), np.maximum(np.tile(size, 2), np.tile(boxes[:, :2], 2))
        )
        distances = np.linalg.norm(centres(shown)[:, None] - centres(found.boxes), axis=2) / bodies
        unseen = np.array([self._time - track.last for track in self.tracks])
        gates = np.minimum(_GATE + _WALK_A_SECOND * unseen, _WIDEST_GATE)
        handicaps = [0.15 * (track.misses > 1) + 0.25 * (not track.confirmed) for track in self.tracks]
        other_class = np.array([track.label for track in self.tracks])[:, None] != found.labels
        costs = distances + np.array(handicaps)[:, None] + 0.25 * other_class + 0.2 * (found.scores < self._threshold)
        costs -= 0.5 * recognised
        # One that is well inside cannot be what is just coming in behind it.
        margins = _INSIDE * sides(boxes).max(axis=1, keepdims=True) * (-1, -1, 1, 1)
        is_fresh_inside = (
            shows_whole(boxes + margins, size) & (unseen < _COASTING) & (self._time - self._recognised < _COASTING)
        )
        distances[np.outer(is_fresh_inside, ~shows_whole(found.boxes, size))] = np.inf
        rows, columns = np.nonzero(distances < gates[:, None])
        taken = set()
        for pair in costs[rows, columns].argsort().tolist():
            if rows[pair] not in taken and owners[columns[pair]] is None:
                taken.add(rows[pair])
                owners[columns[pair]] = self.tracks[rows[pair]]
        return owners


def _voted_shift(offsets: Array, expected: Array, body: float) -> tuple[Array, int, float]:
    """The shift that most of (n, 2) `offsets` agree on, their number, and its distance from `expected` in bodies.

    That distance chooses among evenly spaced or identical animals.
    """
    agree = np.hypot(*(offsets[:, None] - offsets).T) < _AGREEMENT * body
    surprise = np.hypot(*(offsets - expected).T) / body
    best = (agree.sum(axis=1) - 2 * surprise).argmax()
    return np.median(offsets[agree[best]], axis=0), agree[best].sum(), surprise[best]


def _cut_sides(boxes: Array, size: Array) -> Array:
    """(n, 4): whether each side lies on the frame's edge."""
    margin = _EDGE * size.max()
    return np.hstack([boxes[:, :2] < margin, boxes[:, 2:] > size - margin])

"""Which tracks of a video are its crabs: on a belt those that pass, and in a tank those that are there together."""

from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.geometry import centres
from crabsight.runtime.tracking import Track

PATIENCE = 2.0  # seconds for which a crab may be hidden and still be the same one
_STEADY_SHARE = 0.05  # of the frames must hold a count before it is believed
_SEEN_SHARE = 0.25  # of a track's frames: one that is seen less often is a neighbour's flickering double


def has_passed(track: Track, size: Array, travel: Array, *, from_start: bool, to_end: bool) -> bool:
    """Whether it went from before the middle of the frame to beyond it, so that wobbling there counts once.

    One that was in view when the video began has come from before, and one in view at its end will go beyond.
    """
    came, went = ((point - size / 2) @ travel for point in (track.entry, centres(track.box)))
    return bool((from_start or came <= 0) and (to_end or went > 0))


class TankCounter:
    """The tracks at the fullest moment that lasts. A crab that is hidden for a while and comes back was there."""

    def __init__(self) -> None:
        self._undecided: deque[tuple[float, list[Track]]] = deque()
        self._frames: Counter[int] = Counter()  # by the number of crabs in them
        self._best: dict[int, tuple[int, list[Track]]] = {}  # for each number, the moment with the longest tracks

    def add(self, time: float, tracks: Sequence[Track]) -> None:
        self._undecided.append((time, list(tracks)))
        while self._undecided[0][0] < time - PATIENCE:
            self._decide()

    def population(self) -> list[Track]:
        while self._undecided:
            self._decide()
        numbers = sorted(self._frames, reverse=True)
        held = np.cumsum([self._frames[number] for number in numbers])
        fullest = self._best[numbers[held.searchsorted(_STEADY_SHARE * held[-1])]][1] if numbers else []
        return [track for track in fullest if _is_solid(track)]

    def _decide(self) -> None:
        time, tracks = self._undecided.popleft()
        present = [track for track in tracks if _is_solid(track) and track.last >= time]
        self._frames[len(present)] += 1
        support = sum(track.hits for track in present)
        if support >= self._best.get(len(present), (0,))[0]:
            self._best[len(present)] = support, present


def _is_solid(track: Track) -> bool:
    return track.confirmed and track.hits >= _SEEN_SHARE * (track.age - track.misses)

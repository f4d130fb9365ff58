"""What all the frames of one crab say together."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from statistics import median
from typing import NamedTuple

import numpy as np

from crabsight.conveyor.ledger import Entry, Passage
from crabsight.conveyor.observation import OUTSIDE, Observation
from crabsight.conveyor.sources.interface import Frame
from crabsight.core.arrays import Array
from crabsight.core.detections import CLEAR_SHARE, Detections
from crabsight.core.geometry import areas
from crabsight.core.i18n import tr_noop

_FULLER = 1.12  # times the area: less is only the noise of a box
_WHOLE_TAIL = 0.85  # of its usual length: a shorter one is partly hidden, and its hinge misplaced
_SAME_HEADING = np.cos(np.radians(25))


class Sighting(NamedTuple):
    frame: Frame
    observation: Observation
    found: Detections  # everything in that frame
    travel: Array  # the belt's by then, and its epoch
    epoch: int
    number: int  # of its frame, as the line counts them


@dataclass
class Evidence:
    latest: Sighting  # the last whole observation, or until there is one, the last of any kind
    passage: Passage
    usable: dict[str, Sighting] = field(default_factory=dict)  # the last of each status
    fullest: Sighting | None = None  # of those that could be acted on, the one in which most of it showed
    statuses: Counter[str] = field(default_factory=Counter)
    tail_lengths: deque[float] = field(default_factory=lambda: deque(maxlen=32))
    since: float | None = None  # its first observation that counts, in seconds
    barred: str | None = None  # why it may not be acted on, whatever it shows
    width_mm: float | None = None
    is_covered: bool | None = None  # whether another crab lies on its pick point, once that has been looked for
    reported: Entry | None = None

    def add(self, seen: Sighting) -> None:
        seen = seen._replace(observation=self._unless_half_hidden(seen.observation))
        frame, observation = seen.frame, seen.observation
        if observation.reason != OUTSIDE or self.since is None:
            self.latest = seen
        if observation.reason == OUTSIDE:  # which says nothing against it: it may yet come inside
            return
        status, earlier = observation.status, self.usable.get("pick")
        if status == "pick" and earlier and not _same_heading(earlier.observation, observation):
            self.statuses["unsure"] += self.statuses.pop("pick", 0)  # one of the two is wrong
        self.since = frame.seconds if self.since is None else self.since
        self.usable[status] = seen
        if status != "unsure" and (not self.fullest or areas(observation.box) > areas(self.fullest.observation.box)):
            self.fullest = seen
        self.statuses[status] += 1

    def _unless_half_hidden(self, observation: Observation) -> Observation:
        if observation.axis is None:
            return observation
        length = math.dist(*observation.axis.tolist())
        if self.tail_lengths and length < _WHOLE_TAIL * median(self.tail_lengths):
            return replace(observation, status="unsure", axis=None, reason=tr_noop("its tail is partly hidden"))
        self.tail_lengths.append(length)
        return observation

    @property
    def verdict(self) -> tuple[str, int]:
        """The status that its observations agree on, and how many they are."""
        for status, votes in self.statuses.items():
            if status != "unsure" and votes >= CLEAR_SHARE * self.statuses.total() and not self.barred:
                return status, votes
        return "unsure", 0

    @property
    def identifying(self) -> Sighting:
        """The one that its result would rest on, unless something hid part of it there."""
        status = self.verdict[0]
        seen = self.latest if status == "unsure" else self.usable[status]
        if self.fullest and areas(self.fullest.observation.box) > _FULLER * areas(seen.observation.box):
            return self.fullest
        return seen

    def passage_at(self, seen: Sighting) -> Passage:
        """Its passage up to that sighting: a box at the edge or under a hand may be anywhere."""
        place = {"box": seen.observation.box, "travel": seen.travel, "epoch": seen.epoch, "last_frame": seen.number}
        return replace(self.passage, **place)  # type: ignore[arg-type]

    @property
    def doubt(self) -> str:
        """Why it is unsure, if it is."""
        return (
            self.barred or self.usable.get("unsure", self.latest).observation.reason or tr_noop("its frames disagree")
        )


def _same_heading(first: Observation, second: Observation) -> bool:
    if first.axis is None or second.axis is None:
        return True
    heading, other = first.axis[1] - first.axis[0], second.axis[1] - second.axis[0]
    return bool(heading @ other >= _SAME_HEADING * np.hypot(*heading) * np.hypot(*other))

"""The crabs that have had their result, kept after their tracks end, so that none that shows again gets a second."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import centres, sides
from crabsight.runtime.appearance import Template
from crabsight.runtime.tracking import shows_whole

_REMEMBERED = 48  # crabs that are out of view
_SAME, _DIFFERENT = 0.8, 0.55  # correlations above and below which a crab is clearly a known one, or not
_NEAR = 1.5  # body sizes
_TOGETHER = 15  # frames within which one hand may have hidden several crabs


@dataclass(eq=False)
class Passage:
    """Where a crab came into view and where it was last seen, in frames as the line counts them."""

    first_frame: int
    entry: Array  # its centre then
    last_frame: int
    box: Array

    @property
    def way(self) -> Array:
        return centres(self.box) - self.entry

    def is_at(self, place: Array, within: float = 0.5) -> bool:
        return bool(np.hypot(*(place - centres(self.box))) < within * sides(self.box).max())

    def was_leaving(self, size: Array) -> bool:
        step = self.way / max(self.last_frame - self.first_frame, 1)
        return not shows_whole(np.array([self.box, self.box + 1.5 * np.tile(step, 2)]), size).all()

    def is_well_ahead_of(self, place: Array) -> bool:
        """Behind is where the next crabs come from, and not where this one could show again."""
        travelled, body = np.hypot(*self.way), sides(self.box).max()
        return bool(travelled > body / 2 and (centres(self.box) - place) @ self.way > _NEAR * body * travelled)


@dataclass(eq=False)
class Entry:
    status: str
    template: Template
    passage: Passage


class Ledger:
    def __init__(self, size: Array) -> None:
        self._size = size
        self.entries: deque[Entry] = deque(maxlen=4 * _REMEMBERED)

    def keep_carried(self, since: int, pixels: Pixels, boxes: Array) -> None:
        """Forget the crabs not seen from frame `since` on, and those that may be standing still in one of `boxes`."""
        carried = [
            known
            for known in self.entries
            if known.passage.last_frame >= since
            and not any(
                known.passage.is_at(place, within=0.25) and known.template.correlation(pixels, box) > _DIFFERENT
                for place, box in zip(centres(boxes), boxes, strict=True)
            )
        ]
        self.entries = deque(carried, self.entries.maxlen)

    def look_up(self, pixels: Pixels, box: Array, passage: Passage) -> tuple[Entry | None, bool]:
        """The known crab that shows in `box`, if any, and otherwise whether it may be one."""
        absent = [known for known in self.entries if known.passage.last_frame < passage.first_frame][-_REMEMBERED:]
        possible = [known for known in absent if not known.passage.is_well_ahead_of(passage.entry)]
        correlations = np.array([known.template.correlation(pixels, box) for known in possible])
        if correlations.max(initial=0) > _SAME:
            return possible[correlations.argmax()], False
        # Something may still hide part of it.
        lately = max((known.passage.last_frame for known in absent), default=0) - _TOGETHER
        return None, any(
            correlation > _DIFFERENT
            and known.passage.last_frame >= lately
            and not known.passage.was_leaving(self._size)
            for known, correlation in zip(possible, correlations, strict=True)
        )

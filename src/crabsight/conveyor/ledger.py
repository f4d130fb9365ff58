"""The crabs that have had their result, kept after their tracks end, so that none that shows again gets a second."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from crabsight.conveyor.travel import Travel
from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import centres, sides
from crabsight.runtime.appearance import Template
from crabsight.runtime.tracking import shows_whole

_REMEMBERED = 48  # crabs that are out of view
_SAME, _LIKELY, _DIFFERENT = 0.8, 0.68, 0.55  # correlations: a crab is clearly a known one, may be, or is clearly not
_BY_THE_EDGE, _NEAR, _FAR = 0.15, 1.5, 2.5  # body sizes
_TOGETHER = 15  # frames within which one hand may have hidden several crabs


@dataclass(eq=False)
class Passage:
    """Where a crab came into view and where it was last seen, in frames as the line counts them."""

    first_frame: int
    entry: Array  # its centre then
    last_frame: int
    box: Array
    travel: Array  # the belt's at that moment, and its epoch
    epoch: int

    def note(self, frame: int, box: Array, travel: Travel) -> None:
        self.last_frame, self.box, self.travel, self.epoch = frame, box, travel.total, travel.epoch

    def place_when(self, later: Passage) -> Array | None:
        """Where the belt had carried its middle when `later` was last seen, if that is known."""
        return centres(self.box) + later.travel - self.travel if later.epoch == self.epoch else None

    @property
    def way(self) -> Array:
        return centres(self.box) - self.entry

    def is_at(self, place: Array, within: float = 0.5) -> bool:
        return bool(np.hypot(*(place - centres(self.box))) < within * sides(self.box).max())

    def may_follow(self, earlier: Passage) -> bool:
        """Whether it may be the same crab, as far as an unknown travel along its way can tell."""
        (along_x, along_y), (x, y) = self.way, centres(earlier.box) - centres(self.box)
        in_lane = abs(along_x * y - along_y * x) <= np.hypot(*self.way) * sides(self.box).max() / 2
        return self.epoch != earlier.epoch and bool(in_lane)

    def was_leaving(self, size: Array) -> bool:
        step = self.way / max(self.last_frame - self.first_frame, 1)
        widened = self.box + _BY_THE_EDGE * sides(self.box).max() * np.array([-1, -1, 1, 1])
        return not shows_whole(np.array([widened, self.box + 1.5 * np.tile(step, 2)]), size).all()

    @property
    def will_be_back(self) -> bool:
        """Whether it is where it came in, so that if it leaves, the belt is jogging back."""
        return bool(np.hypot(*self.way) < sides(self.box).max())

    def is_well_ahead_of(self, other: Passage) -> bool:
        """Behind is where the next crabs come from, and not where this one could show again."""
        travelled, body = np.hypot(*self.way), sides(self.box).max()
        is_behind = (centres(self.box) - other.entry) @ self.way > _NEAR * body * travelled
        came_in_alike = (other.entry - self.entry) @ self.way < _FAR * body * travelled and other.way @ self.way >= 0
        came_later = other.first_frame > self.first_frame and other.last_frame >= self.last_frame
        return bool(travelled > body and is_behind and came_in_alike and came_later)


@dataclass(eq=False)
class Entry:
    status: str
    template: Template
    passage: Passage
    confirmed: Passage  # as it stood when the template last matched

    @classmethod
    def of(cls, status: str, pixels: Pixels, passage: Passage, seen: Passage) -> Entry:
        """`pixels` show the crab where it was `seen`."""
        return cls(status, Template(pixels, seen.box, round_span=True, normalise_contrast=True), passage, seen)

    @property
    def has_kept_its_place(self) -> bool:
        """On the belt, since it was confirmed. Otherwise its track may have slipped onto another crab."""
        carried = self.confirmed.place_when(self.passage)
        return carried is not None and self.passage.is_at(carried, 0.3)


class Ledger:
    def __init__(self, size: Array) -> None:
        self._size, self._frame, self._pixels = size, 0, np.zeros((1, 1, 3), np.uint8)
        self.entries: deque[Entry] = deque(maxlen=4 * _REMEMBERED)
        self._lapse = 0  # the last frame after many were missed, in which the belt may have run back

    def show(self, frame: int, pixels: Pixels, *, lapsed: bool) -> None:
        """The newest frame. One crab in the last is confirmed, if the travel has been lost since it last was."""
        in_view = (known for known in self.entries if known.passage.last_frame == self._frame)
        if stale := [known for known in in_view if known.confirmed.epoch != known.passage.epoch]:
            known = stale[frame % len(stale)]
            if known.template.correlation(self._pixels, known.passage.box) > _SAME:
                known.confirmed = replace(known.passage)
        self._frame, self._pixels, self._lapse = frame, pixels, frame if lapsed else self._lapse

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
        """The known crab that shows in `box` of `pixels`, if any, and otherwise whether it may be one."""
        if later := self._seen_since(pixels, box, passage):
            return later, False
        # A crab that came after it in its lane, over an unknown travel, may be this one with less hidden.
        if any(
            known.passage.first_frame > passage.last_frame and known.passage.may_follow(passage)
            for known in self.entries
        ):
            return None, True
        absent = [known for known in self.entries if not self._is_elsewhere(known, passage)]
        places = {known: known.passage.place_when(passage) for known in absent}
        in_its_place = [known for known, place in places.items() if place is not None and passage.is_at(place)]
        possible = [known for known in absent[-_REMEMBERED:] if self._may_be(known, passage)]
        possible += [known for known in in_its_place if known not in possible]
        correlations = Template.correlations([known.template for known in possible], pixels, box)
        if correlations.max(initial=0) > _SAME:
            return possible[correlations.argmax()], False
        for known in in_its_place:
            if correlations[possible.index(known)] > _DIFFERENT:
                return known, False
        # One in its place may have turned. Only a crab that was put down in view makes room for another there.
        if correlations.max(initial=0) > _LIKELY or any(
            np.hypot(*known.passage.way) > sides(known.passage.box).max() / 2 for known in in_its_place
        ):
            return None, True
        # Something may still hide part of it.
        lately = max((known.passage.last_frame for known in absent), default=0) - _TOGETHER
        alike = (known.passage for known, own in zip(possible, correlations, strict=True) if own > _DIFFERENT)
        return None, any(own.will_be_back if own.was_leaving(self._size) else own.last_frame >= lately for own in alike)

    def _is_elsewhere(self, known: Entry, passage: Passage) -> bool:
        """Whether it is in view apart from the crab of `passage`. Its track alone may have slipped onto another."""
        if known.passage.last_frame < self._frame - 1:
            return False
        place, box = passage.place_when(known.passage), known.passage.box
        # Over a travel that is not known for sure, it may have been carried there since.
        if passage.last_frame < known.passage.last_frame and (place is None or known.confirmed.epoch != passage.epoch):
            return False
        if known.passage.is_at(centres(passage.box) if place is None else place, 0.3):
            return False
        if (is_in_view := known.passage.last_frame == self._frame) and known.has_kept_its_place:
            return True
        # One that has only just left was seen with it, and the middle of its cut box lags behind its own.
        if not shows_whole(box[None], self._size).item():
            return is_in_view or known.passage.last_frame > passage.first_frame
        return is_in_view and known.template.correlation(self._pixels, box) > _DIFFERENT

    def _seen_since(self, pixels: Pixels, box: Array, passage: Passage) -> Entry | None:
        """A crab that was lost from view may have come out again, and had its result, before it was given up."""
        for known in self.entries:
            if known.passage.first_frame > passage.last_frame:
                place = known.passage.place_when(passage)
                if (
                    known.template.correlation(pixels, box) > _DIFFERENT
                    if place is None
                    else passage.is_at(place, 0.75)
                ):
                    return known
        return None

    def _may_be(self, known: Entry, passage: Passage) -> bool:
        """Not if it has been carried far away, which tells apart even crabs that look alike."""
        sightings = [known.passage] if known.has_kept_its_place else [known.passage, known.confirmed]
        return any(self._may_have_reached(earlier, passage) for earlier in sightings)

    def _may_have_reached(self, earlier: Passage, passage: Passage) -> bool:
        if (place := earlier.place_when(passage)) is None:
            return earlier.last_frame < self._lapse or not earlier.is_well_ahead_of(passage)
        # The travel is less sure once it has been out of view.
        reach = _FAR if earlier.last_frame < passage.first_frame else 0.75
        return bool(((place > 0) & (place < self._size)).all()) or passage.is_at(place, within=reach)

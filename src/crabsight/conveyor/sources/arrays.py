"""Frames that a program supplies, from any camera's SDK or from memory."""

import time
from collections.abc import Iterable
from numbers import Real

from crabsight.conveyor.sources.clock import CameraClock
from crabsight.conveyor.sources.interface import Frame, Frames, SourceOptions, unless_black
from crabsight.core.errors import CrabsightError
from crabsight.core.photos import ImageLike, as_photo

# A picture, or (seconds, picture), or (seconds, picture, encoder count).
type Supplied = ImageLike | tuple[float, ImageLike] | tuple[float, ImageLike, int]

_FASTEST_UNTIMED = 30  # frames a second: those that come faster were recorded


def supplied(items: Iterable[Supplied], options: SourceOptions) -> Frames:
    """A frame without a time gets that of its arrival."""
    clock, seconds, asked = CameraClock(), None, time.perf_counter()
    for index, item in enumerate(items):
        arrived = time.perf_counter()
        if isinstance(item, tuple):
            if len(item) not in {2, 3} or not all(isinstance(number, Real) for number in item[::2]):
                raise CrabsightError(f"Frame {index}: give (seconds, picture) or (seconds, picture, encoder count).")
            if seconds is not None and not item[0] >= seconds:
                raise CrabsightError(f"Frame {index}: its time is before the last one's. Give seconds that rise.")
            seconds, image, count = float(item[0]), item[1], int(item[2]) if len(item) == 3 else None
            taken = clock.taken(seconds, arrived)
        else:
            seconds = 0 if seconds is None else seconds + max(arrived - asked, 1 / _FASTEST_UNTIMED)
            image, count, taken = item, None, arrived
        # A copy, because an SDK may fill the same buffer again while the line still holds this frame.
        pixels = as_photo(image).pixels
        pixels = pixels.copy() if pixels is image or pixels.base is not None else pixels
        yield unless_black(Frame(index, seconds, taken - options.delay, pixels, encoder=count))
        asked = time.perf_counter()

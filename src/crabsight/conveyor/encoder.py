"""The belt's encoder, as the PLC reports it."""

from bisect import bisect
from collections import deque
from operator import itemgetter

_SILENT_AFTER = 0.5  # seconds
_SLOPE_SECONDS = 0.05  # over which the speed is taken, for a frame that is newer than the last count


def count_difference(later: int, earlier: int, bits: int) -> int:
    """The shorter way round a counter of `bits`."""
    return (later - earlier + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def wrapped(count: int, bits: int) -> int:
    """As a PLC holds it: in one unsigned register, or in a signed pair."""
    return count % 2**16 if bits == 16 else count_difference(count, 0, bits)


class EncoderLog:
    def __init__(self, bits: int) -> None:
        self._bits = bits
        self._samples: deque[tuple[float, int]] = deque(maxlen=1000)  # clocks, and counts that do not wrap

    def hear(self, clock: float, count: int) -> None:
        last = self._samples[-1][1] if self._samples else count
        self._samples.append((clock, last + count_difference(count, last, self._bits)))

    def count_at(self, clock: float) -> int | None:
        """None unless the PLC was writing at that moment."""
        samples = self._samples
        after = bisect(samples, clock, key=itemgetter(0))
        if not after or clock - samples[after - 1][0] > _SILENT_AFTER:
            return None
        at, count = samples[after - 1]
        other = after if after < len(samples) else max(0, bisect(samples, at - _SLOPE_SECONDS, key=itemgetter(0)) - 1)
        if 0 < abs(gap := samples[other][0] - at) <= _SILENT_AFTER:
            count += round((samples[other][1] - count) * (clock - at) / gap)
        return wrapped(count, self._bits)

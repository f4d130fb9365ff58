"""Telling a fired camera from one that runs freely."""

from crabsight.conveyor.sources.interface import FIRED_PAUSE, Frame

_FREE_RUN = 5  # frames without such a pause
_LAPSE = 4  # frames missed in a row, in which a belt may have gone anywhere


class Cadence:
    def __init__(self, *, triggered: bool) -> None:
        self._triggered, self._run = triggered, 0  # frames since the last pause
        self.index, self.seconds = -2, 0.0  # of the last frame
        self.paused = self.fired = self.lapsed = False  # before it

    def step(self, frame: Frame) -> None:
        """A camera that was running freely just before has only hesitated."""
        self.paused = frame.index == self.index + 1 and frame.seconds - self.seconds > FIRED_PAUSE
        ran_freely, self._run = self._run > _FREE_RUN, 0 if self.paused else self._run + 1
        self.fired = frame.fired or (self._triggered and self.paused and not ran_freely)
        self.lapsed = not self.fired and (frame.index > self.index + _LAPSE or (self.paused and ran_freely))
        self.index, self.seconds = frame.index, frame.seconds

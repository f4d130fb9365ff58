"""A camera's own timestamps, on this computer's clock."""

import math

_DRIFT = 1e-4  # seconds a second by which two crystals may differ


class CameraClock:
    """No frame arrives before it is taken, so the one that came soonest ties the two clocks.

    What every frame takes to arrive stays unknown, and is the setting `camera_delay_ms`.
    """

    def __init__(self) -> None:
        self._offset, self._stamp = math.inf, -math.inf

    def taken(self, stamp: float, arrived: float) -> float:
        allowed = self._offset + _DRIFT * (stamp - self._stamp) if stamp > self._stamp else math.inf  # or it restarted
        self._offset, self._stamp = min(allowed, arrived - stamp), stamp
        return stamp + self._offset

"""How far the belt has travelled, in pixels: by an encoder, by the belt's own texture, or by recognised crabs.

Crabs that are recognised from one frame to the next are the surest measure, and check the other two. Those carry on
while crabs are hidden, out of view, or too alike to tell.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.encoder import count_difference
from crabsight.conveyor.settings import LineSettings
from crabsight.conveyor.sources.interface import Frame
from crabsight.core.arrays import Array
from crabsight.core.geometry import centres, rotation, sides

_SIDE = 160  # pixels, of the picture that is correlated
_LIMBS = 0.9  # body sizes from a crab's middle, within which the belt does not count
_CROWD = 6  # crabs
_LEAST_RESPONSE = 0.15
_LONGEST_GAP = 0.3  # seconds, after which two frames may share too little of the belt
_FASTEST_BELT = 5000  # millimetres a second: faster means that the counter was reset
_LEAST_SHIFT, _TOLERANCE = 0.03, 0.3  # a shift that can check another, in body sizes, and the share by which they agree
_TRUSTED, _MOST_TRUST = 5, 20  # checks passed, less twice those failed


@dataclass(frozen=True)
class _BeltView:
    frame: Frame
    boxes: Array

    @cached_property
    def detail(self) -> tuple[Array, Array]:
        """The belt's fine detail, and its scale along x and y."""
        pixels, boxes = self.frame.pixels, self.boxes
        size = np.array(pixels.shape[1::-1])
        width, height = (cv2.getOptimalDFTSize(max(8, round(side))) for side in size * _SIDE / size.max())
        sampled = cv2.cvtColor(cv2.resize(pixels, (2 * width, 2 * height)), cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(sampled, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
        detail, scale = (grey - cv2.blur(grey, (5, 5))).clip(-6, 6), (width, height) / size  # so no hand's edge leads
        for centre, radius in zip((centres(boxes) * scale).tolist(), _LIMBS * sides(boxes).max(axis=1), strict=True):
            cv2.circle(detail, (round(centre[0]), round(centre[1])), round(radius * scale[0]), (0,), -1)
        return detail, scale


class TextureOdometer:
    """Phase correlation between frames, with the crabs blanked out."""

    def __init__(self) -> None:
        self._last: _BeltView | None = None

    def shift(self, frame: Frame, boxes: Array, *, needed: bool = True) -> Array | None:
        last, self._last = self._last, _BeltView(frame, boxes)
        if not needed or last is None or frame.seconds - last.frame.seconds > _LONGEST_GAP:
            return None
        (before, scale), (after, _) = last.detail, self._last.detail
        shift, response = cv2.phaseCorrelate(before, after)
        return np.array(shift) / scale if response > _LEAST_RESPONSE else None


class EncoderOdometer:
    def __init__(self, settings: LineSettings, calibration: Calibration) -> None:
        assert settings.encoder
        self._encoder, middle = settings.encoder, np.divide(calibration.size, 2)
        mm_a_pixel = (calibration.to_mm(middle + np.eye(2)) - calibration.to_mm(middle)).T  # (2, 2), at the middle
        self._step = np.linalg.solve(mm_a_pixel, rotation(settings.belt_heading)[:, 0] * self._encoder.mm_per_count)
        self._last: tuple[float, int | None] = 0, None

    def shift(self, frame: Frame) -> Array | None:
        (seconds, count), self._last = self._last, (frame.seconds, frame.encoder)
        if count is None or frame.encoder is None:
            return None
        counts = count_difference(frame.encoder, count, self._encoder.bits)
        was_reset = abs(counts * self._encoder.mm_per_count) > _FASTEST_BELT * max(frame.seconds - seconds, 0.05)
        return None if was_reset else counts * self._step


class Travel:
    def __init__(self, settings: LineSettings, calibration: Calibration) -> None:
        self._odometer = EncoderOdometer(settings, calibration) if settings.encoder else TextureOdometer()
        self._trust = _MOST_TRUST if settings.encoder else 0  # a smooth belt between still rails seems to stand still
        self._measured: Array | None = None
        self._seconds, self._elapsed, self._velocity = 0.0, 1.0, np.zeros(2)
        self._was_recognised = False
        self.total = np.zeros(2)
        self.epoch = 0  # counts the frames of unknown travel: totals compare only within one

    @property
    def is_trusted(self) -> bool:
        return self._trust >= _TRUSTED

    def expect(self, frame: Frame, boxes: Array) -> Array | None:
        """The shift since the last frame by the odometer alone, if that can be trusted. `boxes` are the crabs'."""
        self._elapsed, self._seconds = max(frame.seconds - self._seconds, 1e-3), frame.seconds
        if isinstance(self._odometer, EncoderOdometer):
            measured = self._odometer.shift(frame)
        else:
            is_crowded = len(boxes) >= _CROWD and self._was_recognised  # so crabs will tell, and little belt shows
            measured = self._odometer.shift(frame, boxes, needed=not is_crowded)
            # A belt changes speed gradually. What does not is more likely a hand.
            expected = self._velocity * self._elapsed
            allowed = _TOLERANCE * np.hypot(*expected) + 0.5 * max(frame.pixels.shape) / _SIDE
            measured = measured if measured is not None and np.hypot(*(measured - expected)) < allowed else None
        self._measured = measured
        return self._measured if self.is_trusted else None

    def advance(self, recognised: Array | None, boxes: Array) -> None:
        """`recognised` is the same shift by the crabs."""
        if recognised is not None and self._measured is not None:
            length = max(np.hypot(*recognised), np.hypot(*self._measured))
            if length > (least := _LEAST_SHIFT * sides(boxes).max()):
                agree = np.hypot(*(recognised - self._measured)) < _TOLERANCE * length + least / 2
                self._trust = min(max(self._trust + (1 if agree else -2), 0), _MOST_TRUST)
        self._was_recognised = recognised is not None
        shift = self._measured if recognised is None and self.is_trusted else recognised
        if shift is None:
            self.epoch += 1
        else:
            self.total, self._velocity = self.total + shift, shift / self._elapsed

"""`crabsight camera`: which cameras there are, how good a picture is, and photos for a calibration."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from crabsight.calibration.board import Board
from crabsight.conveyor.settings import LineSettings
from crabsight.conveyor.sources import source_type
from crabsight.conveyor.sources.genicam_camera import PREFIX, open_harvester
from crabsight.conveyor.sources.interface import Fault, Frame
from crabsight.conveyor.travel import TextureOdometer
from crabsight.core.arrays import Array, Pixels
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import write_file

_USB_NUMBERS = range(6)
_READING_SECONDS = 0.5
_STILL, _NEW_POSE = 0.002, 0.04  # how far the board's corners move, in long sides of the frame


class CameraReading(NamedTuple):
    frame: Frame
    rate: float  # frames a second
    focus: float  # the steepest edges, in percent of the contrast a pixel: it peaks where the lens is sharpest
    level: float  # the mean, in percent of white
    clipped: float  # percent of the pixels
    speed: float | None  # of the picture, in pixels a second
    blur: float | None  # pixels that it moves within one exposure

    def describe(self) -> str:
        height, width = self.frame.pixels.shape[:2]
        text = f"{width}x{height} at {self.rate:.0f} a second, focus {self.focus:.1f}, "
        text += f"level {self.level:.0f} %, clipped {self.clipped:.1f} %"
        if self.blur is not None:
            return f"{text}, motion blur {self.blur:.1f} px"
        return text + (f", motion blur {self.speed / 1000:.2f} px for each ms of exposure" if self.speed else "")


def list_cameras(producer: Path | None) -> list[tuple[str, str]]:
    """Each one's name as a source, and what it is."""
    cameras = []
    try:
        with open_harvester(producer) as harvester:
            cameras = [
                (PREFIX + device.serial_number, f"{device.vendor} {device.model}")
                for device in harvester.device_info_list
            ]
    except CrabsightError as error:
        if producer:
            raise
        log.info(error)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    for number in _USB_NUMBERS:
        if (capture := cv2.VideoCapture(number)).isOpened():
            cameras.append((str(number), "USB camera"))
        capture.release()
    return cameras


def readings(settings: LineSettings, size: tuple[int, int] | None, seconds: float | None) -> Iterator[CameraReading]:
    """Twice a second, for `seconds` from the first. A camera that the line would fire runs freely."""
    assert settings.source
    options = settings.source_options
    options = replace(options, size=size, paced=False, camera=replace(options.camera, trigger=None))
    source, odometer = source_type(settings.source)(settings.source, options), TextureOdometer()
    first: Frame | None = None
    shown, last = first, first
    with closing(source.frames()) as frames:
        for frame in frames:
            if isinstance(frame, Fault):
                raise CrabsightError(f"Camera fault: {frame.reason}.")
            if not isinstance(frame, Frame):
                continue
            first, shift = first or frame, odometer.shift(frame, np.empty((0, 4)))
            if not shown or frame.seconds - shown.seconds >= _READING_SECONDS:
                rate = (frame.index - shown.index) / (frame.seconds - shown.seconds) if shown else 0
                speed = (
                    math.hypot(*shift) / max(frame.seconds - last.seconds, 1e-4) if last and shift is not None else None
                )
                blur = speed * source.exposure_us / 1e6 if speed is not None and source.exposure_us else None
                yield CameraReading(frame, rate, *picture_quality(frame.pixels), speed, blur)
                shown = frame
            last = frame
            if seconds is not None and frame.seconds - first.seconds >= seconds:
                return


def picture_quality(pixels: Pixels) -> tuple[float, float, float]:
    """The focus, level and clipped share of a `CameraReading`."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    slopes = cv2.magnitude(*(cv2.Sobel(grey, cv2.CV_32F, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1))))
    dark, light = np.percentile(grey[::4, ::4], [1, 99])
    focus = 100 * np.percentile(slopes[::2, ::2], 99.5) / max(light - dark, 8)
    return float(focus), 100 * float(grey.mean()) / 255, 100 * float((pixels[::4, ::4].max(axis=2) >= 254).mean())


class BoardPhotos:
    """Saves a frame whenever the board is held still in a new pose."""

    def __init__(self, folder: Path, board: Board) -> None:
        self._folder, self._board = folder, board
        self._last: dict[int, Array] = {}  # corners by their numbers
        self.poses: list[dict[int, Array]] = []

    def offer(self, pixels: Pixels) -> Path | None:
        view, side = self._board.corners_in(pixels), max(pixels.shape)
        last, self._last = self._last, dict(zip(view[0].tolist(), view[1] / side, strict=True)) if view else {}
        if _moved(last, self._last) > _STILL or any(_moved(pose, self._last) < _NEW_POSE for pose in self.poses):
            return None
        self.poses.append(self._last)
        return save_frame(self._folder, "board", pixels)


def save_frame(folder: Path, stem: str, pixels: Pixels) -> Path:
    """As PNG, under a number that is free."""
    path = next(path for number in count(1) if not (path := folder / f"{stem}-{number:02d}.png").exists())
    write_file(path, cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes())
    return path


def _moved(before: dict[int, Array], after: dict[int, Array]) -> float:
    shared = before.keys() & after.keys()
    return float(np.mean([math.dist(before[number], after[number]) for number in shared])) if shared else math.inf

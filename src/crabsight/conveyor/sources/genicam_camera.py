"""GigE Vision and USB3 Vision cameras, through harvesters and the maker's GenTL producer."""

import ctypes
import logging
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crabsight.conveyor.sources.clock import CameraClock
from crabsight.conveyor.sources.interface import TICK, Frame, Ready, SourceOptions
from crabsight.conveyor.sources.live_camera import LiveCamera
from crabsight.core.arrays import Array, Pixels
from crabsight.core.errors import CrabsightError, first_line
from crabsight.core.i18n import tr

PREFIX = "genicam:"
_PRODUCER_FOLDERS = "GENICAM_GENTL64_PATH"  # which makers' installers set
_BESIDE_AND_ON_PATH = 8  # where Windows seeks the libraries that a producer needs: LOAD_WITH_ALTERED_SEARCH_PATH
_FORMAT = re.compile(r"(Mono|Bayer(?:RG|GR|GB|BG)|RGBa?|BGRa?)(8|10|12|14|16)(p|Packed)?")
# Channels, and the conversion. GenICam names a Bayer pattern by its first row, and these constants by both.
_LAYOUTS = {
    "Mono": (1, cv2.COLOR_GRAY2RGB),
    "BayerRG": (1, cv2.COLOR_BayerRGGB2RGB),
    "BayerGR": (1, cv2.COLOR_BayerGRBG2RGB),
    "BayerGB": (1, cv2.COLOR_BayerGBRG2RGB),
    "BayerBG": (1, cv2.COLOR_BayerBGGR2RGB),
    "RGB": (3, None),
    "BGR": (3, cv2.COLOR_BGR2RGB),
    "RGBa": (4, cv2.COLOR_RGBA2RGB),
    "BGRa": (4, cv2.COLOR_BGRA2RGB),
}


def to_rgb(data: Array, pixel_format: str, width: int, height: int) -> Pixels:
    """A copy, because the camera gets its buffer back."""
    if not (match := _FORMAT.fullmatch(pixel_format)):
        raise CrabsightError(f"The camera sends {pixel_format}. Set camera.pixel_format to a Mono, Bayer or RGB one.")
    channels, conversion = _LAYOUTS[match[1]]
    rows = data.reshape(height, -1)[:, : width * channels]  # without any padding
    pixels = (rows >> (int(match[2]) - 8)).astype(np.uint8).reshape(height, width, channels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def producers(given: Path | None) -> list[Path]:
    if given and not given.is_file():
        raise CrabsightError(f"{given}: no such GenTL producer. Give the .cti file of the camera maker's software.")
    folders = filter(None, os.environ.get(_PRODUCER_FOLDERS, "").split(os.pathsep))
    return [given] if given else sorted({path for folder in folders for path in Path(folder).glob("*.cti")})


def _loaded(producer: Path) -> str:
    """The name to open it by. On Windows genicam garbles a Chinese path, but finds a loaded library by its name."""
    ctypes.CDLL(str(producer.absolute()), winmode=_BESIDE_AND_ON_PATH)
    return producer.name if sys.platform == "win32" and not str(producer).isascii() else str(producer)


@contextmanager
def open_harvester(producer: Path | None) -> Iterator[Any]:
    try:
        from harvesters.core import Harvester
    except ImportError:
        raise CrabsightError(
            'Industrial cameras need an extra. In the crabsight folder, run: pip install ".[camera]"'
        ) from None
    if not (paths := producers(producer)):
        raise CrabsightError(
            "No GenTL producer is installed. Install the camera maker's software, or name its .cti file."
        )
    logging.getLogger("harvesters").setLevel(logging.CRITICAL)
    with Harvester() as harvester:
        for path in paths:
            try:
                harvester.add_file(_loaded(path))
            except OSError as error:  # one maker's broken producer must not hide another's cameras
                if path == paths[-1] and not harvester.files:
                    raise CrabsightError(
                        f"{path}: cannot be loaded ({first_line(error)}). Install the maker's 64-bit software again."
                    ) from None
        harvester.update()
        yield harvester


class GenicamCamera(LiveCamera):
    opening = 10

    def __init__(self, name: str, options: SourceOptions) -> None:
        super().__init__(name, options)
        self._serial, self._nodes = name.removeprefix(PREFIX), None
        self._trigger = None if (trigger := options.camera.trigger or "off").lower() == "off" else trigger
        # A setting that the camera refuses is an error now. A camera that is absent may yet come.
        with suppress(*_connection_errors()), self._connected():
            pass

    @staticmethod
    def accepts(name: str) -> bool:
        return name.startswith(PREFIX)

    @property
    def _shown_name(self) -> str:
        return tr("camera {serial}", serial=self._serial)

    def fire(self) -> None:
        if (nodes := self._nodes) and (self._trigger or "").lower() == "software":
            with suppress(*_connection_errors()):  # the reading thread meets the same error
                nodes.TriggerSoftware.execute()

    def _stream(self) -> Iterator[Frame | Ready | None]:
        errors: tuple[type[Exception], ...] = CrabsightError, *_connection_errors()
        try:
            with self._connected() as acquirer:
                acquirer.start()
                self._nodes, clock, last = acquirer.remote_device.node_map, CameraClock(), time.perf_counter()
                while self._trigger or time.perf_counter() - last < max(self._options.stall, 3):
                    if buffer := acquirer.try_fetch(timeout=TICK):
                        last = time.perf_counter()
                        with buffer:
                            frame = self._frame(buffer, clock, last)
                        yield frame
                    elif self._trigger:  # whose silence is no fault, as long as it answers
                        acquirer.remote_device.node_map.TriggerMode.get_value(ignore_cache=True)
                        yield Ready()
                    else:
                        yield None
        except errors as error:
            self._problem = tr(
                "no picture from {camera} ({reason})",
                camera=self._shown_name,
                reason=error if isinstance(error, ConnectionError) else first_line(error).removesuffix("."),
            )
        finally:
            self._nodes = None

    def _frame(self, buffer: Any, clock: CameraClock, arrived: float) -> Frame:
        image = buffer.payload.components[0]
        pixels = to_rgb(image.data, image.data_format, image.width, image.height)
        taken = clock.taken(stamp / buffer.timestamp_frequency, arrived) if (stamp := buffer.timestamp) else arrived
        return Frame(0, taken, taken - self._options.delay, pixels, fired=bool(self._trigger))

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        with open_harvester(self._options.camera.producer) as harvester:
            serials = [device.serial_number for device in harvester.device_info_list]
            if not self._serial and len({*serials}) > 1:
                raise CrabsightError(f"There are several cameras. Name one, as in {PREFIX}{serials[0]}.")
            if not (rows := [row for row, serial in enumerate(serials) if self._serial in {"", serial}]):
                raise ConnectionError(tr("it is not connected; found: {names}", names=", ".join(serials) or tr("none")))
            with harvester.create(rows[0]) as acquirer:
                self._configure(acquirer.remote_device.node_map)
                yield acquirer

    def _configure(self, nodes: Any) -> None:
        camera = self._options.camera
        exposure = "ExposureTime" if hasattr(nodes, "ExposureTime") else "ExposureTimeAbs"  # Basler's older GigE ones
        source = self._trigger and self._trigger[0].upper() + self._trigger[1:]
        # Each setting's value, the features that prepare for it where the camera has them, and those that it needs.
        for setting, value, optional, needed in (
            ("pixel_format", camera.pixel_format, {}, {"PixelFormat": camera.pixel_format}),
            ("exposure_us", camera.exposure_us, {"ExposureAuto": "Off"}, {exposure: camera.exposure_us}),
            ("gain_db", camera.gain_db, {"GainAuto": "Off"}, {"Gain": camera.gain_db}),
            ("trigger", source, {"TriggerSelector": "FrameStart"}, {"TriggerMode": "On", "TriggerSource": source}),
            ("trigger", None if source else "off", {"TriggerSelector": "FrameStart", "TriggerMode": "Off"}, {}),
        ):
            for feature, wanted in (optional | needed).items() if value is not None else ():
                if (refusal := _set(nodes, feature, wanted)) and feature in needed:
                    raise CrabsightError(f"Setting camera.{setting}: {refusal}.")
        self.exposure_us = getattr(nodes, exposure).value if hasattr(nodes, exposure) else None


def _set(nodes: Any, feature: str, value: object) -> str | None:
    """Why not, if the camera refuses."""
    from genicam import genapi

    if not hasattr(nodes, feature):
        return f"this camera has no {feature}"
    node = getattr(nodes, feature)
    try:
        node.value = value
    except genapi.InvalidArgumentException, genapi.OutOfRangeException, genapi.AccessException:
        allowed = ", ".join(node.symbolics) if hasattr(node, "symbolics") else f"{node.min:g} to {node.max:g}"
        return f"the camera refuses {value}. Its {feature} may be {allowed}"
    return None


def _connection_errors() -> tuple[type[Exception], ...]:
    try:
        from genicam import genapi, gentl
    except ImportError:  # which `open_harvester` explains
        return ()
    return genapi.GenericException, gentl.GenericException, ConnectionError

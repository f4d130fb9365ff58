"""What a source of frames is. Every source yields at least ten times a second: a frame, its condition, or None."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from crabsight.core.arrays import Pixels
from crabsight.core.i18n import tr

TICK = 0.1  # seconds
FIRED_PAUSE = 0.3  # seconds between a camera's frames, beyond which a triggered line takes it to be fired


@dataclass(frozen=True)
class Frame:
    index: int  # from 0; a live source skips those that it drops
    seconds: float  # on the source's own clock
    taken: float  # `time.perf_counter()`
    pixels: Pixels
    alone: bool = False  # a photo that has nothing to do with the one before
    fired: bool = False  # the camera took it on a trigger
    encoder: int | None = None  # the count at its exposure


@dataclass(frozen=True)
class Fault:
    reason: str


def unless_black(frame: Frame) -> Frame | Fault:
    return Fault(tr("the picture is black")) if frame.pixels[::32, ::32].max() < 8 else frame


class Ready:
    """All is well, although no frame has come."""


type Frames = Generator[Frame | Fault | Ready | None]


@dataclass(frozen=True)
class CameraOptions:
    """The `camera` table of docs/cameras.md."""

    producer: Path | None = None
    exposure_us: float | None = None
    gain_db: float | None = None
    pixel_format: str | None = None
    trigger: str | None = None


@dataclass(frozen=True)
class SourceOptions:
    size: tuple[int, int] | None = None  # width and height to ask a camera for
    stall: float = 1  # seconds without a frame that make a fault
    delay: float = 0  # seconds from exposure until a frame arrives
    paced: bool = False  # play a recording no faster than it was filmed
    triggered: bool = False  # the camera may be fired, so that a lone frame counts
    camera: CameraOptions = CameraOptions()


class FrameSource(ABC):
    """A kind of camera or recording. List a new one in `sources.SOURCES`."""

    is_live: ClassVar[bool] = True  # it never ends, and a fault in it may pass
    is_path: ClassVar[bool] = False  # its name is a file or folder
    exposure_us: float | None = None  # if the camera tells

    def __init__(self, name: str, options: SourceOptions) -> None:
        self._name, self._options = name, options

    @staticmethod
    @abstractmethod
    def accepts(name: str) -> bool:
        """Whether `name`, as a user writes a line's source, means this kind."""

    @abstractmethod
    def frames(self) -> Frames: ...

    def fire(self) -> None:  # noqa: B027
        """A trigger has come. Any thread may call this."""

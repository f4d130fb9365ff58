"""Where frames come from. Every source yields at least ten times a second: a frame, its condition, or None."""

import re
import threading
import time
import zlib
from collections.abc import Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TypeAlias

import cv2

from crabsight.core.arrays import Pixels
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import files_under
from crabsight.core.parallel import prefetched
from crabsight.core.photos import PHOTO_SUFFIXES, read_photo
from crabsight.core.video import Video

_TICK = 0.1  # seconds
_SETTLING = 0.5  # seconds of frames that are thrown away after a gap, because they waited in a buffer
_TIMEOUT_MS = 3000
_FOLDER_POLL, _COPYING = 0.02, 5  # seconds; a photo that is still unreadable after the latter is broken


@dataclass(frozen=True)
class Frame:
    index: int  # from 0; a live source skips those that it drops
    seconds: float  # on the source's own clock
    taken: float  # `time.monotonic()`
    pixels: Pixels
    alone: bool = False  # a photo that has nothing to do with the one before


@dataclass(frozen=True)
class Fault:
    reason: str


class Ready:
    """All is well, although no frame has come."""


Frames: TypeAlias = Generator[Frame | Fault | Ready | None, None, None]


def is_camera(source: str) -> bool:
    return source.isdecimal() or "://" in source or source.startswith(("/dev/video", "/dev/v4l/"))


def without_secrets(source: str) -> str:
    """Some cameras take their password in the path or the query, so only the host is ever shown."""
    scheme = match[0] if (match := re.match(r"\w+://", source)) else ""
    if not scheme and "@" not in source and "?" not in source:
        return source
    # An @ further on may end a password that holds a slash, or be within one in the query, so trust nothing then.
    authority, *after = re.split(r"[/?#]", source.removeprefix(scheme), maxsplit=1)
    host = re.fullmatch(r"([\w.-]+)(:\d+)?", authority.rpartition("@")[2])
    return scheme + (host[1] if host and "@" not in "".join(after) else "...")


def played(timed: Iterable[tuple[float, Pixels]], *, paced: bool) -> Frames:
    """Every frame, as fast as they are used, or else no faster than they were filmed."""
    start = time.monotonic()
    for index, (seconds, pixels) in enumerate(timed):
        while paced and (early := start + seconds - time.monotonic()) > 0:
            time.sleep(min(early, _TICK))
            if early > _TICK:
                yield None
        yield Frame(index, seconds, time.monotonic(), pixels)


def video_file(path: Path, *, paced: bool) -> Frames:
    if not path.is_file():
        raise CrabsightError(
            f"{without_secrets(str(path))}: no such video or folder. A camera is a number or an rtsp:// address."
        )
    return played(prefetched(Video(path).timed()), paced=paced)


class Folder:
    """Photos that are written from now on, oldest first. Those already there show crabs that are long gone."""

    def __init__(self, path: Path) -> None:
        self._path, self._numbers = path, count()
        self._done = self._listing()
        self._checksums: dict[Path, int] = {}
        self._waiting: dict[Path, float] = {}  # with when each was first seen
        if self._done:
            log.info(f"Watching {path} for new photos. The {len(self._done)} that are there already are left alone.")

    def frames(self) -> Frames:
        while True:
            if not self._path.is_dir():
                while not self._path.is_dir():
                    yield Fault(f"the folder {self._path} is gone")
                    time.sleep(_TICK)
                self._done = self._listing()  # whatever came meanwhile is stale
            before, present = time.monotonic(), self._listing()
            pause = max(_FOLDER_POLL, time.monotonic() - before)  # a huge folder must not take a whole core
            if present:  # an empty listing may be a network share that is away for a moment
                self._done = {path: stamp for path, stamp in self._done.items() if path in present}
                self._checksums = {path: value for path, value in self._checksums.items() if path in present}
            fresh = sorted((path for path in present if present[path] != self._done.get(path)), key=present.__getitem__)
            self._waiting = {path: self._waiting.get(path, before) for path in fresh}
            for path in fresh:
                yield self._take(path, present[path])
            yield Ready()
            time.sleep(pause)

    def _take(self, path: Path, stamp: tuple[int, int]) -> Frame | None:
        try:
            pixels = read_photo(path).pixels
        except CrabsightError as error:
            if time.monotonic() - self._waiting[path] > _COPYING:
                log.error(error)
                self._done[path] = stamp
            return None
        self._done[path], seen = stamp, self._waiting.pop(path)
        # A camera may write every photo under one name, but a copy that only gets its date set is no new photo.
        earlier, self._checksums[path] = self._checksums.get(path), zlib.crc32(pixels.data)
        return None if earlier == self._checksums[path] else Frame(next(self._numbers), seen, seen, pixels, alone=True)

    def _listing(self) -> dict[Path, tuple[int, int]]:
        stamps = {}
        for path in files_under(self._path):
            with suppress(OSError):
                if path.suffix.lower() in PHOTO_SUFFIXES:
                    stamps[path] = (status := path.stat()).st_mtime_ns, status.st_size
        return stamps


class Camera:
    """A thread reads without pause and keeps only the newest frame, so that a slow consumer never falls behind."""

    def __init__(self, source: str, size: tuple[int, int], stall: float, delay: float) -> None:
        self._source, self._size, self._stall, self._delay = source, size, stall, delay
        self._newest: Frame | None = None
        self._arrived, self._closed = threading.Condition(), threading.Event()

    def frames(self) -> Frames:
        (reader := threading.Thread(target=self._read, daemon=True)).start()
        due = time.monotonic() + self._stall + _TIMEOUT_MS / 1000
        try:
            while True:
                with self._arrived:
                    self._arrived.wait_for(lambda: self._newest, _TICK)
                    frame, self._newest = self._newest, None
                if frame:
                    due = time.monotonic() + self._stall
                    yield Fault("the picture is black") if frame.pixels[::32, ::32].max() < 8 else frame
                else:
                    yield Fault(f"no picture from {without_secrets(self._source)}") if time.monotonic() > due else None
        finally:
            self._closed.set()
            reader.join(2 * _TIMEOUT_MS / 1000)  # FFmpeg can crash a process that exits under it

    def _read(self) -> None:
        numbers = count()
        while not self._closed.is_set():
            capture = self._open()
            last = trusted_from = -float("inf")
            gap = self._stall if "://" in self._source else 1e9  # only a network holds frames back during a gap
            while not self._closed.is_set() and (frame := capture.read())[0]:
                now = time.monotonic()
                last, trusted_from = now, now + _SETTLING if now - last > gap else trusted_from
                if now >= trusted_from:
                    pixels = cv2.cvtColor(frame[1], cv2.COLOR_BGR2RGB, dst=frame[1])
                    with self._arrived:
                        self._newest = Frame(next(numbers), now, now - self._delay, pixels)
                        self._arrived.notify()
            capture.release()
            self._closed.wait(0.5)

    def _open(self) -> cv2.VideoCapture:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # its warnings quote the address
        if "://" in self._source:
            timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _TIMEOUT_MS]
            # Each further decoding thread would hold back one more frame.
            return cv2.VideoCapture(self._source, cv2.CAP_FFMPEG, [*timeouts, cv2.CAP_PROP_N_THREADS, 1])
        capture = cv2.VideoCapture(int(self._source) if self._source.isdecimal() else self._source)
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._size[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._size[1])
        return capture

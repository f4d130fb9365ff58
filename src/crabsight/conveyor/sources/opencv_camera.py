"""USB and network cameras, through OpenCV."""

import re
import threading
import time
from itertools import count

import cv2

from crabsight.conveyor.sources.interface import TICK, Fault, Frame, Frames, FrameSource, SourceOptions, unless_black

_SETTLING = 0.5  # seconds of frames that are thrown away after a gap, because they waited in a buffer
_TIMEOUT_MS = 3000


def without_secrets(source: str) -> str:
    """Some cameras take their password in the path or the query, so only the host is ever shown."""
    scheme = match[0] if (match := re.match(r"\w+://", source)) else ""
    if not scheme and "@" not in source and "?" not in source:
        return source
    # An @ further on may end a password that holds a slash, or be within one in the query, so trust nothing then.
    authority, *after = re.split(r"[/?#]", source.removeprefix(scheme), maxsplit=1)
    host = re.fullmatch(r"([\w.-]+)(:\d+)?", authority.rpartition("@")[2])
    return scheme + (host[1] if host and "@" not in "".join(after) else "...")


class OpenCvCamera(FrameSource):
    """A thread reads without pause and keeps only the newest frame, so that a slow consumer never falls behind."""

    def __init__(self, name: str, options: SourceOptions) -> None:
        super().__init__(name, options)
        self._newest: Frame | None = None
        self._arrived, self._closed = threading.Condition(), threading.Event()

    @staticmethod
    def accepts(name: str) -> bool:
        return name.isdecimal() or "://" in name or name.startswith(("/dev/video", "/dev/v4l/"))

    def frames(self) -> Frames:
        (reader := threading.Thread(target=self._read, daemon=True)).start()
        due = time.monotonic() + self._options.stall + _TIMEOUT_MS / 1000
        try:
            while True:
                with self._arrived:
                    self._arrived.wait_for(lambda: self._newest, TICK)
                    frame, self._newest = self._newest, None
                if frame:
                    due = time.monotonic() + self._options.stall
                    yield unless_black(frame)
                else:
                    yield Fault(f"no picture from {without_secrets(self._name)}") if time.monotonic() > due else None
        finally:
            self._closed.set()
            reader.join(2 * _TIMEOUT_MS / 1000)  # FFmpeg can crash a process that exits under it

    def _read(self) -> None:
        numbers = count()
        while not self._closed.is_set():
            capture = self._open()
            last = trusted_from = -float("inf")
            gap = self._options.stall if "://" in self._name else 1e9  # only a network holds frames back during a gap
            while not self._closed.is_set() and (frame := capture.read())[0]:
                now = time.monotonic()
                last, trusted_from = now, now + _SETTLING if now - last > gap else trusted_from
                if now >= trusted_from:
                    pixels = cv2.cvtColor(frame[1], cv2.COLOR_BGR2RGB, dst=frame[1])
                    with self._arrived:
                        self._newest = Frame(next(numbers), now, now - self._options.delay, pixels)
                        self._arrived.notify()
            capture.release()
            self._closed.wait(0.5)

    def _open(self) -> cv2.VideoCapture:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # its warnings quote the address
        if "://" in self._name:
            timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _TIMEOUT_MS]
            # Each further decoding thread would hold back one more frame.
            return cv2.VideoCapture(self._name, cv2.CAP_FFMPEG, [*timeouts, cv2.CAP_PROP_N_THREADS, 1])
        capture = cv2.VideoCapture(int(self._name) if self._name.isdecimal() else self._name)
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._options.size[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._options.size[1])
        return capture

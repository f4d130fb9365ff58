"""USB and network cameras, through OpenCV."""

import math
import os
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import cv2

from crabsight.conveyor.sources.interface import FIRED_PAUSE, Frame
from crabsight.conveyor.sources.live_camera import LiveCamera
from crabsight.core.i18n import tr

_SETTLING = 0.5  # seconds of frames that are thrown away after a gap, because they waited in a buffer
_TIMEOUT = 3  # seconds, at the least
# Seconds after each refused login. Hikvision locks a user out for half an hour after five to seven.
_LOGIN_PAUSES = (10, 60, 600, 1900)
_LAGGING = {b"h264", b"avc1", b"hevc", b"hvc1", b"hev1"}
# Or FFmpeg studies the stream's first five seconds, and hands them over late.
_OPTIONS, _NO_STUDY = (
    "OPENCV_FFMPEG_CAPTURE_OPTIONS",
    "rtsp_flags;prefer_tcp|analyzeduration;1|probesize;32|fpsprobesize;0",
)
_PROBES = {"rtsp": (554, "DESCRIBE rtsp://{host}{path} RTSP/1.0\r\nCSeq: 1"), "http": (80, "GET {path} HTTP/1.0")}

os.environ.setdefault("OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", "0")  # or Windows takes 12 s to open a camera


def without_secrets(source: str) -> str:
    """Some cameras take their password in the path or the query, so only the host is ever shown."""
    scheme = match[0] if (match := re.match(r"\w+://", source)) else ""
    if not scheme and "@" not in source and "?" not in source:
        return source
    # An @ further on may end a password that holds a slash, or be within one in the query, so trust nothing then.
    authority, *after = re.split(r"[/?#]", source.removeprefix(scheme), maxsplit=1)
    host = re.fullmatch(r"([\w.-]+)(:\d+)?", authority.rpartition("@")[2])
    return scheme + (host[1] if host and "@" not in "".join(after) else "...")


class OpenCvCamera(LiveCamera):
    opening = 15
    _refusals = 0  # in a row

    @staticmethod
    def accepts(name: str) -> bool:
        return name.isdecimal() or "://" in name or name.startswith(("/dev/video", "/dev/v4l/"))

    @property
    def _shown_name(self) -> str:
        return without_secrets(self._name)

    def _stream(self) -> Iterator[Frame | None]:
        last, options, is_remote = time.perf_counter(), self._options, "://" in self._name
        capture = self._open()
        self._note_login(refused=is_remote and not capture.isOpened() and _wants_login(self._name))
        if not capture.isOpened():
            self._problem = self._problem or tr("no picture from {camera}", camera=self._shown_name)
        # FFmpeg knows that such a frame has ended only when the next begins, so it would show the crab before.
        codec = int(capture.get(cv2.CAP_PROP_FOURCC)).to_bytes(4, "little", signed=True).lower()
        lags, late = is_remote and options.triggered and codec in _LAGGING, 0
        trusted_from = (
            -math.inf if options.triggered else time.perf_counter() + _SETTLING
        )  # a fired camera's first frame counts
        try:
            while capture.isOpened():
                before = time.perf_counter()
                arrived, pixels = capture.read()
                now = time.perf_counter()
                if not arrived and (is_remote or now - before < 1 or now - last > options.stall):
                    return
                if not arrived:  # the driver's own time-out, between a fired camera's frames
                    yield None
                    continue
                if (
                    is_remote and now - max(last, before) > options.stall
                ):  # only a network holds frames back during a gap
                    trusted_from = now + _SETTLING
                late = late + 1 if lags and now - last > FIRED_PAUSE else 0
                if late > 1:
                    self._problem = tr(
                        "{camera} is fired, but its H.264 or H.265 comes a frame late. Choose MJPEG",
                        camera=self._shown_name,
                    )
                last, rgb = now, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
                yield Frame(0, now, now - options.delay, rgb) if now >= trusted_from and not late else None
        finally:
            capture.release()

    def _note_login(self, *, refused: bool) -> None:
        self._retry_after = _LOGIN_PAUSES[min(self._refusals, len(_LOGIN_PAUSES) - 1)] if refused else 0.5
        self._refusals = self._refusals + 1 if refused else 0
        reason = tr(
            "{camera} refuses the user, password or path. The next try is in {seconds:g} s",
            camera=self._shown_name,
            seconds=self._retry_after,
        )
        self._problem = reason if refused else None

    def _open(self) -> cv2.VideoCapture:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # its warnings quote the address
        if "://" in self._name:
            timeout = round(1000 * max(_TIMEOUT, self._options.stall))
            timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, timeout, cv2.CAP_PROP_READ_TIMEOUT_MSEC, timeout]
            # Each further decoding thread would hold back one more frame.
            with _ffmpeg_options(_NO_STUDY if self._options.triggered else None):
                return cv2.VideoCapture(self._name, cv2.CAP_FFMPEG, [*timeouts, cv2.CAP_PROP_N_THREADS, 1])
        capture = cv2.VideoCapture(int(self._name) if self._name.isdecimal() else self._name)
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))  # uncompressed, USB 2 carries few frames
        for side, value in zip(
            (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT), self._options.size or (), strict=False
        ):
            capture.set(side, value)
        return capture


@contextmanager
def _ffmpeg_options(options: str | None) -> Iterator[None]:
    """OpenCV takes them only from the environment, where the user's own stand."""
    if options is None or _OPTIONS in os.environ:
        yield
        return
    os.environ[_OPTIONS] = options
    try:
        yield
    finally:
        os.environ.pop(_OPTIONS, None)


def _wants_login(url: str) -> bool:
    """Whether the camera is there and asks for a password. OpenCV hides why it failed, and this spends no attempt."""
    with suppress(OSError, ValueError, KeyError):
        parts = urlsplit(url)
        port, request = _PROBES[parts.scheme]
        with socket.create_connection((parts.hostname, parts.port or port), _TIMEOUT) as connection:
            host = parts.netloc.rpartition("@")[2]
            connection.sendall(f"{request.format(host=host, path=parts.path or '/')}\r\n\r\n".encode())
            return connection.recv(64).split()[1:2] == [b"401"]
    return False

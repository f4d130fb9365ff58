"""Video files in and out."""

import errno
import os
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from crabsight.core.arrays import Pixels
from crabsight.core.errors import CrabsightError
from crabsight.core.files import replacing

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".flv", ".3gp", ".ogv", ".gif"}
    | {
        ".ts",
        ".mts",
        ".m2ts",
        ".asf",
        ".vob",
        ".mxf",
        ".dav",
        ".h264",
        ".264",
        ".h265",
        ".265",
        ".hevc",
        ".mjpeg",
        ".mjpg",
    }
)
_HOLE_FRAMES = 5  # usual intervals: a longer gap between two timestamps is no mere change of rate
_MOST_FAILED_READS = 2000  # in a row, after which nothing more is looked for

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet: a bad file gets one message of ours instead


class BrokenVideoError(CrabsightError):
    """A video of which a part cannot be read."""


class Video:
    """The upright RGB frames of a video file, to be read once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # An absolute path can never be taken for a URL. Unlike imread, FFmpeg opens Unicode names on Windows.
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise CrabsightError(f"{path}: not a readable video. Copy it again, or convert it to MP4.")
        self.fps = self._capture.get(cv2.CAP_PROP_FPS) or 25.0
        self.frame_count = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)  # as the file promises

    def __iter__(self) -> Iterator[Pixels]:
        return (pixels for _, pixels in self.timed())

    def timed(self) -> Iterator[tuple[float, Pixels]]:
        """Each frame with its time in seconds, because a phone's frame rate varies."""
        times, stretch = list[float](), self._stretch()
        try:
            for frame in self._decoded():
                stamp, last = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, times[-1] if times else -1 / self.fps
                times.append(stamp if stamp > last else last + 1 / self.fps)  # some have no stamp
                shown = cv2.resize(frame, None, fx=stretch[0], fy=stretch[1]) if stretch != (1, 1) else frame
                yield times[-1], cv2.cvtColor(shown, cv2.COLOR_BGR2RGB, dst=shown)
        finally:
            self._capture.release()
        if damage := self._damage(times):
            raise BrokenVideoError(f"{self.path}: {damage}. Copy it again.")

    def _decoded(self) -> Iterator[Pixels]:
        """The decoder fails alike at damage and at the end, so it is tried for as many frames as are still due."""
        count = failures = 0
        while failures <= min(max(self.frame_count - count, 0), _MOST_FAILED_READS):
            is_read, frame = self._capture.read()
            count, failures = count + is_read, 0 if is_read else failures + 1
            if is_read:
                yield frame

    def _stretch(self) -> tuple[float, float]:
        """Along x and y, which makes pixels square."""
        wide, high = (self._capture.get(name) for name in (cv2.CAP_PROP_SAR_NUM, cv2.CAP_PROP_SAR_DEN))
        aspect = wide / high if 0 < wide <= 4 * high <= 16 * wide else 1
        return (1, aspect) if self._capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 else (aspect, 1)

    def _damage(self, times: list[float]) -> str | None:
        count, promised = len(times), self.frame_count
        if count and count >= promised - 2:
            return None
        gaps = np.diff(times, prepend=0)
        if count > 1 and gaps.max() > _HOLE_FRAMES * np.median(gaps[1:]):
            end = times[gaps.argmax()]
            return f"no frame can be read from {end - gaps.max():.1f} to {end:.1f} s"
        # An MP4 still counts the frames that a trim hides. Other containers estimate, from a rate that may vary.
        is_whole = _mp4_is_whole(self.path)
        if count and (max(count, times[-1] * self.fps) >= 0.9 * promised - 2 if is_whole is None else is_whole):
            return None
        return f"ends after {count} of {promised:.0f} frames"


def _mp4_is_whole(path: Path) -> bool | None:
    """Whether its media data is all there, and not cut off or left as zeros. None for another container."""
    with path.open("rb") as file:
        if file.read(8)[4:] != b"ftyp":
            return None
        start, size = 0, path.stat().st_size
        while start + 8 <= size:
            file.seek(start)
            length, kind, long_length = struct.unpack(">I4sQ", file.read(16).ljust(16))
            start += max(8, {0: size - start, 1: long_length}.get(length, length))
            file.seek(max(0, min(start, size) - 512))
            if kind == b"mdat" and (start > size or not any(file.read(512))):
                return False
    return True


@contextmanager
def writing_video(path: Path, fps: float) -> Iterator[Callable[[Pixels], None]]:
    """Yield a function that appends a frame to an MP4 file, which takes its size from the first."""
    writer, written = cv2.VideoWriter(), 0

    def append(frame: Pixels) -> None:
        nonlocal written
        written += 1
        size, codec = (frame.shape[1], frame.shape[0]), cv2.VideoWriter.fourcc(*"mp4v")
        if not (writer.isOpened() or writer.open(str(partial.absolute()), cv2.CAP_FFMPEG, codec, fps, size)):
            raise CrabsightError(f"{path}: cannot be written. Choose another output folder.")
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

    with replacing(path) as partial:
        try:
            yield append
        finally:
            writer.release()
        # OpenCV reports no failed write, but a file that met a full disk lacks its index.
        check = cv2.VideoCapture(str(partial.absolute()), cv2.CAP_FFMPEG)
        stored = check.get(cv2.CAP_PROP_FRAME_COUNT)
        check.release()
        if stored < written:
            raise OSError(errno.EIO, "could not be written whole", str(path))


def frames_at(path: Path, numbers: Collection[int]) -> Iterator[tuple[int, Pixels]]:
    frames = islice(Video(path), max(numbers, default=-1) + 1)
    return ((index, frame) for index, frame in enumerate(frames) if index in numbers)

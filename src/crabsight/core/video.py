"""Video files in and out."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import cv2

from crabsight.core.arrays import Pixels
from crabsight.core.errors import CrabsightError
from crabsight.core.files import replacing

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".mts", ".flv"})

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet: a bad file gets one message of ours instead


class BrokenVideoError(CrabsightError):
    """A video that ends long before it should."""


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
        promised, count, seconds = self.frame_count, 0, -1 / self.fps
        try:
            while (frame := self._capture.read())[0]:
                stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                count, seconds = count + 1, stamp if stamp > seconds else seconds + 1 / self.fps  # some have no stamp
                yield seconds, cv2.cvtColor(frame[1], cv2.COLOR_BGR2RGB, dst=frame[1])
        finally:
            self._capture.release()
        # Some containers only estimate their length, from a frame rate that may vary.
        if not count or max(count, seconds * self.fps) < 0.9 * promised - 2:
            raise BrokenVideoError(f"{self.path}: ends after {count} of {promised:.0f} frames. Copy it again.")


@contextmanager
def writing_video(path: Path, fps: float) -> Iterator[Callable[[Pixels], None]]:
    """Yield a function that appends a frame to an MP4 file, which takes its size from the first."""
    writer = cv2.VideoWriter()

    def append(frame: Pixels) -> None:
        size, codec = (frame.shape[1], frame.shape[0]), cv2.VideoWriter.fourcc(*"mp4v")
        if not (writer.isOpened() or writer.open(str(partial.absolute()), cv2.CAP_FFMPEG, codec, fps, size)):
            raise CrabsightError(f"{path}: cannot be written. Choose another output folder.")
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

    with replacing(path) as partial:
        try:
            yield append
        finally:
            writer.release()


def frames_at(path: Path, numbers: Collection[int]) -> Iterator[tuple[int, Pixels]]:
    frames = islice(Video(path), max(numbers, default=-1) + 1)
    return ((index, frame) for index, frame in enumerate(frames) if index in numbers)

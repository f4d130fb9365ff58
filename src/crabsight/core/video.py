"""Video files in and out."""

import errno
import os
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from crabsight.core.arrays import Pixels
from crabsight.core.errors import CrabsightError
from crabsight.core.files import replacing
from crabsight.core.i18n import tr

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".flv", ".3gp", ".ogv", ".gif"}
    | {".ts", ".mts", ".m2ts", ".asf", ".vob", ".mxf"}
    | {".dav", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"}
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
            raise CrabsightError(tr("{path}: not a readable video. Copy it again, or convert it to MP4.", path=path))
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
                yield times[-1], cv2.cvtColor(shown, cv2.COLOR_BGR2RGB)
        finally:
            self._capture.release()
        if damage := self._damage(times):
            raise BrokenVideoError(tr("{path}: {damage}. Copy it again.", path=self.path, damage=damage))

    def _decoded(self) -> Iterator[Pixels]:
        """BGR frames, each of which overwrites the last: fresh memory costs as much as decoding into it.

        The decoder fails alike at damage and at the end, so it is tried for as many frames as are still due.
        """
        count, failures, frame = 0, 0, None
        while failures <= min(max(self.frame_count - count, 0), _MOST_FAILED_READS):
            is_read, frame = self._capture.read(frame)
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
            return tr("no frame can be read from {start:.1f} to {end:.1f} s", start=end - gaps.max(), end=end)
        # An MP4 still counts the frames that a trim hides. Other containers estimate, from a rate that may vary.
        shown, seconds = _edited_seconds(self.path), times[-1] + 1 / self.fps if times else 0
        if count and (seconds >= shown - 0.5 if shown else max(count, seconds * self.fps) >= 0.9 * promised - 2):
            return None
        return tr("ends after {count} of {promised:.0f} frames", count=count, promised=promised)


def _edited_seconds(path: Path) -> float | None:
    """How long the edit list of an MP4 or MOV file shows its video for (ISO 14496-12), if it has one."""
    with path.open("rb") as file, suppress(struct.error, ValueError, ZeroDivisionError, OSError):
        while (header := struct.unpack(">I4s", file.read(8)))[1] != b"moov":
            rest = struct.unpack(">Q", file.read(8))[0] - 16 if header[0] == 1 else header[0] - 8
            if rest < 0 or not header[1].isalnum():
                return None
            file.seek(rest, os.SEEK_CUR)
        movie = file.read(min(header[0], 2**26))
        heading, video = movie.index(b"mvhd"), movie.index(b"vide")
        (ticks_a_second,) = struct.unpack_from(">I", movie, heading + (24 if movie[heading + 4] else 16))
        edits = movie.index(b"elst", movie.rindex(b"trak", 0, video), video)
        (count,), entry = (
            struct.unpack_from(">I", movie, edits + 8),
            struct.Struct(">QqI" if movie[edits + 4] else ">IiI"),
        )
        entries = entry.iter_unpack(movie[edits + 12 :][: count * entry.size])
        return sum(ticks for ticks, start, _ in entries if start >= 0) / ticks_a_second
    return None


@contextmanager
def writing_video(path: Path, fps: float) -> Iterator[Callable[[Pixels], None]]:
    """Yield a function that appends a frame to an MP4 file, which takes its size from the first.

    If the video that it copies turns out to be broken, the frames before the damage are kept.
    """
    writer, written, damage = cv2.VideoWriter(), 0, None

    def append(frame: Pixels) -> None:
        nonlocal written
        written += 1
        size, codec = (frame.shape[1], frame.shape[0]), cv2.VideoWriter.fourcc(*"mp4v")
        if not (writer.isOpened() or writer.open(str(partial.absolute()), cv2.CAP_FFMPEG, codec, fps, size)):
            raise CrabsightError(tr("{path}: cannot be written. Choose another output folder.", path=path))
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

    with replacing(path) as partial:
        try:
            yield append
        except BrokenVideoError as error:
            if not written:
                raise
            damage = error
        finally:
            writer.release()
        # OpenCV reports no failed write, but a file that met a full disk lacks its index.
        check = cv2.VideoCapture(str(partial.absolute()), cv2.CAP_FFMPEG)
        stored = check.get(cv2.CAP_PROP_FRAME_COUNT)
        check.release()
        if stored < written:
            raise OSError(errno.EIO, tr("could not be written whole"), str(path))
    if damage:
        raise damage


def frames_folder(video: Path) -> Path:
    """Where `label` puts a video's frames."""
    return video.with_name(f"{video.stem}_frames")


def frame_name(video: Path, index: int) -> str:
    return f"{video.stem}_frame_{index:06d}.jpg"


def frames_at(path: Path, numbers: Collection[int]) -> Iterator[tuple[int, Pixels]]:
    frames = islice(Video(path), max(numbers, default=-1) + 1)
    return ((index, frame) for index, frame in enumerate(frames) if index in numbers)

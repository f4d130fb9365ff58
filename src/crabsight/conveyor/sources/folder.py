"""Photos: a folder that a camera saves them in, or just one."""

import time
import zlib
from contextlib import suppress
from itertools import count
from pathlib import Path

from crabsight.conveyor.sources.interface import (
    TICK,
    Fault,
    Frame,
    Frames,
    FrameSource,
    Ready,
    SourceOptions,
    unless_black,
)
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import files_under
from crabsight.core.i18n import tr
from crabsight.core.photos import PHOTO_SUFFIXES, read_photo

_FOLDER_POLL, _COPYING = 0.02, 5  # seconds; a photo that is still unreadable after the latter is broken
_CLOCK_SKEW = 60  # seconds by which a file server may be behind
_REMEMBERED = 200_000  # photos that have left the folder
_Stamp = tuple[int, int, int]  # when a file was written, its size and its inode


class WatchedFolder(FrameSource):
    """Photos that are written from now on, oldest first. Those already there show crabs that are long gone."""

    is_path = True

    def __init__(self, name: str, options: SourceOptions) -> None:
        super().__init__(name, options)
        self._path, self._numbers = Path(name), count()
        self._done, self._started = self._listing(), time.time()
        self._checksums: dict[Path, int | None] = {}
        self._vanished: dict[_Stamp, int | None] = {}  # with their checksums
        self._waiting: dict[Path, float] = {}  # with when each was first seen
        if self._done:
            log.info(f"Watching {name} for new photos. The {len(self._done)} that are there already are left alone.")

    @staticmethod
    def accepts(name: str) -> bool:
        return Path(name).is_dir()

    def frames(self) -> Frames:
        condition: Fault | Ready = Ready()  # a black photo's fault lasts until a good one comes
        while True:
            if not self._path.is_dir():
                while not self._path.is_dir():
                    yield Fault(tr("the folder {path} is gone", path=self._path))
                    time.sleep(TICK)
                self._done = self._listing()  # whatever came meanwhile is stale
            before, present = time.perf_counter(), self._listing()
            pause = max(_FOLDER_POLL, time.perf_counter() - before)  # a huge folder must not take a whole core
            # A photo that was moved or renamed, or that a network share hid for a moment, keeps its stamp.
            for path in self._done.keys() - present.keys():
                self._vanished[self._done.pop(path)] = self._checksums.pop(path, None)
            while len(self._vanished) > _REMEMBERED:
                del self._vanished[next(iter(self._vanished))]
            if not self._done and not self._vanished and len(present) > 1:  # a share that was not mounted at the start
                self._done = {path: stamp for path, stamp in present.items() if _is_older(path, self._started)}
            for path, stamp in present.items():
                if stamp in self._vanished:
                    self._done[path], self._checksums[path] = stamp, self._vanished.pop(stamp)
            fresh = sorted((path for path in present if present[path] != self._done.get(path)), key=present.__getitem__)
            self._waiting = {path: self._waiting.get(path, before) for path in fresh}
            for path in fresh:
                if item := (frame := self._take(path, present[path])) and unless_black(frame):
                    condition = item if isinstance(item, Fault) else Ready()
                yield item
            yield condition
            time.sleep(pause)

    def _take(self, path: Path, stamp: _Stamp) -> Frame | None:
        try:
            pixels = read_photo(path).pixels
        except CrabsightError as error:
            if time.perf_counter() - self._waiting[path] > _COPYING:
                log.error(error)
                self._done[path] = stamp
            return None
        self._done[path], seen = stamp, self._waiting.pop(path)
        # A camera may write every photo under one name, but a copy that only gets its date set is no new photo.
        earlier, self._checksums[path] = self._checksums.get(path), zlib.crc32(pixels.data)
        return None if earlier == self._checksums[path] else Frame(next(self._numbers), seen, seen, pixels, alone=True)

    def _listing(self) -> dict[Path, _Stamp]:
        stamps = {}
        for path in files_under(self._path):
            with suppress(OSError):
                if path.suffix.lower() in PHOTO_SUFFIXES:
                    stamps[path] = (status := path.stat()).st_mtime_ns, status.st_size, status.st_ino
        return stamps


def _is_older(path: Path, seconds: float) -> bool:
    """Whether it has lain there since well before then. A copy keeps its date of writing, but not that of its inode."""
    with suppress(OSError):
        return max((status := path.stat()).st_mtime, status.st_ctime) < seconds - _CLOCK_SKEW
    return False


class PhotoFile(FrameSource):
    is_live, is_path = False, True

    @staticmethod
    def accepts(name: str) -> bool:
        return Path(name).suffix.lower() in PHOTO_SUFFIXES

    def frames(self) -> Frames:
        yield Frame(0, 0, time.perf_counter(), read_photo(Path(self._name)).pixels, alone=True)

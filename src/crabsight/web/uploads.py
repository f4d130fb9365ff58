"""A job's files: announced first, sent in pieces, and safe to send again."""

import filecmp
import json
import re
import shutil
from collections.abc import AsyncIterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path, PureWindowsPath

from starlette.concurrency import run_in_threadpool

from crabsight.core.files import files_under, move, write_file
from crabsight.core.i18n import tr
from crabsight.core.video import VIDEO_SUFFIXES
from crabsight.runtime.sources import MEDIA_SUFFIXES
from crabsight.web.guard import PHOTO_MEGABYTES, VIDEO_MEGABYTES
from crabsight.web.jobs import Job
from crabsight.web.refusals import RefusalError

MOST_FILES = 50_000
_SPARE_BYTES = 500 * 10**6
_RESERVED = re.compile(r"^\.|[\x00-\x1f:\\]|[ .]$|^(?i:con|prn|aux|nul|com\d|lpt\d|conin\$|conout\$) *(\.|$)")


def within(folder: Path, name: str) -> Path:
    """The file that a client calls `name`, which may have folders in it."""
    parts = PureWindowsPath(name).parts
    if not 0 < len(parts) <= 16 or any(_RESERVED.search(part) or len(part.encode()) > 230 for part in parts):
        raise _bad_name(name)
    return folder.joinpath(*parts)


def media_megabytes(name: str) -> int:
    if (suffix := Path(name).suffix.lower()) not in MEDIA_SUFFIXES:
        raise RefusalError(415, tr("{name} is not a photo or a video, and is left out.", name=name))
    return VIDEO_MEGABYTES if suffix in VIDEO_SUFFIXES else PHOTO_MEGABYTES


@dataclass(frozen=True)
class Uploads:
    """A `key` is a client's own name for one upload, because a phone calls every photo that it takes image.jpg."""

    job: Job

    def names(self) -> list[str]:
        return [path.relative_to(self.job.uploads).as_posix() for path in files_under(self.job.uploads)]

    def missing(self) -> dict[str, str]:
        """By key, the names of the files that were announced and have not arrived."""
        found = {}
        for path in self._waiting.glob("[!.]*.name"):
            with suppress(FileNotFoundError):  # it has just arrived
                found.update(json.loads(path.read_bytes()))
        return found

    def announce(self, names_by_key: Mapping[str, str]) -> None:
        if len(names_by_key) + len(self.names()) > MOST_FILES:
            raise RefusalError(413, tr("A batch holds at most {count} files. Split it.", count=MOST_FILES))
        for key, name in names_by_key.items():
            write_file(self._piece(key).with_suffix(".name"), json.dumps({key: name}))

    def give_up(self, key: str | None = None) -> None:
        """Wait no longer for one file, or for any."""
        if key is None:
            shutil.rmtree(self._waiting, ignore_errors=True)
        else:
            for suffix in (".part", ".name"):
                self._piece(key).with_suffix(suffix).unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        within(self.job.uploads, name).unlink(missing_ok=True)

    async def receive(
        self, name: str, key: str, chunks: AsyncIterable[bytes], start: int, size: int | None, megabytes: int
    ) -> int:
        """Store the bytes from `start` of a file of `size`, or of one that they end, and return how many are here."""
        path, piece = within(self.job.uploads, name), self._piece(key)
        if start > (stored := piece.stat().st_size if piece.exists() else 0):
            return stored
        room = shutil.disk_usage(self.job.folder).free - _SPARE_BYTES
        piece.parent.mkdir(exist_ok=True)
        with piece.open("ab") as file:
            stored = file.truncate(start)
            async for chunk in chunks:
                if max(stored := stored + file.write(chunk), size or 0) > megabytes * 10**6:
                    raise RefusalError.too_large(name, megabytes)
                if stored - start > room:
                    raise RefusalError(507, tr("The disk is nearly full. Delete old surveys."))
        if stored >= (size or 0):
            try:
                await run_in_threadpool(_place, piece, path)
            except OSError:
                raise _bad_name(name) from None
            self.give_up(key)
        return stored

    @property
    def _waiting(self) -> Path:
        return self.job.folder / "waiting"

    def _piece(self, key: str) -> Path:
        return self._waiting / f"{sha256(key.encode(errors='replace')).hexdigest()[:24]}.part"


def _place(piece: Path, wanted: Path) -> None:
    """Under a numbered name if another file has that one. A file that is there already is not kept twice."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        path = wanted if number == 1 else wanted.with_stem(f"{wanted.stem} ({number})")
        if not path.exists():
            move(piece, path)
            return
        if filecmp.cmp(piece, path, shallow=False):
            return


def _bad_name(name: str) -> RefusalError:
    return RefusalError(400, tr("{name} cannot be a file's name. Rename it.", name=name))

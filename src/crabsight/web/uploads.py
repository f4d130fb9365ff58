"""A job's files: announced first, sent in pieces, and safe to send again."""

import filecmp
import json
import re
import shutil
from collections.abc import AsyncIterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from glob import escape
from hashlib import sha256
from itertools import count
from pathlib import Path, PureWindowsPath
from secrets import token_hex

from starlette.concurrency import run_in_threadpool

from crabsight.core.files import files_under, move, write_file
from crabsight.core.i18n import tr
from crabsight.core.video import VIDEO_SUFFIXES
from crabsight.runtime.sources import MEDIA_SUFFIXES
from crabsight.web.guard import PHOTO_MEGABYTES, VIDEO_MEGABYTES
from crabsight.web.jobs import Job
from crabsight.web.refusals import RefusalError

MOST_FILES, WAITING = 50_000, "waiting"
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
    distinct_stems: bool = False  # a.jpg and a.png would share a label file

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
            write_file(self._waiting_file(key, ".name"), json.dumps({key: name}))

    def give_up(self, key: str | None = None) -> None:
        """Wait no longer for one file, or for any."""
        if key is None:
            shutil.rmtree(self._waiting, ignore_errors=True)
        else:
            self._waiting_file(key, ".name").unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        within(self.job.uploads, name).unlink(missing_ok=True)

    async def receive(
        self, name: str, key: str, chunks: AsyncIterable[bytes], start: int, size: int | None, megabytes: int
    ) -> int:
        """Store the bytes from `start` of a file of `size`, or of one that they end, and return how many are here.

        Nothing is ever cut off a piece, so a request that is sent twice only writes the same bytes again.
        """
        path, piece = within(self.job.uploads, name), self._waiting_file(f"{key} {size or token_hex()}", ".part")
        if start > (stored := piece.stat().st_size if piece.exists() else 0):
            return stored
        room = shutil.disk_usage(self.job.folder).free - _SPARE_BYTES
        piece.parent.mkdir(exist_ok=True)
        piece.touch()
        try:
            with piece.open("r+b") as file:
                stored = file.seek(start)
                async for chunk in chunks:
                    if max(stored := stored + file.write(chunk), size or 0) > megabytes * 10**6:
                        raise RefusalError.too_large(name, megabytes)
                    if stored - start > room:
                        raise RefusalError(507, tr("The disk is nearly full. Delete old surveys."))
            if stored >= (size or 0):
                await run_in_threadpool(_place, piece, path, name, self.distinct_stems)
                self.give_up(key)
        finally:
            if not size or stored >= size:
                piece.unlink(missing_ok=True)
        return stored

    @property
    def _waiting(self) -> Path:
        return self.job.folder / WAITING

    def _waiting_file(self, key: str, suffix: str) -> Path:
        return self._waiting / f"{sha256(key.encode(errors='replace')).hexdigest()[:24]}{suffix}"


def _place(piece: Path, wanted: Path, name: str, distinct_stems: bool) -> None:
    """Under a numbered name if another file has that one. A file that is there already is not kept twice."""
    try:
        wanted.parent.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            path = wanted if number == 1 else wanted.with_stem(f"{wanted.stem} ({number})")
            if path.exists():
                if filecmp.cmp(piece, path, shallow=False):
                    return
            elif not (distinct_stems and any(path.parent.glob(f"{escape(path.stem)}.*"))):
                move(piece, path)
                return
    except OSError:
        raise _bad_name(name) from None


def _bad_name(name: str) -> RefusalError:
    return RefusalError(400, tr("{name} cannot be a file's name. Rename it.", name=name))

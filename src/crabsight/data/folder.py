"""A folder or zip file that a user points at, and the text files in it."""

import shutil
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath

import charset_normalizer

from crabsight.core.errors import CrabsightError, first_line
from crabsight.core.files import files_under
from crabsight.core.i18n import tr
from crabsight.core.scope import scratch_folder
from crabsight.data.formats.raw import MalformedError

MAX_LABEL_BYTES = 2**30
MAX_ZIP_BYTES, MAX_ZIP_FILES = 50 * 2**30, 500_000
_UTF8_NAME_FLAG = 0x800


@dataclass(frozen=True)
class DatasetFolder:
    root: Path  # where the files are, which for a zip is a temporary folder
    given: Path  # what the user called it
    only: Path | None = None  # the one label file to read, when the user named a file

    @classmethod
    def open(cls, given: Path) -> DatasetFolder:
        if given.is_dir():
            return cls(given, given)
        if not given.exists():
            raise CrabsightError(tr("{given}: no such folder or file. Check the path.", given=given))
        if given.suffix.lower() == ".zip":
            return cls(_unpack(given), given)
        return cls(given.parent, given.parent, only=given)

    @cached_property
    def files(self) -> list[Path]:
        return list(files_under(self.root))

    def shown(self, text: object) -> str:
        """A path or message, with the user's name for this folder in place of a temporary one."""
        return str(text).replace(str(self.root), str(self.given))


def decode_text(data: bytes, encoding: str | None = None) -> str:
    """Text as Chinese and Western Windows save it, or in the one `encoding` given."""
    candidates = [encoding] if encoding else ["utf_8", "gb18030", "utf_16"]  # UTF-16 counts only with its mark
    matches = charset_normalizer.from_bytes(data, cp_isolation=candidates, threshold=100)
    match = next((own for own in matches if "utf_8" in own.could_be_from_charset), matches.best())
    if match is None:
        raise MalformedError(
            tr("it is not {encoding} text (--encoding names another)", encoding=encoding or tr("UTF-8 or GBK"))
        )
    return str(match)


def read_text(path: Path, encoding: str | None = None) -> str:
    try:
        if path.stat().st_size > MAX_LABEL_BYTES:
            raise MalformedError(tr("it is over 1 GiB"))
        return decode_text(path.read_bytes(), encoding)
    except OSError as error:
        raise MalformedError(tr("it cannot be opened ({reason})", reason=error.strerror)) from None


def _unpack(archive: Path) -> Path:
    target = scratch_folder()
    try:
        with zipfile.ZipFile(archive) as opened:
            members = opened.infolist()
            room = min(MAX_ZIP_BYTES, shutil.disk_usage(target).free)
            if len(members) > MAX_ZIP_FILES or sum(member.file_size for member in members) > room:
                raise CrabsightError(
                    tr("{archive}: too large to unpack here. Unpack it yourself and give the folder.", archive=archive)
                )
            for member in members:
                if not member.flag_bits & _UTF8_NAME_FLAG and not member.filename.isascii():
                    member.filename = decode_text(member.orig_filename.encode("cp437"))  # Windows zips in its code page
                name = PureWindowsPath(member.filename)
                if name.anchor or ".." in name.parts:
                    raise CrabsightError(
                        tr(
                            "{archive}: {filename!r} points outside the zip. Make the zip again.",
                            archive=archive,
                            filename=member.filename,
                        )
                    )
                member.filename = member.filename.replace("\\", "/")
                opened.extract(member, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MalformedError) as error:
        raise CrabsightError(
            tr(
                "{archive}: cannot be unpacked ({reason}). Give the folder instead.",
                archive=archive,
                reason=first_line(error),
            )
        ) from None
    return target

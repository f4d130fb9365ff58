"""Finding and writing files."""

import os
import re
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from crabsight.core.errors import CrabsightError
from crabsight.core.i18n import tr
from crabsight.core.locks import locked_file, locked_folder

type PathLike = str | os.PathLike[str]

_RETRY_SECONDS = [0.01 * 2**doubling for doubling in range(9)]  # five in all
_SYSTEM_NAMES = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "Thumbs.db", "desktop.ini"}


def as_paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(path) for path in given]


def files_under(folder: Path, skip: Path | None = None) -> Iterator[Path]:
    """Files below `folder` in a stable order, without hidden ones, system ones and the sub-folder `skip`."""
    visited = {skip.resolve()} - {folder.resolve()} if skip else set()  # links are followed, but only once
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(filter(_is_users, folders))
        yield from (Path(parent, name) for name in sorted(filter(_is_users, names)))


def _is_users(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_NAMES


def move(source: Path, target: Path) -> None:
    """Windows refuses while a virus scanner, an indexer or a reader has either open, which seldom lasts."""
    for delay in _RETRY_SECONDS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(delay)
    source.replace(target)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` on success, so that a kill never leaves half a file."""
    if path.is_dir():
        raise CrabsightError(tr("{path}: a folder, where the name of a file is needed.", path=path))
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        move(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(files_under(folder))):
        raise CrabsightError(
            tr("{folder}: already holds something, which is never overwritten. Choose a new --out.", folder=folder)
        )


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder whose contents become those of the new or empty `folder` on success."""
    exists = folder.exists()  # then it may be a drive or the working folder, which cannot be replaced
    partial = folder / ".partial" if exists else folder.with_name(f".partial-{folder.name}")
    with locked_folder(folder) if exists else locked_file(folder):
        require_empty(folder)
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            yield partial
            if exists:
                for made in sorted(partial.iterdir()):
                    move(made, folder / made.name)
            else:
                move(partial, folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


class UniqueNames:
    """Hands out relative paths whose stems differ even on Windows, since a.jpg and A.png would share a label file."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def like(self, wanted: Path) -> Path:
        name, copy = wanted, 1
        while (key := str(name.with_suffix("")).casefold()) in self._taken:
            copy += 1
            name = wanted.with_stem(f"{wanted.stem}-{copy}")
        self._taken.add(key)
        return name


def natural_order(name: object) -> list[str | int]:
    """A sorting key that puts 2.jpg before 10.jpg."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", str(name)))]


@contextmanager
def results_to(path: Path | None, *, append: bool = False) -> Iterator[TextIO]:
    """Standard output, a file that appears only when it is whole, or one to `append` to as results come."""
    if path is None:
        yield sys.stdout
    elif path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
        with path.open("w", encoding="utf-8") as file:
            yield file
    elif path.exists() and _is_users_data(path):
        raise CrabsightError(
            tr(
                "{path}: a photo, model, calibration or label file, which is never overwritten. Choose another name.",
                path=path,
            )
        )
    elif append:
        with locked_file(path), path.open("a", encoding="utf-8") as file:
            yield file
    else:
        with locked_file(path.absolute()), replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
            yield file


def _is_users_data(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(65536)
    return any(
        mark in start
        for mark in (b"\0", b'"shapes"', b'"file_name"', b'"categories"', b'"camera_matrix"', b"<annotation")
    )

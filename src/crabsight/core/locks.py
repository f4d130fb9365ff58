"""One command at a time on each output. The operating system frees the lock of one that is killed."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crabsight.core.errors import CrabsightError
from crabsight.core.i18n import tr

FOLDER_LOCK = ".crabsight.lock"


class BusyError(CrabsightError):
    """Another command holds the lock."""


@contextmanager
def locked_file(path: Path) -> Iterator[None]:
    """Of a file or folder that need not exist yet."""
    with _locked(path.with_name(f".{path.name}.lock"), path):
        yield


@contextmanager
def locked_folder(folder: Path | None) -> Iterator[None]:
    """Of a folder that is written into, if there is one."""
    if folder is None:
        yield
    elif folder.exists() and not folder.is_dir():
        raise CrabsightError(tr("{folder}: a file, where a folder is needed. Choose another --out.", folder=folder))
    else:
        with _locked(folder / FOLDER_LOCK, folder):
            yield


@contextmanager
def _locked(file: Path, output: Path) -> Iterator[None]:
    import filelock  # 70 ms, which a command that writes nothing is spared

    made = [folder for folder in file.parents if not folder.exists()]
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(file, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise BusyError(
            tr("{output}: another command is writing it. Wait for that, or choose another name.", output=output)
        ) from None
    try:
        yield
    finally:
        # Linux could remove the file from under the next holder, and Windows cannot while anyone holds it.
        if sys.platform == "win32":
            lock.release()
        with suppress(OSError):
            file.unlink()
        lock.release()
        with suppress(OSError):  # a command that wrote nothing leaves nothing
            for folder in made:
                folder.rmdir()

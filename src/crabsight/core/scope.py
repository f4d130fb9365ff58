"""What must not outlive its job: locks, and temporary folders such as that of an unpacked zip."""

import atexit
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from crabsight.core.locks import FOLDER_LOCK, BusyError, locked_folder

_PREFIX = "crabsight-scratch-"
_whole_process = ExitStack()
_job: ContextVar[ExitStack] = ContextVar("job", default=_whole_process)
atexit.register(_whole_process.close)


@contextmanager
def job_scope() -> Iterator[None]:
    """What is held within it ends with it. All else lasts as long as the process."""
    with ExitStack() as job:
        job.callback(_job.reset, _job.set(job))
        yield


def hold[Value](context: AbstractContextManager[Value]) -> Value:
    """Enter it, and leave it when the job ends."""
    return _job.get().enter_context(context)


def scratch_folder() -> Path:
    remove_abandoned()
    home = Path(hold(tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)))
    hold(locked_folder(home))
    (folder := home / "files").mkdir()
    return folder


def remove_abandoned() -> None:
    """The folders of processes that were killed. One under a second old may be about to be locked."""
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{FOLDER_LOCK}"):
        with suppress(BusyError, OSError):
            if lock.stat().st_mtime < time.time() - 1:
                with locked_folder(lock.parent):
                    shutil.rmtree(lock.parent / "files")
                lock.parent.rmdir()

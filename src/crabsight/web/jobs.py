"""Surveys and trainings as folders that outlive the server, run one at a time from a bounded queue."""

import json
import re
import secrets
import shutil
import threading
from collections.abc import AsyncIterable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path, PureWindowsPath
from typing import Any

from crabsight.core.errors import CrabsightError, first_line, log
from crabsight.core.files import replacing, write_file
from crabsight.web.wording import RefusalError

FORMAT_VERSION = 1
MOST_WAITING, MOST_FILES = 8, 50_000
_SPARE_BYTES = 500 * 10**6
_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")


class CancelledError(Exception):
    pass


@dataclass
class Running:
    """What a job that is queued or running shares with the server."""

    state: str = "queued"
    progress: dict[str, Any] = field(default_factory=dict)
    cancelled: threading.Event = field(default_factory=threading.Event)

    def report(self, **progress: Any) -> None:
        if self.cancelled.is_set():
            raise CancelledError
        self.progress = progress


@dataclass(frozen=True)
class Job:
    folder: Path

    @property
    def uploads(self) -> Path:
        return self.folder / "uploads"

    @property
    def result(self) -> Path:
        return self.folder / "result"

    def read(self) -> dict[str, Any]:
        try:
            stored = json.loads((self.folder / "job.json").read_bytes())
            is_newer = stored["format_version"] > FORMAT_VERSION
        except (OSError, ValueError, KeyError, TypeError):
            raise RefusalError("missing") from None
        if is_newer:
            raise RefusalError("newer")
        return stored


class Jobs:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._worker = folder, ThreadPoolExecutor(1)
        self._running: dict[Job, Running] = {}
        self._files: dict[Job, int] = {}
        self.lock = threading.RLock()  # for whatever reads a job's files and then rewrites them

    def create(self, **options: Any) -> Job:
        now = datetime.now(UTC)
        job = Job(self._folder / f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(4)}")
        stored = {"format_version": FORMAT_VERSION, "id": job.folder.name, "created": now.isoformat(), "state": "new"}
        write_file(job.folder / "job.json", json.dumps(stored | options))
        return job

    def find(self, name: str) -> Job:
        if not _ID.fullmatch(name):
            raise RefusalError("missing")
        with self.lock:  # Windows cannot replace a file that is being read
            (job := Job(self._folder / name)).read()
        return job

    def describe(self, job: Job) -> dict[str, Any]:
        with self.lock:
            stored = job.read()
            if running := self._running.get(job):
                return stored | {"state": running.state, "progress": running.progress}
        # Only this process knows of a job that runs, so one that was started and is unknown here was cut off.
        return stored | {"state": "interrupted"} if stored["state"] == "started" else stored

    def listed(self) -> list[dict[str, Any]]:
        """Newest first."""
        described = []
        for folder in self._folder.iterdir():
            try:
                described.append(self.describe(self.find(folder.name)))
            except RefusalError:
                continue
        return sorted(described, key=lambda job: job["created"], reverse=True)

    def update(self, job: Job, **changes: Any) -> None:
        with self.lock:
            write_file(job.folder / "job.json", json.dumps(job.read() | changes))

    def require(self, job: Job, *states: str) -> None:
        if self.describe(job)["state"] not in states:
            raise RefusalError("wrong state")

    async def receive(self, job: Job, name: str, chunks: AsyncIterable[bytes], megabytes: int) -> None:
        """Stream one upload to disk, under its own relative name, or a numbered one if that is taken."""
        self.require(job, "new")
        parts = PureWindowsPath(name).parts
        if not 0 < len(parts) <= 16 or any(
            PureWindowsPath(part).is_reserved()
            or re.search(r"^\.|[\x00-\x1f:\\]|[ .]$", part)
            or len(part.encode()) > 230
            for part in parts
        ):
            raise RefusalError("bad name", name=name)
        self._files[job] = number = self._files.get(job, 0) + 1
        if number > MOST_FILES:
            raise RefusalError("too many", most=MOST_FILES)
        path, size = job.uploads.joinpath(*parts), 0
        room = shutil.disk_usage(job.folder).free - _SPARE_BYTES
        try:
            with replacing(job.folder / f"upload-{number}") as partial, partial.open("wb") as file:
                async for chunk in chunks:
                    if (size := size + file.write(chunk)) > megabytes * 10**6:
                        raise RefusalError("too large", name=name, megabytes=megabytes)
                    if size > room:
                        raise RefusalError("disk full")
            path.parent.mkdir(parents=True, exist_ok=True)
            # A phone calls every photo that it takes image.jpg.
            (job.folder / f"upload-{number}").replace(
                path.with_stem(f"{path.stem} ({number})") if path.exists() else path
            )
        except OSError:
            (job.folder / f"upload-{number}").unlink(missing_ok=True)
            raise RefusalError("bad name", name=name) from None

    def start(self, job: Job, work: Callable[[Job, Running], dict[str, Any]]) -> None:
        """`work` returns what to add to the job's description."""
        with self.lock:
            self.require(job, "new", "interrupted", "cancelled", "failed")
            if len(self._running) > MOST_WAITING:
                raise RefusalError("busy", most=MOST_WAITING)
            self.update(job, state="started", reason=None)
            self._files.pop(job, None)
            self._running[job] = running = Running()
        self._worker.submit(self._run, job, running, work)

    def cancel(self, job: Job) -> None:
        with self.lock:
            self.require(job, "queued", "running")
            self._running[job].cancelled.set()
            if self._running[job].state == "queued":
                self._end(job, {"state": "cancelled"})

    def delete(self, job: Job) -> None:
        with self.lock:
            self.require(job, "new", "done", "interrupted", "cancelled", "failed")
            self._files.pop(job, None)
            shutil.rmtree(job.folder)

    def close(self) -> None:
        """Stop whatever runs, and leave it to be shown as interrupted."""
        with self.lock:
            for running in self._running.values():
                running.cancelled.set()
            self._running.clear()
        self._worker.shutdown()

    def _run(self, job: Job, running: Running, work: Callable[[Job, Running], dict[str, Any]]) -> None:
        try:
            with self.lock:
                running.report(fraction=0)
                running.state = "running"
            outcome = {"state": "done", **work(job, running)}
        except CancelledError:
            outcome = {"state": "cancelled"}
        except Exception as error:  # nothing else would tell the page
            log.warning(
                f"{job.folder}: {error}", exc_info=not isinstance(error, CrabsightError | OSError | RefusalError)
            )
            outcome = {
                "state": "failed",
                "reason": error.text("en") if isinstance(error, RefusalError) else first_line(error),
            }
        with self.lock:
            if self._running.get(job) is running:
                self._end(job, outcome)

    def _end(self, job: Job, outcome: dict[str, Any]) -> None:
        del self._running[job]
        self.update(job, **outcome)

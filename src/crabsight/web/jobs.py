"""Work that takes time, kept in folders that outlive the server, and run one at a time from a bounded queue."""

import json
import re
import secrets
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import write_file
from crabsight.core.i18n import tr
from crabsight.web.refusals import RefusalError, for_the_page, reason_for

FORMAT_VERSION = 1
MOST_WAITING = 8
ID_PATTERN = r"^\d{8}-\d{6}-[0-9a-f]{8}$"
_GOOD, _FAIR = 90, 70  # percent
_STOPPED = ("new", "interrupted", "cancelled", "failed")


class CancelledError(Exception):
    pass


class FailedError(Exception):
    """A job's failure, already in every language."""


@dataclass
class Running:
    """What a job that is queued or running shares with the server."""

    state: str = "queued"
    progress: dict[str, Any] = field(default_factory=dict)
    cancelled: threading.Event = field(default_factory=threading.Event)
    is_outdated: bool = False  # its inputs have changed since it began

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
        except OSError, ValueError, KeyError, TypeError:
            raise RefusalError.missing() from None
        if is_newer:
            raise RefusalError(409, tr("A newer crabsight made that. Upgrade crabsight."))
        return stored


type Work = Callable[[Job, Running], dict[str, Any]]  # returns what to add to the job's description


class Jobs:
    """Those of one kind. An `open_ended` job takes more files at any time, and then runs again."""

    def __init__(self, home: Path, kind: str, *, open_ended: bool = False) -> None:
        (folder := home / kind).mkdir(parents=True, exist_ok=True)
        self.home, self.kind, self.open_ended = home, kind, open_ended
        self._folder, self._worker = folder, ThreadPoolExecutor(1)
        self._running: dict[Job, Running] = {}
        self.lock = threading.RLock()  # for whatever reads a job's files and then rewrites them

    def create(self, options: dict[str, Any], fill: Callable[[Job], dict[str, Any]] = lambda _: {}) -> Job:
        """With an `id` of the caller's own, asking twice makes one. `fill` gives it files, and further options."""
        now = datetime.now(UTC)
        name = options.get("id") or f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"
        if not (description := (job := Job(self._folder / name)).folder / "job.json").exists():
            stored = {"format_version": FORMAT_VERSION, "id": name, "created": now.isoformat(), "state": "new"}
            write_file(description, json.dumps(options | fill(job) | stored))
        return job

    def find(self, name: str) -> Job:
        if not re.fullmatch(ID_PATTERN, name):
            raise RefusalError.missing()
        self.describe(job := Job(self._folder / name))
        return job

    def describe(self, job: Job) -> dict[str, Any]:
        with self.lock:  # Windows cannot replace a file that is being read
            stored = job.read()
            stored["grade"] = _grade(stored.get("figures"))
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
            raise RefusalError(409, tr("That cannot be done just now. Reload the page."))

    def require_open(self, job: Job) -> None:
        """For a change to its files or its options."""
        if not self.open_ended:
            self.require(job, *_STOPPED)

    def start(self, job: Job, work: Work) -> None:
        """Starting one that has begun does no harm."""
        with self.lock:
            if running := self._running.get(job):
                running.is_outdated = self.open_ended and running.state == "running"
            elif self.open_ended or job.read()["state"] != "done":
                if len(self._running) > MOST_WAITING:
                    busy = tr("{count} jobs are waiting already. Try again when one has finished.", count=MOST_WAITING)
                    raise RefusalError(429, busy)
                self.update(job, state="started", reason=None, reasons=None)
                self._running[job] = running = Running()
                self._worker.submit(self._run, job, running, work)

    def cancel(self, job: Job) -> None:
        with self.lock:
            if running := self._running.get(job):
                running.cancelled.set()
                if running.state == "queued":
                    self._end(job, {"state": "cancelled"})

    def delete(self, job: Job) -> None:
        with self.lock:
            self.require(job, "done", *_STOPPED)
            (job.folder / "job.json").unlink()  # first, so that half a job is never listed
        shutil.rmtree(job.folder, ignore_errors=True)

    def close(self) -> None:
        """Stop whatever runs, and leave it to be shown as interrupted."""
        with self.lock:
            for running in self._running.values():
                running.cancelled.set()
            self._running.clear()
        self._worker.shutdown()

    def _run(self, job: Job, running: Running, work: Work) -> None:
        while True:
            outcome = self._outcome(job, running, work)
            with self.lock:
                if self._running.get(job) is not running:
                    return None
                if not running.is_outdated or running.cancelled.is_set():
                    return self._end(job, outcome)

    def _outcome(self, job: Job, running: Running, work: Work) -> dict[str, Any]:
        try:
            with self.lock:
                running.report(fraction=0)
                running.state, running.is_outdated = "running", False
            return {"state": "done", **work(job, running)}
        except CancelledError:
            return {"state": "cancelled"}
        except FailedError as error:
            reasons = error.args[0]
        except Exception as error:  # nothing else would tell the page
            is_ours = not isinstance(error, CrabsightError | OSError | RefusalError)
            log.warning(f"{job.folder}: {error}", exc_info=is_ours)
            reasons = for_the_page(reason_for(error), self.home)
        return {"state": "failed", "reason": reasons["en"], "reasons": reasons}

    def _end(self, job: Job, outcome: dict[str, Any]) -> None:
        del self._running[job]
        self.update(job, **outcome)


def _grade(figures: dict[str, Any] | None) -> str | None:
    """A plain verdict on a trained model's precision and recall, or on a taught one's accuracy."""
    if not figures:
        return None
    percent = min(figures[name] for name in ("precision", "recall", "accuracy_percent") if name in figures)
    return "good" if percent >= _GOOD else "fair" if percent >= _FAIR else "poor"

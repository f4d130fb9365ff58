"""Writing a line's trace: every result before it is handed out, its picture soon after, and every fault."""

import json
import queue
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from crabsight.conveyor.decision import Decision
from crabsight.conveyor.trace_file import open_trace
from crabsight.core.i18n import in_every_language, tr
from crabsight.core.photos import Photo, encode_jpeg

_PICTURE_SIDE, _PICTURE_QUALITY = 1280, 80
_MOST_WAITING = 32  # pictures; beyond them a camera's line drops the picture, and a recording's waits
_HEAD_START = 0.02  # seconds in which a result reaches the PLC, before its picture takes a core
_TIDY_SECONDS = 2
_RESULTS_A_CUT = 200
_BYTES_USED = (
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)


class Trace:
    """No failure of the disk is raised. `problem` says why the trace is not being written, while that lasts."""

    def __init__(self, path: Path, megabytes: float, run: Mapping[str, str], *, is_live: bool) -> None:
        """`run` fills a row of the table `runs`."""
        self.path, self._quota, self._is_live, self._about = (
            path,
            1e6 * megabytes,
            is_live,
            {**run, "started": time.time()},
        )
        self.problem: str | None = None
        self._connection: sqlite3.Connection | None = None
        self._lock, self._run, self._picture_bytes = threading.Lock(), 0, 0
        self._pictures: queue.Queue[tuple[int, Decision] | None] = queue.Queue(_MOST_WAITING)
        self._open()
        self._writer = threading.Thread(target=self._write_pictures, daemon=True)
        self._writer.start()

    def close(self) -> None:
        self._pictures.put(None)
        self._writer.join()
        if self._connection:
            self._connection.close()

    @property
    def last_id(self) -> int:
        return max(self._read("SELECT max(id) FROM results") or 0, self.recall("id") or 0)

    def recall(self, name: str) -> Any:
        return self._read("SELECT value FROM memory WHERE name = ?", name)

    def remember(self, name: str, value: int | str | bytes) -> None:
        self._write("REPLACE INTO memory VALUES (?, ?)", (name, value))

    def add_results(self, decisions: Sequence[Decision], delivery: str | None) -> None:
        """Those of one frame share a picture, which has the id of the first."""
        pictures: dict[int, tuple[int, Decision]] = {}
        rows = []
        for decision in decisions:
            result = decision.result
            picture, _ = pictures.setdefault(id(decision.frame), (result["id"], decision))
            known = result["id"], self._run, datetime.fromisoformat(result["time"]).timestamp(), result["status"]
            rows.append(
                (
                    *known,
                    result["score"],
                    delivery,
                    picture,
                    json.dumps(decision.box.round(1).tolist()),
                    json.dumps(result),
                )
            )
        self._write("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *rows)
        for waiting in pictures.values():
            with suppress(queue.Full):
                self._pictures.put(waiting, block=not self._is_live)

    def set_delivery(self, result_id: int, delivery: str) -> None:
        """Where two protocols are served, a delivery by either stands."""
        update = "UPDATE results SET delivery = ? WHERE id = ? AND run = ? AND delivery NOT LIKE 'delivered%'"
        self._write(update, (delivery, result_id, self._run))

    def add_event(self, text: str, *, is_fault: bool) -> None:
        row = self._run, time.time(), is_fault, text, json.dumps(in_every_language(text))
        self._write("INSERT INTO events VALUES (?, ?, ?, ?, ?)", row)

    def _open(self) -> None:
        with self._guarded():
            connection = open_trace(self.path, create=True)
            insert = f"INSERT INTO runs ({', '.join(self._about)}) VALUES ({', '.join('?' * len(self._about))})"
            self._run = connection.execute(insert, [*self._about.values()]).lastrowid or 0
            (self._picture_bytes,) = connection.execute("SELECT total(length(jpeg)) FROM pictures").fetchone()
            self._connection = connection

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self.problem = tr(
                "{path} cannot be written ({reason})", path=self.path, reason=getattr(error, "strerror", None) or error
            )

    def _read(self, statement: str, *values: object) -> Any:
        with self._lock, self._guarded():
            row = self._connection and self._connection.execute(statement, values).fetchone()
            return row[0] if row else None
        return None

    def _write(self, statement: str, *rows: Sequence[object]) -> bool:
        with self._lock, self._guarded():
            if self._connection:
                self._connection.executemany(statement, rows)
                return True
        return False

    def _write_pictures(self) -> None:
        tidied, written = time.perf_counter(), 0
        while True:
            with suppress(queue.Empty):
                if not (waiting := self._pictures.get(timeout=_TIDY_SECONDS)):
                    return
                time.sleep(_HEAD_START * self._pictures.empty())
                written += self._add_picture(*waiting)
            if time.perf_counter() - tidied >= _TIDY_SECONDS or written > self._quota / 20:
                self._tidy()
                tidied, written = time.perf_counter(), 0

    def _add_picture(self, picture: int, decision: Decision) -> int:
        """Its bytes."""
        jpeg = encode_jpeg(Photo.of(decision.frame.pixels).shrunk(_PICTURE_SIDE).pixels, _PICTURE_QUALITY)
        detections = json.dumps(decision.found.as_records())
        self._make_room(len(jpeg))
        self._picture_bytes += len(jpeg) * self._write(
            "REPLACE INTO pictures VALUES (?, ?, ?)", (picture, detections, jpeg)
        )
        return len(jpeg)

    def _make_room(self, needed: int) -> None:
        """The oldest pictures go first, down to half of the quota, so that results outlive them by far."""
        while (self._read(_BYTES_USED) or 0) + needed > self._quota:
            last = self._read(f"SELECT time FROM results ORDER BY time LIMIT 1 OFFSET {_RESULTS_A_CUT}")
            if self._picture_bytes > self._quota / 2 or last is None:
                if not self._drop_oldest_picture():
                    return
            elif not all(
                self._write(f"DELETE FROM {table} WHERE time <= ?", [last]) for table in ("events", "results")
            ):
                return

    def _drop_oldest_picture(self) -> bool:
        oldest = "FROM pictures WHERE picture = (SELECT min(picture) FROM pictures)"
        if not ((size := self._read(f"SELECT length(jpeg) {oldest}")) and self._write(f"DELETE {oldest}", ())):
            return False
        self._picture_bytes -= size
        return True

    def _tidy(self) -> None:
        """Checkpoint on a connection of its own, which holds up no result, and try a failed disk again."""
        if not self._connection:
            self._open()
        with self._guarded(), closing(sqlite3.connect(self.path)) as connection:
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
            # The first write after a checkpoint waits for the disk, so it is made here.
            if self._write("REPLACE INTO memory VALUES ('alive', ?)", [time.time()]):
                self.problem = None

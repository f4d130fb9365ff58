"""The SQLite file of a line's trace. docs/model-file.md describes its tables."""

import hashlib
import re
import sqlite3
from pathlib import Path

import platformdirs

from crabsight.conveyor.settings import LineSettings
from crabsight.conveyor.sources.opencv_camera import without_secrets
from crabsight.core.errors import CrabsightError, refuse_newer
from crabsight.core.i18n import tr

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"crab")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (
    run INTEGER PRIMARY KEY, started REAL, version TEXT, source TEXT, settings TEXT,
    model TEXT, model_hash TEXT, calibration TEXT, calibration_hash TEXT
);
CREATE TABLE IF NOT EXISTS results (
    id INTEGER, run INTEGER, time REAL, status TEXT, score REAL, delivery TEXT, picture INTEGER, box TEXT, record TEXT
);
CREATE INDEX IF NOT EXISTS results_by_id ON results (id);
CREATE INDEX IF NOT EXISTS results_by_time ON results (time);
CREATE TABLE IF NOT EXISTS pictures (picture INTEGER PRIMARY KEY, detections TEXT, jpeg BLOB);
CREATE TABLE IF NOT EXISTS events (run INTEGER, time REAL, is_fault INTEGER, text TEXT, translations TEXT);
CREATE TABLE IF NOT EXISTS memory (name TEXT PRIMARY KEY, value);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_FROM_VERSION_1 = "BEGIN IMMEDIATE; ALTER TABLE events ADD COLUMN translations TEXT; PRAGMA user_version = 2; COMMIT;"


def default_folder() -> Path:
    return platformdirs.user_data_path("crabsight", appauthor=False) / "traces"


def trace_path(settings: LineSettings) -> Path | None:
    """By default a live source has one, apart from those of other cameras on this computer."""
    if isinstance(settings.trace, Path):
        return settings.trace
    if not (settings.is_live if settings.trace is None else settings.trace):
        return None
    source = without_secrets(settings.source or "frames")
    line = f"{source} {settings.calibration and settings.calibration.resolve()}"
    return (
        default_folder()
        / f"{re.sub(r'[^0-9A-Za-z]+', '-', source).strip('-')[-40:]}-{short_hash(line.encode())[:6]}.sqlite"
    )


def short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def open_trace(path: Path, *, create: bool = False) -> sqlite3.Connection:
    """In autocommit. With `create`, raises sqlite3.OperationalError or OSError if the disk will not take it."""
    if path.is_dir() or not (create or path.exists()):
        raise CrabsightError(
            tr("{path}: not a trace file. Give the one that the line names when it starts.", path=path)
        )
    if create:
        path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(path, timeout=0.2 if create else 10, isolation_level=None, check_same_thread=False)
    try:
        application, version, schemas = (
            connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "schema_version")
        )
        if application != _APPLICATION_ID and (schemas or not create):
            raise sqlite3.DatabaseError(tr("it holds something else"))
        refuse_newer(version, FORMAT_VERSION, path)
        if create:
            # A commit then waits for no disk, and outlives the process. Another thread makes the checkpoints.
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0"
            )
            connection.executescript(_FROM_VERSION_1 if version == 1 else _SCHEMA)
    except (sqlite3.Error, CrabsightError) as error:
        connection.close()
        if isinstance(error, CrabsightError) or (create and isinstance(error, sqlite3.OperationalError)):
            raise
        raise CrabsightError(
            tr("{path}: not a readable trace ({reason}). Move it away, or name another file.", path=path, reason=error)
        ) from None
    connection.row_factory = sqlite3.Row
    return connection

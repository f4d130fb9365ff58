"""Watching a line through its monitor folder and its trace, and trying one on a drawn belt."""

import base64
import io
import json
import shutil
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Response

from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.monitor import STATUS_FILE, read_status
from crabsight.conveyor.trace_file import open_trace
from crabsight.core.i18n import tr
from crabsight.core.photos import Photo, read_photo
from crabsight.surveys.crabs import CrabCrop
from crabsight.web.pictures import jpeg_response
from crabsight.web.refusals import RefusalError

_DEMO_CRABS = 100  # about two minutes
_MOST_EVENTS = 30


class Watch:
    """The demo has a folder of its own, and is only shown while no real line is there."""

    def __init__(self, monitor: Path, demo_monitor: Path) -> None:
        self.monitor, self._demo_monitor = monitor, demo_monitor
        self._demo: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def status(self) -> dict[str, Any]:
        status, demo = read_status(self.monitor), self._demo
        if not demo or status["state"] not in {"absent", "stopped"}:
            return status | {"demo": False}
        status = read_status(self._demo_monitor)
        state = "stopped" if demo.poll() is not None else "starting" if status["state"] == "absent" else status["state"]
        return status | {"demo": True, "state": state}

    def set_demo(self, *, running: bool) -> None:
        with self._lock:
            if self._demo:
                self._demo.terminate()
                self._demo.wait()
            self._demo, folder = None, self._demo_monitor
            if running:
                shutil.rmtree(folder, ignore_errors=True)
                options = [f"--crabs={_DEMO_CRABS}", f"--monitor={folder}", f"--trace={folder / 'trace.sqlite'}"]
                command = [sys.executable, "-P", "-m", "crabsight", "line", "--demo", *options]
                self._demo = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def line_routes(watch: Watch) -> APIRouter:
    router = APIRouter(prefix="/api/line", tags=["line"])

    @contextmanager
    def trace() -> Iterator[sqlite3.Connection]:
        if not (path := watch.status().get("trace")):
            raise RefusalError(404, tr("This line keeps no trace."))
        with closing(open_trace(Path(path))) as connection:
            yield connection

    @router.get("")
    def status() -> dict[str, Any]:
        """The line's state, rate, latency and counts. The state is "absent" if no line has written to the folder."""
        return watch.status() | {"monitor": str(watch.monitor)}

    @router.delete("", status_code=204)
    def forget() -> None:
        """Clear what a line that no longer runs has left on the screen."""
        if read_status(watch.monitor)["state"] in {"stalled", "stopped"}:
            (watch.monitor / STATUS_FILE).unlink()

    @router.get("/frame.jpg", response_class=Response)
    def frame() -> Response:
        if not (scene := watch.status().get("scene")):
            raise RefusalError.missing()
        return Response(base64.b64decode(scene["jpeg"]), media_type="image/jpeg")

    @router.get("/trace")
    def search(until: float = 1e18, count: Annotated[int, Query(ge=1, le=200)] = 8) -> dict[str, Any]:
        """The last results and events up to a Unix time, newest first."""
        with trace() as connection:
            latest = "WHERE time <= ? ORDER BY time DESC LIMIT ?"
            results = connection.execute(
                f"SELECT record, delivery, picture IN (SELECT picture FROM pictures) FROM results {latest}",
                (until, count),
            )
            events = connection.execute(f"SELECT * FROM events {latest}", (until, _MOST_EVENTS))
            return {
                "results": [json.loads(row[0]) | {"delivery": row[1], "has_picture": bool(row[2])} for row in results],
                "events": [
                    {"time": row["time"], "is_fault": row["is_fault"], "text": _texts(dict(row))} for row in events
                ],
            }

    @router.get("/trace/{result}.jpg", response_class=Response)
    def picture(result: int, whole: bool = False) -> Response:
        """A result's crab, or its `whole` frame."""
        with trace() as connection:
            query = "SELECT jpeg, box, calibration FROM results JOIN pictures USING (picture) JOIN runs USING (run)"
            if not (row := connection.execute(f"{query} WHERE id = ?", [min(result, 2**62)]).fetchone()):
                raise RefusalError.missing()
        photo = Photo(
            read_photo(io.BytesIO(row["jpeg"])).pixels, *Calibration.from_json(row["calibration"], Path("trace")).size
        )
        return jpeg_response(
            photo if whole else Photo.of(CrabCrop.of(photo, np.array(json.loads(row["box"]))).marked())
        )

    @router.post("/demo", status_code=204)
    def start_demo() -> None:
        watch.set_demo(running=True)

    @router.delete("/demo", status_code=204)
    def stop_demo() -> None:
        watch.set_demo(running=False)

    return router


def _texts(event: dict[str, Any]) -> dict[str, str]:
    """A trace of version 1 has only the English."""
    return json.loads(event.get("translations") or "{}") | {"en": event["text"]}

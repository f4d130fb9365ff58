"""Watching a line through its monitor folder, and trying one on a drawn belt."""

import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response

from crabsight.conveyor.monitor import PICTURE_FILE, read_status
from crabsight.web.wording import RefusalError

_DEMO_CRABS = 100  # about two minutes


class Watch:
    """The demo has a folder of its own, and is only shown while no real line is there."""

    def __init__(self, monitor: Path, demo_monitor: Path) -> None:
        self.monitor, self._demo_monitor = monitor, demo_monitor
        self._demo: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    @property
    def folder(self) -> Path:
        demo = self._demo and self._demo.poll() is None and read_status(self.monitor)["state"] in {"absent", "stopped"}
        return self._demo_monitor if demo else self.monitor

    def set_demo(self, *, running: bool) -> None:
        with self._lock:
            if self._demo:
                self._demo.terminate()
                self._demo.wait()
            command = [
                sys.executable,
                "-P",
                "-m",
                "crabsight",
                "line",
                "--demo",
                f"--crabs={_DEMO_CRABS}",
                f"--monitor={self._demo_monitor}",
            ]
            self._demo = (
                subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) if running else None
            )


def line_routes(watch: Watch) -> APIRouter:
    router = APIRouter(prefix="/api/line", tags=["line"])

    @router.get("")
    def status() -> dict[str, Any]:
        """The line's state, rate, latency and counts. The state is "absent" if no line has written to the folder."""
        folder = watch.folder
        return read_status(folder) | {"demo": folder != watch.monitor, "monitor": str(watch.monitor)}

    @router.get("/frame.jpg", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
    def frame() -> Response:
        try:
            return Response((watch.folder / PICTURE_FILE).read_bytes(), media_type="image/jpeg")
        except OSError:
            raise RefusalError("missing") from None

    @router.post("/demo", status_code=204)
    def start_demo() -> None:
        watch.set_demo(running=True)

    @router.delete("/demo", status_code=204)
    def stop_demo() -> None:
        watch.set_demo(running=False)

    return router

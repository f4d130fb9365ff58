"""A folder through which a page can watch the line. It is written whether or not anyone looks."""

import base64
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2

from crabsight.core.arrays import Array, Pixels
from crabsight.core.detections import Detections
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg

STATUS_FILE = "status.json"
_SIDE = 800
_SILENT_AFTER = 3  # seconds


def write_monitor(
    folder: Path, status: dict[str, Any], pixels: Pixels | None, found: Detections, marks: Sequence[tuple[str, Array]]
) -> None:
    """`marks` are results, each with the box that its crab has now. One file keeps a picture with its own run."""
    scene = None
    if pixels is not None:
        scale = min(1, _SIDE / max(pixels.shape))
        scene = {
            "jpeg": base64.b64encode(encode_jpeg(cv2.resize(pixels, None, fx=scale, fy=scale), 75)).decode(),
            "width": pixels.shape[1],
            "height": pixels.shape[0],
            "detections": found.as_records(),
            "marks": [{"status": text, "box": box.round().tolist()} for text, box in marks],
        }
    with suppress(OSError):  # the next turn will try again
        write_file(folder / STATUS_FILE, json.dumps(status | {"scene": scene, "written": time.time()}))


def read_status(folder: Path) -> dict[str, Any]:
    """A line that stops writing without saying that it has stopped is stalled."""
    try:
        status = json.loads((folder / STATUS_FILE).read_bytes())
        silent = status["state"] != "stopped" and time.time() - status["written"] > _SILENT_AFTER
    except OSError, ValueError, KeyError, TypeError:
        return {"state": "absent"}
    status |= {"state": "stalled"} if silent else {}
    return (
        status | {"rate": 0, "latency_ms": None, "scene": None} if status["state"] in {"stalled", "stopped"} else status
    )

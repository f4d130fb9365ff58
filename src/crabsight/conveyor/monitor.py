"""A folder through which a page can watch the line. It is written whether or not anyone looks."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2

from crabsight.core.arrays import Pixels
from crabsight.core.detections import Detections
from crabsight.core.drawing import annotate, caption, paste
from crabsight.core.files import write_file
from crabsight.core.photos import Photo, encode_jpeg

STATUS_FILE, PICTURE_FILE = "status.json", "frame.jpg"
_SIDE = 800
_SILENT_AFTER = 3  # seconds


def write_monitor(
    folder: Path,
    status: dict[str, Any],
    pixels: Pixels | None,
    found: Detections,
    marks: Sequence[tuple[str, Any]],
    names: Sequence[str],
) -> None:
    """`marks` are results to write on the picture, each with the box that its crab has now."""
    with suppress(OSError):  # Windows cannot replace a file while it is being read; the next turn will
        if pixels is not None:
            scale = min(1, _SIDE / max(pixels.shape))
            small = Photo(cv2.resize(pixels, None, fx=scale, fy=scale), pixels.shape[1], pixels.shape[0])
            picture = annotate(small, found, names, scores=False)
            for text, box in marks:
                tag = caption(text, 11 * len(text) + 8, 20)
                paste(tag, picture, max(0, round(box[0] * scale)), max(0, round(box[3] * scale)) + 3)
            write_file(folder / PICTURE_FILE, encode_jpeg(picture, 75))
        write_file(folder / STATUS_FILE, json.dumps(status | {"written": time.time()}))


def read_status(folder: Path) -> dict[str, Any]:
    """A line that stops writing without saying that it has stopped is stalled."""
    try:
        status = json.loads((folder / STATUS_FILE).read_bytes())
        silent = status["state"] != "stopped" and time.time() - status["written"] > _SILENT_AFTER
    except (OSError, ValueError, KeyError, TypeError):
        return {"state": "absent"}
    return status | {"state": "stalled", "rate": 0} if silent else status

"""A crab's result, in the robot's millimetres. docs/line.md describes its fields."""

import math
import time
from datetime import UTC, datetime
from typing import Any, TypeAlias

import numpy as np

from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.observation import Observation
from crabsight.conveyor.settings import Sorting
from crabsight.conveyor.sources.interface import Frame
from crabsight.core.arrays import Array
from crabsight.core.classes import ObjectClass
from crabsight.core.geometry import centres, rotation

LineResult: TypeAlias = dict[str, Any]


def result_of(
    frame: Frame,
    observation: Observation,
    kind: ObjectClass | None,
    calibration: Calibration,
    sorting: Sorting | None,
    *,
    sized: bool,
) -> LineResult:
    """`kind` is None if its class is in doubt, and `sized` says whether the box is that of a whole body."""
    point, placed = calibration.to_mm(observation.point[None])[0], observation.status != "unsure"
    x, y = point.round(2).tolist() if placed else (None, None)
    taken = datetime.fromtimestamp(time.time() - (time.monotonic() - frame.taken), UTC)
    result = {
        "frame": frame.index,
        "status": observation.status,
        "x_mm": x,
        "y_mm": y,
        "heading_deg": _heading(calibration.to_mm(observation.axis))
        if placed and observation.axis is not None
        else None,
        "label": kind and kind.name,
        "sex": kind and kind.sex,
        "size_mm": _size(observation.box, calibration) if sized else None,
        "reason": observation.reason,
        "time": taken.isoformat(timespec="milliseconds"),
        "clock": round(frame.taken, 4),
        "pixel": observation.point.round(1).tolist(),
    }
    return result | _gate(kind.name if kind and placed else "unsure", point, sorting) if sorting else result


def _heading(axis: Array) -> float:
    dx, dy = axis[1] - axis[0]
    return round(math.degrees(math.atan2(dy, dx)), 2)


def _size(box: Array, calibration: Calibration) -> float:
    """The mean of the box's width and height, through its middle."""
    (x0, y0, x1, y1), (x, y) = box, centres(box)
    left, right, top, bottom = calibration.to_mm(np.array([(x0, y), (x1, y), (x, y0), (x, y1)]))
    return round((math.dist(left, right) + math.dist(top, bottom)) / 2, 1)


def _gate(name: str, point: Array, sorting: Sorting) -> LineResult:
    if not (gate := sorting.gates.get(name)):
        return {"gate": 0, "delay_ms": None}
    to_go = gate.at_mm - point @ rotation(sorting.belt_heading)[:, 0]
    return {"gate": gate.gate, "delay_ms": round(1000 * to_go / sorting.belt_speed)}

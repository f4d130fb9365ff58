"""A crab's result, in the robot's millimetres. docs/line.md describes its fields."""

import json
import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import NotRequired, TypedDict

import numpy as np

from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.observation import Observation
from crabsight.conveyor.settings import LineSettings, Sorting
from crabsight.conveyor.sources.interface import Frame
from crabsight.core.arrays import Array
from crabsight.core.classes import ObjectClass
from crabsight.core.files import results_to
from crabsight.core.geometry import centres, rotation


class LineResult(TypedDict):
    id: NotRequired[int]  # given as it is published
    frame: int
    status: str
    x_mm: float | None
    y_mm: float | None
    heading_deg: float | None
    label: str | None
    sex: str | None
    size_mm: float | None
    reason: str | None
    time: str
    clock: float
    pixel: list[float]
    gate: NotRequired[int]  # this and the next, when sorting
    delay_ms: NotRequired[int | None]
    trigger: NotRequired[int]  # this and the next, when triggered
    more: NotRequired[int]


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
    result: LineResult = {
        "frame": frame.index,
        "status": observation.status,
        "x_mm": x,
        "y_mm": y,
        "heading_deg": _heading(calibration.to_mm(observation.axis))
        if placed and observation.axis is not None
        else None,
        "label": kind.name if kind else None,
        "sex": kind.sex if kind else None,
        "size_mm": _size(observation.box, calibration) if sized else None,
        "reason": observation.reason,
        "time": taken.isoformat(timespec="milliseconds"),
        "clock": round(frame.taken, 4),
        "pixel": observation.point.round(1).tolist(),
    }
    if sorting:
        result["gate"], result["delay_ms"] = _gate(kind.name if kind and placed else "unsure", point, sorting)
    return result


def _heading(axis: Array) -> float:
    dx, dy = axis[1] - axis[0]
    return round(math.degrees(math.atan2(dy, dx)), 2)


def _size(box: Array, calibration: Calibration) -> float:
    """The mean of the box's width and height, through its middle."""
    (x0, y0, x1, y1), (x, y) = box, centres(box)
    left, right, top, bottom = calibration.to_mm(np.array([(x0, y), (x1, y), (x, y0), (x, y1)]))
    return round((math.dist(left, right) + math.dist(top, bottom)) / 2, 1)


def _gate(name: str, point: Array, sorting: Sorting) -> tuple[int, int | None]:
    """Its number, and the milliseconds until the crab is there."""
    if not (gate := sorting.gates.get(name)):
        return 0, None
    to_go = gate.at_mm - point @ rotation(sorting.belt_heading)[:, 0]
    return gate.gate, round(1000 * to_go / sorting.belt_speed)


def recorded(results: Generator[LineResult, None, None], settings: LineSettings) -> Iterator[LineResult]:
    """Pass results on, each after it is written to the settings' JSON file or else to standard output."""
    with closing(results), results_to(settings.json_file, append=settings.is_live) as file:
        for result in results:
            print(json.dumps(result), file=file, flush=True)
            yield result

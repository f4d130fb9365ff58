"""A crab's result, in the robot's millimetres. docs/line.md describes its fields."""

import time
from datetime import UTC, datetime
from typing import NotRequired, TypedDict

from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.observation import Observation
from crabsight.conveyor.sources.interface import Frame
from crabsight.core.classes import ObjectClass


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
    score: float
    reason: str | None
    time: str
    clock: float
    pixel: list[float]
    grams: NotRequired[float | None]  # with weighed crabs
    encoder: NotRequired[int | None]  # with an encoder
    gate: NotRequired[int]  # this and the next, when sorting
    delay_ms: NotRequired[int | None]
    gate_count: NotRequired[int | None]  # when sorting with an encoder
    trigger: NotRequired[int]  # this and the next, when triggered
    more: NotRequired[int]


def result_of(
    frame: Frame, observation: Observation, kind: ObjectClass | None, width_mm: float | None, calibration: Calibration
) -> LineResult:
    """`kind` is None if its class is in doubt."""
    placed = observation.status != "unsure"
    x, y = calibration.to_mm(observation.point).round(2).tolist() if placed else (None, None)
    taken = datetime.fromtimestamp(time.time() - (time.perf_counter() - frame.taken), UTC)
    axis = observation.axis if placed else None
    return {
        "frame": frame.index,
        "status": observation.status,
        "x_mm": x,
        "y_mm": y,
        "heading_deg": None if axis is None else round(calibration.heading(axis), 2),
        "label": kind.name if kind else None,
        "sex": kind.sex if kind else None,
        "size_mm": width_mm,
        "score": round(observation.score, 3),
        "reason": observation.reason,
        "time": taken.isoformat(timespec="milliseconds"),
        "clock": round(frame.taken, 4),
        "pixel": observation.point.round(1).tolist(),
    }

"""What a trial comes to."""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypedDict

import numpy as np

from crabsight.calibration.mapping import Calibration
from crabsight.calibration.recheck import Errors, errors_of
from crabsight.conveyor.acceptance.trial import CrabPatch, LabelledCrab, Trial
from crabsight.conveyor.results import LineResult
from crabsight.core.arrays import Array
from crabsight.core.intervals import wilson

_ACTIONS = {"pick", "flip", "sort"}


class Tolerance(NamedTuple):
    mm: float
    degrees: float


class Rate(TypedDict):
    count: int
    of: int
    percent: float
    low: float  # the 95 % interval, in percent
    high: float


class AcceptanceSummary(TypedDict):
    crabs: int
    right: Rate | None
    unsure: Rate | None
    missed: Rate | None  # no result at all
    wrong: Rate | None  # of the results to act on
    double: Rate | None
    error_mm: Errors | None
    error_deg: Errors | None
    repeatability_mm: Errors | None
    repeatability_deg: Errors | None
    cycle_ms: Errors | None
    board_error_mm: Errors | None
    points_error_mm: Errors | None


class Case(NamedTuple):
    """A crab to look at."""

    kind: str  # "missed", "wrong", "double" or "unsure"
    seen: CrabPatch
    result: LineResult | None
    target: Array | None  # where its label says, in that picture


def judge(
    trial: Trial, calibration: Calibration, tolerance: Tolerance, rechecks: Mapping[str, Errors | None]
) -> tuple[AcceptanceSummary, list[Case]]:
    cases = [Case("wrong", seen, result, None) for result, seen in trial.strays if result["status"] in _ACTIONS]
    due, actions, right = [crab for crab in trial.crabs if crab.is_due], len(cases), 0
    errors: list[tuple[float, float]] = []
    for crab in trial.crabs:
        acted = [own for own in crab.results if own[0]["status"] in _ACTIONS]
        own_cases = [Case("double", acted[1][1], acted[1][0], None)] if acted[1:] else []
        for result, seen, shift in acted:
            errors.append(error := _error(crab, result, shift, calibration))
            is_misnamed = result["status"] != crab.wanted or (crab.wanted == "sort" and result["label"] != crab.label)
            if is_misnamed or error[0] > tolerance.mm or error[1] > tolerance.degrees:
                own_cases.append(Case("wrong", seen, result, crab.point + shift))
        if crab.is_due and not acted:
            unsure = [Case("unsure", seen, result, None) for result, seen, _ in crab.results[:1]]
            own_cases += unsure or [Case("missed", crab.seen, None, None)]
        actions, right, cases = actions + len(acted), right + (crab.is_due and not own_cases), cases + own_cases
    counts = {kind: sum(case.kind == kind for case in cases) for kind in ("unsure", "missed", "wrong", "double")}
    millimetres, degrees = (column[np.isfinite(column)] for column in np.reshape(errors, (-1, 2)).T)
    summary = AcceptanceSummary(
        crabs=len(due),
        right=_rate(right, len(due)),
        unsure=_rate(counts["unsure"], len(due)),
        missed=_rate(counts["missed"], len(due)),
        wrong=_rate(counts["wrong"], actions),
        double=_rate(counts["double"], len(trial.crabs)),
        error_mm=errors_of(millimetres),
        error_deg=errors_of(degrees),
        repeatability_mm=errors_of(trial.scatter_mm),
        repeatability_deg=errors_of(trial.scatter_deg),
        cycle_ms=errors_of(trial.cycles),
        board_error_mm=rechecks["board_error_mm"],
        points_error_mm=rechecks["points_error_mm"],
    )
    return summary, cases


def _error(crab: LabelledCrab, result: LineResult, shift: Array, calibration: Calibration) -> tuple[float, float]:
    """In millimetres and degrees. Only a pick has them, and NaN is what cannot be compared."""
    if not result["status"] == crab.wanted == "pick":
        return math.nan, math.nan
    distance = math.dist(calibration.to_mm(crab.point + shift), np.array([result["x_mm"], result["y_mm"]]))
    heading = math.nan if result["heading_deg"] is None else result["heading_deg"]
    return distance, abs((heading - calibration.heading(crab.axis + shift) + 180) % 360 - 180)


def _rate(count: int, total: int) -> Rate | None:
    if not total:
        return None
    percent, low, high = (round(100 * share, 1) for share in (count / total, *wilson(count, total)))
    return Rate(count=count, of=total, percent=percent, low=low, high=high)

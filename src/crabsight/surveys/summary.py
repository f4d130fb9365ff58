"""From counted crabs to totals, the precocious share and a verdict."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from crabsight.core.intervals import wilson


class CrabRecord(TypedDict):
    id: int
    label: str | None  # None once a person has marked it as no crab
    model_label: NotRequired[str | None]  # what it was before a person corrected it
    unsure: bool
    score: float
    source: str
    frame: int | None
    box: list[float]
    size_mm: float | None


class Survey(TypedDict):
    """As docs/surveys.md describes it."""

    counts: dict[str, int]
    unsure: int
    total: int
    by_sex: dict[str, int]
    by_maturity: dict[str, int]
    precocious_share: dict[str, float] | None  # percent, low and high
    verdict: str | None
    size_mm: dict[str, float] | None  # p5, median and p95
    format_version: int
    mode: str
    complete: bool
    notes: list[dict[str, Any]]
    limit_percent: float | None
    classes: dict[str, dict[str, str | None]]  # the sex, maturity and side of each
    views: list[dict[str, Any]]
    crabs: list[CrabRecord]


def counted(survey: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Its crabs, without those that a person has marked as no crab."""
    return [crab for crab in survey["crabs"] if crab["label"] is not None]


def summarised(survey: Mapping[str, Any]) -> Survey:
    """With every total worked out afresh from its `crabs`, `classes`, `limit_percent`, `complete` and `notes`."""
    crabs, classes, limit = counted(survey), survey["classes"], survey["limit_percent"]
    counts = dict.fromkeys(classes, 0) | Counter(crab["label"] for crab in crabs if not crab["unsure"])
    unsure = len(crabs) - sum(counts.values())

    def having(trait: str, *values: str) -> dict[str, int]:
        known = [value for value in values if any(object_class[trait] == value for object_class in classes.values())]
        return {
            value: sum(counts[name] for name, traits in classes.items() if traits[trait] == value) for value in known
        }

    by_maturity = having("maturity", "precocious", "normal")
    leanings = Counter(classes[crab["label"]]["maturity"] for crab in crabs if crab["unsure"])
    share = _share(by_maturity["precocious"], by_maturity["normal"], leanings) if len(by_maturity) == 2 else None
    verdict = None
    if limit is not None:
        is_sound = survey["complete"] and not any(note["kind"] == "one tank" for note in survey["notes"])
        verdict = _verdict(share, limit) if share and is_sound else "undecided"
    sizes = [crab["size_mm"] for crab in crabs if crab["size_mm"] is not None]
    spread = (
        dict(zip(("p5", "median", "p95"), np.percentile(sizes, [5, 50, 95]).round(1).tolist(), strict=True))
        if sizes
        else None
    )
    totals = {
        "counts": counts,
        "unsure": unsure,
        "total": len(crabs),
        "by_sex": having("sex", "female", "male"),
        "by_maturity": by_maturity,
        "precocious_share": share,
        "verdict": verdict,
        "size_mm": spread,
    }
    return cast(Survey, totals | {name: value for name, value in survey.items() if name not in totals})


def _verdict(share: dict[str, float], limit: float) -> str:
    if share["high"] <= limit:
        return "pass"
    return "fail" if share["low"] > limit else "undecided"


def _share(precocious: int, normal: int, unsure: Counter[str | None]) -> dict[str, float] | None:
    """In percent. `unsure` counts crabs by the maturity that they lean to.

    The share takes them as they lean, because leaving them out would bias it. The interval's low end takes them all
    as normal, and its high end as precocious.
    """
    if not precocious + normal:
        return None
    total = precocious + normal + unsure.total()
    likeliest = (precocious + unsure["precocious"]) / (total - unsure[None])
    figures = {"percent": likeliest, "low": wilson(precocious, total)[0], "high": wilson(total - normal, total)[1]}
    return {name: round(100 * value, 2) for name, value in figures.items()}

"""From a survey's crabs to its totals, the precocious share and a verdict. Nothing else works a total out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from crabsight.core.intervals import wilson
from crabsight.surveys.share import FEWEST_CHECKED, Share, Stratum, by_error_rates, by_hand_check, to_settle, verdict_of

_UNSOUND = {"one tank", "panned", "too small"}  # kinds of note


class CrabRecord(TypedDict):
    id: int
    label: str | None  # None once a person has marked it as no crab
    model_label: NotRequired[str | None]  # these two: what it was before a person judged it, or None if it was missed
    model_unsure: NotRequired[bool]
    accepted: NotRequired[bool]  # by a person, with many others at once, which is no hand check
    unsure: bool
    score: float
    view: int  # in `views`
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
    shell_up: int
    corrected: int
    precocious_share: Share | None
    share_basis: dict[str, Any] | None  # its `method`, and the `crabs` and the `checked` ones that it rests on
    verdict: str | None
    to_settle: dict[str, int] | None
    size_mm: dict[str, float] | None  # p5, median and p95
    format_version: int
    batch: str | None
    date: str | None
    mode: str
    complete: bool
    notes: list[dict[str, Any]]
    limit_percent: float | None
    classes: dict[str, dict[str, str | None]]  # the sex, maturity and side of each
    model_errors: dict[str, list[int]] | None  # as `error_counts` gives them
    no_verdict: str | None  # as `why_no_verdict` gives it
    views: list[dict[str, Any]]
    crabs: list[CrabRecord]
    other_crabs: list[CrabRecord]  # of a tank's views that are not the fullest
    hand_check: list[int]  # the ids of crabs in a random order
    scenes: list[dict[str, Any]]  # all that each photo or frame with a crab shows, for labels


def every_crab(survey: Mapping[str, Any]) -> list[CrabRecord]:
    return [*survey["crabs"], *survey["other_crabs"]]


def counted(survey: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Its crabs, without those that a person has marked as no crab."""
    return [crab for crab in survey["crabs"] if crab["label"] is not None]


def is_count_sound(survey: Mapping[str, Any]) -> bool:
    """Whether nothing suggests that crabs are missing, or counted twice."""
    return survey["complete"] and not any(note["kind"] in _UNSOUND for note in survey["notes"])


def check_order(survey: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The crabs to judge by hand, in turn: those to which the model gave a maturity."""
    by_id = {crab["id"]: crab for crab in survey["crabs"] if _maturity(survey, crab.get("model_label", crab["label"]))}
    return [by_id[number] for number in survey["hand_check"] if number in by_id]


def summarised(survey: Mapping[str, Any]) -> Survey:
    """With every total worked out afresh."""
    survey = _with_views(survey)
    crabs, classes = counted(survey), survey["classes"]
    counts = dict.fromkeys(classes, 0) | Counter(crab["label"] for crab in crabs if not crab["unsure"])

    def having(trait: str, *values: str) -> dict[str, int]:
        known = [value for value in values if any(object_class[trait] == value for object_class in classes.values())]
        return {
            value: sum(counts[name] for name, traits in classes.items() if traits[trait] == value) for value in known
        }

    sizes = [crab["size_mm"] for crab in crabs if crab["size_mm"] is not None]
    spread = np.percentile(sizes, [5, 50, 95]).round(1).tolist() if sizes else None
    totals = {
        "counts": counts,
        "unsure": len(crabs) - sum(counts.values()),
        "total": len(crabs),
        "by_sex": having("sex", "female", "male"),
        "by_maturity": (by_maturity := having("maturity", "precocious", "normal")),
        "shell_up": having("side", "shell-up").get("shell-up", 0),
        "corrected": sum(crab.get("model_label", crab["label"]) != crab["label"] for crab in survey["crabs"]),
        **_judged(survey, has_both=len(by_maturity) == 2),
        "size_mm": spread and dict(zip(("p5", "median", "p95"), spread, strict=True)),
    }
    return cast(Survey, totals | {name: value for name, value in survey.items() if name not in totals})


def _with_views(survey: Mapping[str, Any]) -> dict[str, Any]:
    """With each view's count and, for a tank, only the fullest view's crabs among `crabs`."""
    crabs = sorted(every_crab(survey), key=lambda crab: crab["id"])
    present = [crab for crab in crabs if crab["label"] is not None]
    counts, doubts = (
        Counter(crab["view"] for crab in present),
        Counter(crab["view"] for crab in present if crab["unsure"]),
    )
    fullest = max(range(len(survey["views"])), key=lambda view: (counts[view], -doubts[view]))
    listed = {crab["view"] for crab in crabs}
    count = [survey["mode"] != "tank" or crab["view"] == fullest for crab in crabs]
    return dict(survey) | {
        "views": [
            view | {"crabs": counts[index] if index in listed else view.get("crabs", 0)}
            for index, view in enumerate(survey["views"])
        ],
        "crabs": [crab for crab, counts_too in zip(crabs, count, strict=True) if counts_too],
        "other_crabs": [crab for crab, counts_too in zip(crabs, count, strict=True) if not counts_too],
    }


def _judged(survey: Mapping[str, Any], *, has_both: bool) -> dict[str, Any]:
    limit, members = survey["limit_percent"], [crab for crab in counted(survey) if _maturity(survey, crab["label"])]
    if not (has_both and members):
        verdict = None if limit is None else "undecided"
        return {"precocious_share": None, "share_basis": None, "verdict": verdict, "to_settle": None}
    # Only an unbroken run from the top is a random sample: a person chooses which others to correct.
    sample = {crab["id"] for crab in takewhile(lambda crab: "model_label" in crab, check_order(survey))}
    checked = sum(crab["id"] in sample for crab in members)
    estimate: Callable[[Sequence[Stratum]], Share]
    if checked >= min(FEWEST_CHECKED, len(members)):
        method, estimate = "hand check", by_hand_check
    elif survey["model_errors"]:
        method, estimate = "error rates", partial(by_error_rates, errors=survey["model_errors"])
    else:
        method, estimate = "as counted", _as_counted
    strata = _strata(survey, members, sample, method)
    share = estimate(strata)
    if method == "as counted":  # which takes an unsure crab as it leans, because leaving it out would bias the share
        share["percent"] = round(
            100 * np.mean([_maturity(survey, crab["label"]) == "precocious" for crab in members]).item(), 2
        )
    is_sound = is_count_sound(survey) and (method == "hand check" or survey["no_verdict"] not in {"errors", "unsure"})
    verdict = None if limit is None else verdict_of(share, limit) if is_sound else "undecided"
    can_settle = is_sound and verdict == "undecided"
    return {
        "precocious_share": share,
        "share_basis": {"method": method, "crabs": len(members), "checked": checked if method == "hand check" else 0},
        "verdict": verdict,
        "to_settle": to_settle(strata, estimate, limit, is_checked=method == "hand check") if can_settle else None,
    }


def _strata(
    survey: Mapping[str, Any], members: Sequence[Mapping[str, Any]], sample: set[int], method: str
) -> list[Stratum]:
    """Of the crabs called precocious, normal and unsure, and of those that only a person gave a maturity."""
    tallies: dict[str | None, Counter[str]] = defaultdict(Counter)
    for crab in members:
        now, is_judged = _maturity(survey, crab["label"]), "model_label" in crab
        said, was_unsure = (
            _maturity(survey, crab.get("model_label", crab["label"])),
            crab.get("model_unsure", crab["unsure"]),
        )
        if method == "as counted":
            stratum = "unsure" if crab["unsure"] else now
        else:  # error rates count an unsure crab as it leans
            stratum = "unsure" if said and was_unsure and method == "hand check" else said
        is_checked = crab["id"] in sample
        tallies[stratum].update({"crabs": 1, "checked": int(is_checked), f"known_{now}": int(is_judged)})
        tallies[stratum]["checked_precocious"] += is_checked and now == "precocious"
    return [Stratum(**tallies[name]) for name in ("precocious", "normal", "unsure", None)]


def _as_counted(strata: Sequence[Stratum]) -> Share:
    """Wilson's interval, whose low end takes every unsure crab as normal, and its high end as precocious."""
    precocious, normal, unsure, _ = (stratum.crabs for stratum in strata)
    total = precocious + normal + unsure
    figures = {
        "percent": precocious / total,
        "low": wilson(precocious, total)[0],
        "high": wilson(total - normal, total)[1],
    }
    return {name: round(100 * value, 2) for name, value in figures.items()}


def _maturity(survey: Mapping[str, Any], label: str | None) -> str | None:
    return None if label is None else survey["classes"][label]["maturity"]

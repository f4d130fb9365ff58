"""How well a model names the crabs that it finds, and whether that is good enough for a verdict on a batch."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from crabsight.core.classes import ObjectClass

# By true class: how many crabs were given each class, with an unsure one counted as it leans.
type Confusion = dict[str, dict[str, int]]

_LEAST_SKILL = 0.5  # the share of precocious crabs that are found, less that of normal ones that are taken for them
_MOST_UNSURE = 0.3


def naming_record(outcomes: Iterable[tuple[str, str, bool]]) -> dict[str, Any]:
    """For `trained_on`, from the true class, given class and doubt of crabs that a model did not learn from."""
    confusion: dict[str, Counter[str]] = {}
    unsure: Counter[str] = Counter()
    for true, given, is_unsure in outcomes:
        confusion.setdefault(true, Counter())[given] += 1
        unsure[true] += int(is_unsure)
    return {"confusion": {name: dict(row) for name, row in confusion.items()}, "unsure": dict(unsure)}


def error_counts(confusion: Confusion, maturities: Mapping[str, str | None]) -> dict[str, list[int]] | None:
    """Of the precocious and of the normal crabs: how many were called precocious, and how many there were."""
    counts = {"precocious": [0, 0], "normal": [0, 0]}
    for true, row in confusion.items():
        for given, count in row.items():
            if maturities.get(given) and (own := counts.get(maturities.get(true) or "")):
                own[:] = own[0] + count * (maturities[given] == "precocious"), own[1] + count
    return counts if all(total for _, total in counts.values()) else None


def why_no_verdict(classes: Sequence[ObjectClass], record: Mapping[str, Any]) -> str | None:
    """A reason, as one of "classes", "unmeasured", "errors" and "unsure". `record` is from `naming_record`."""
    maturities = {known.name: known.maturity for known in classes}
    if not {"precocious", "normal"} <= {*maturities.values()}:
        return "classes"
    if not (counts := error_counts(record.get("confusion", {}), maturities)):
        return "unmeasured"
    (found, precocious), (mistaken, normal) = counts["precocious"], counts["normal"]
    if found / precocious - mistaken / normal < _LEAST_SKILL:
        return "errors"
    unsure = sum(count for name, count in record["unsure"].items() if maturities.get(name))
    return "unsure" if unsure > _MOST_UNSURE * (precocious + normal) else None

"""The precocious share and its 95 % interval, corrected for the model's mistakes.

Crabs fall into strata by what the model said. What is known of its mistakes gives, for each of many draws, a number of
precocious crabs in each stratum, and the batch's share is drawn about their sum. All priors are Jeffreys'.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from crabsight.core.arrays import Array

FEWEST_CHECKED = 10  # crabs, for a hand check to count
_DRAWS = 8000
_GROWTHS = (1.25, 1.5, 2, 3, 4, 6, 10, 20)  # that are tried, in times the present numbers

type Share = dict[str, float]  # percent, low and high


@dataclass(frozen=True)
class Stratum:
    crabs: int = 0
    checked: int = 0  # of the random hand check,
    checked_precocious: int = 0
    known_precocious: int = 0  # and by any judgement of a person's, which bounds the count but is no sample
    known_normal: int = 0

    def scaled(self, crabs: float, checks: float) -> Stratum:
        """As it may be with that many times the crabs, and the checks."""
        total, checked = round(self.crabs * crabs), min(round(self.checked * checks), round(self.crabs * crabs))
        precocious = round(self.checked_precocious * checked / max(self.checked, 1))
        known = max(precocious, self.known_precocious), max(checked - precocious, self.known_normal)
        return Stratum(
            total, checked, precocious, *(known if sum(known) <= total else (precocious, checked - precocious))
        )


def by_hand_check(strata: Sequence[Stratum]) -> Share:
    """Double sampling (Tenenbein, 1970): each stratum's unchecked crabs are like its checked ones."""
    rng, (crabs, checked, precocious, _, _) = np.random.default_rng(0), np.array([*map(astuple, strata)]).T
    rates = rng.beta(precocious + 0.5, checked - precocious + 0.5, (_DRAWS, len(strata)))
    likeliest = crabs * np.where(checked, precocious / np.maximum(checked, 1), [1, 0, 0.5, 0][: len(strata)])
    return _share(strata, likeliest, precocious + rng.binomial(crabs - checked, rates), rng)


def by_error_rates(strata: Sequence[Stratum], errors: Mapping[str, Sequence[int]]) -> Share:
    """Rogan and Gladen's correction (1978), of the strata called precocious and normal. `errors` are `error_counts`."""
    rng, crabs = np.random.default_rng(0), np.array([stratum.crabs for stratum in strata])
    called = crabs[0] / max(crabs[:2].sum(), 1)
    counts = errors["precocious"], errors["normal"]

    def rates(found: Array, mistaken: Array) -> Array:
        """(n, strata): the truly precocious share of each."""
        share = ((called - mistaken) / np.maximum(found - mistaken, 1e-6)).clip(0, 1)
        among = [share * found / max(called, 1e-9), share * (1 - found) / max(1 - called, 1e-9)]
        return np.column_stack([*among, *[0 * share] * (len(strata) - 2)]).clip(0, 1)

    likeliest = crabs * rates(*(np.array([hits / total]) for hits, total in counts))[0]
    drawn = rates(*(rng.beta(hits + 0.5, total - hits + 0.5, _DRAWS) for hits, total in counts))
    return _share(strata, likeliest, rng.binomial(crabs, drawn), rng)


def _share(strata: Sequence[Stratum], likeliest: Array, drawn: Array, rng: np.random.Generator) -> Share:
    crabs, _, _, precocious, normal = np.array([*map(astuple, strata)]).T
    percent, counts = (np.clip(own, precocious, crabs - normal).sum(axis=-1) for own in (likeliest, drawn))
    low, high = np.percentile(rng.beta(counts + 0.5, crabs.sum() - counts + 0.5), [2.5, 97.5])
    percent = percent / crabs.sum()
    figures = {"percent": percent, "low": min(low, percent), "high": max(high, percent)}
    return {name: round(100 * float(value), 2) for name, value in figures.items()}


def verdict_of(share: Share, limit: float) -> str:
    if share["high"] <= limit:
        return "pass"
    return "fail" if share["low"] > limit else "undecided"


def to_settle(
    strata: Sequence[Stratum], estimate: Callable[[Sequence[Stratum]], Share], limit: float, *, is_checked: bool
) -> dict[str, int] | None:
    """The further `crabs` to photograph and `checks` by hand that would decide a batch, if its share stays as it is."""
    crabs, checked = (sum(getattr(stratum, name) for stratum in strata) for name in ("crabs", "checked"))
    plans = [(1.0, growth) for growth in _GROWTHS if is_checked and growth * checked <= crabs]
    for more_crabs, more_checks in plans + [(growth, growth) for growth in _GROWTHS]:
        if verdict_of(estimate([stratum.scaled(more_crabs, more_checks) for stratum in strata]), limit) != "undecided":
            return {"crabs": round(crabs * (more_crabs - 1)), "checks": round(checked * (more_checks - 1)) * is_checked}
    return None

"""How often a survey's 95 % interval holds the truth, in simulated batches, under a model that errs.

usage: python benchmarks/share_coverage.py [--batches 2000] [--crabs 500] [--checked 100]

The model misses a fifth of the precocious crabs, and takes one normal crab in a hundred for precocious. Its error
rates are measured afresh for each batch, on 30 crabs of each kind.
"""

import argparse

import numpy as np

from crabsight.core.intervals import wilson
from crabsight.surveys.share import Stratum, by_error_rates, by_hand_check

FOUND, MISTAKEN, MEASURED = 0.8, 0.01, 30


def intervals(share: float, crabs: int, checked: int, rng: np.random.Generator) -> dict[str, tuple[float, float]]:
    truth = rng.random(crabs) < share
    called = rng.random(crabs) < np.where(truth, FOUND, MISTAKEN)
    strata = []
    for members in (called, ~called):
        sample = truth[:checked][members[:checked]]
        strata.append(Stratum(members.sum(), len(sample), sample.sum(), sample.sum(), (~sample).sum()))
    errors = {
        name: [rng.binomial(MEASURED, rate), MEASURED] for name, rate in (("precocious", FOUND), ("normal", MISTAKEN))
    }
    shares = {
        "hand check": by_hand_check(strata),
        "error rates": by_error_rates([Stratum(own.crabs) for own in strata], errors),
    }
    return {
        **{name: (own["low"] / 100, own["high"] / 100) for name, own in shares.items()},
        "the check alone": wilson(truth[:checked].sum(), checked),
        "uncorrected": wilson(called.sum(), crabs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("batches", 2000), ("crabs", 500), ("checked", 100)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    for share in (0.02, 0.05, 0.1, 0.2, 0.4):
        runs = [intervals(share, arguments.crabs, arguments.checked, rng) for _ in range(arguments.batches)]
        for name in runs[0]:
            low, high = np.transpose([run[name] for run in runs])
            held, width = ((low <= share) & (share <= high)).mean(), 100 * (high - low).mean()
            print(f"{share:4.0%} {name:16} holds {held:.1%}, width {width:.1f}")


if __name__ == "__main__":
    main()

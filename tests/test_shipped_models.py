"""The shipped models on real photos. The floors sit a little under docs/benchmarks.md, for other CPUs' rounding."""

import numpy as np

import crabsight


def test_accuracy_on_other_animals_has_not_fallen(real_data):
    summary = crabsight.evaluate("bundled", real_data / "greencrab/test")
    by_class = {name: figures["AP"] for name, figures in summary["classes"].items()}
    assert by_class.pop("tail") > 79
    assert np.mean([*by_class.values()]) > 70
    assert summary["points"]["hinge_percent"]["median"] < 4

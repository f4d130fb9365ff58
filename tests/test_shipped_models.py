"""The shipped models on real photos. The floors sit a little under docs/benchmarks.md, for other CPUs' rounding."""

import numpy as np
import pytest

import crabsight
from crabsight.runtime.model_info import SHIPPED_MODELS


@pytest.mark.parametrize(("model", "tail", "body"), [("bundled", 81.5, 85), ("general", 84, 86.5)])
def test_accuracy_on_other_animals_has_not_fallen(real_data, model, tail, body):
    summary = crabsight.evaluate(crabsight.Detector(model, threads=1), real_data / "greencrab/test")
    by_class = {name: figures["AP"] for name, figures in summary["classes"].items()}
    assert by_class.pop("tail") > tail
    assert np.mean([*by_class.values()]) > body
    assert summary["points"]["hinge_percent"]["median"] < 3


def test_spsd_finds_the_tails_of_other_animals(real_data):
    assert crabsight.evaluate("spsd", real_data / "greencrab/test")["classes"]["tail"]["AP50"] > 95


def test_few_photos_of_fish_show_a_crab(real_data, detector):
    photos = sorted((real_data / "aquarium/test").rglob("*.jpg"))
    assert sum(len(detector(photo)) > 0 for photo in photos) <= 4 < len(photos)


def test_general_fits_its_limit():
    assert SHIPPED_MODELS["general"].stat().st_size <= 35e6


def test_both_back_ends_verify_alike():
    detectors = [crabsight.Detector(backend=name) for name in ("onnxruntime", "openvino")]
    size = detectors[0].info.preprocess.verification.size
    crops = np.random.default_rng(0).integers(256, size=(2, size, size, 3), dtype=np.uint8)
    first, second = (detector.networks[-1](crops)[0] for detector in detectors)
    assert first.min() > 0
    assert second == pytest.approx(first, rel=0.2)

import json
import shutil

import numpy as np
import pytest
from helpers import detections, labelled

import crabsight
from crabsight.core.matching import Matching
from crabsight.evaluation.average_precision import best_threshold, match_coco, rank, rankings_of
from crabsight.evaluation.metrics import Evaluation

LEFT, RIGHT = [0, 0, 40, 40], [50, 50, 90, 90]
COCO_REFERENCE = (
    "0.504581 0.696973 0.572982 0.585626 0.519400 0.501398 0.386813 0.593680 0.595353 0.639811 0.566421 0.564291"
)


def test_the_twelve_coco_figures(real_data):
    names = "instances_val2014_100.json", "instances_val2014_fakebbox100_results.json"
    evaluation = match_coco(*(json.loads((real_data / "formats/coco_metrics" / name).read_bytes()) for name in names))
    ours = np.mean([ranking.average_precision()[0] for ranking in rankings_of(evaluation).values()], axis=0)
    evaluation.accumulate()
    evaluation.summarize()
    expected = list(map(float, COCO_REFERENCE.split()))
    assert list(evaluation.stats) == pytest.approx(expected, abs=1e-6)
    assert [ours.mean(), ours[0], ours[5]] == pytest.approx(expected[:3], abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_weighting_a_photo_equals_repeating_it(seed):
    rng = np.random.default_rng(seed)
    truths = [detections(("a", LEFT), ("a", RIGHT))] * 6
    found = [
        detections(*(("a", box + rng.normal(0, 5, 4), rng.random()) for box in (LEFT, RIGHT, LEFT))) for _ in truths
    ]
    weights = rng.multinomial(6, [1 / 6] * 6)
    repeated = rank(truths, [found[index] for index in np.repeat(range(6), weights)])["a"].average_precision()
    assert rank(truths, found)["a"].average_precision(weights[None]) == pytest.approx(repeated)


def test_figures_of_a_worked_example():
    photos = [labelled("1", ("male", LEFT), ("female", RIGHT)), labelled("2", ("male", LEFT)), labelled("3")]
    found = [
        detections(("male", LEFT, 0.9), ("male", RIGHT, 0.8)),
        detections(("male", LEFT, 0.3)),
        detections(("unlabelled class", LEFT, 0.9)),
    ]
    evaluation = Evaluation(photos, found, threshold=0.5)
    assert evaluation.confusion == {("male", "male"): 1, ("female", "male"): 1, ("male", None): 1}
    female, male = evaluation.summary()["classes"].values()
    assert (male["precision"], male["recall"], male["F1"]) == (50, 50, 50)
    assert male["AP"] == pytest.approx(100 * (51 + 50 * 2 / 3) / 101, abs=0.01)
    assert male["AP_interval"][0] < male["AP"] < male["AP_interval"][1]
    assert female["AP"] == female["recall"] == 0


def test_finding_nothing_scores_zero():
    assert Evaluation([labelled("1", ("a", LEFT))], [detections()], 0.5).summary()["all"]["AP"] == 0


def test_a_crowd_of_over_a_hundred_can_score_in_full():
    crowd = detections(*(("a", [10 * index, 0, 10 * index + 8, 8]) for index in range(150)))
    assert rank([crowd], [crowd])["a"].average_precision().mean() == pytest.approx(1)


def test_point_errors():
    truth = detections(("tail", LEFT, 1, [[0, 0], [0, 50]]))
    found = detections(("tail", LEFT, 1, [[3, 4], [53, 54]]))
    errors = Matching.of(truth, found).point_errors()
    assert [errors[name][0] for name in ("hinge_pixels", "hinge_percent", "heading_degrees")] == pytest.approx(
        (5, 10, 45)
    )


def test_the_threshold_lies_midway_between_wrong_and_right():
    ranking = rank([detections(("a", LEFT))], [detections(("a", LEFT, 0.8), ("a", RIGHT, 0.2))])["a"]
    assert best_threshold([ranking]) == pytest.approx(0.5, abs=0.011)


def test_evaluate_takes_the_test_split_and_its_report_keeps_names_as_text(command, drawn, tmp_path):
    for index, photo in enumerate(drawn[:8]):
        (folder := tmp_path / "data" / ("test" if index < 5 else "train")).mkdir(parents=True, exist_ok=True)
        for suffix in (".jpg", ".json"):
            shutil.copy(photo.path.with_suffix(suffix), folder / f"a&b {index}{suffix}")
    assert command("evaluate", "bundled", "data", "--json", "out.json").returncode == 0
    summary = json.loads((tmp_path / "out.json").read_bytes())
    assert (summary["split"], summary["photos"]) == ("test", 5)
    assert summary["classes"]["tail"]["AP50"] > 90
    page = (tmp_path / "crabsight-evaluation.html").read_text("utf-8")
    assert "a&amp;b" in page
    assert "a&b" not in page
    assert page.count('src="') == page.count('src="data:') > 3


def test_a_report_never_replaces_the_model(detector, drawn_folder, tmp_path):
    (model := tmp_path / "model.onnx").write_bytes(content := detector.path.read_bytes())
    with pytest.raises(crabsight.CrabsightError, match=r"must end in \.html"):
        crabsight.evaluate(model, drawn_folder, report=model)
    assert model.read_bytes() == content


def test_a_missing_split_is_named(detector, drawn_folder):
    with pytest.raises(crabsight.CrabsightError, match="no 'test' split"):
        crabsight.evaluate(detector, drawn_folder, split="test")

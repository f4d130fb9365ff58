import json
import re
import shutil

import numpy as np
import onnx
import pytest

import crabsight
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg
from crabsight.simulation.crab import DrawnCrab
from crabsight.simulation.scenes import draw_scene, write_scene
from crabsight.teaching.head import HeadFitter

NAMES = {"precocious": "早熟", "normal": "正常"}


def tray(maturities, seed, ground=0):
    """Juvenile females, and one that lies shell up."""
    rng, places = np.random.default_rng(seed), [(230, 200), (660, 200), (230, 520)]
    crabs = [
        DrawnCrab(x, y, rng.uniform(125, 150), rng.uniform(0, 360), "female", seed=10 * seed + at, maturity=maturity)
        for at, ((x, y), maturity) in enumerate(zip(places, maturities, strict=False))
    ]
    return draw_scene(
        [*crabs, DrawnCrab(660, 520, 140, 0, "male", True, seed)], 896, 720, np.random.default_rng(ground)
    )


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teach")
    for seed in range(6):
        maturity = [*NAMES][seed % 2]
        write_file(folder / "examples" / NAMES[maturity] / f"{seed}.jpg", encode_jpeg(tray([maturity] * 3, seed)[0]))
    return folder, crabsight.teach(folder / "examples", folder / "model.onnx")


def test_a_taught_model_names_new_crabs_in_every_command(command, taught, tmp_path):
    folder, summary = taught
    assert [(own["crabs"], own["pictures"]) for own in summary["classes"].values()] == [(9, 3), (9, 3)]
    assert (summary["accuracy_percent"] > 85, summary["no_verdict"], summary["ground_tells"]) == (True, None, False)
    write_file(tmp_path / "new.jpg", encode_jpeg(tray(["precocious", "normal", "normal"], 50, ground=3)[0]))
    found = crabsight.Detector(folder / "model.onnx")(tmp_path / "new.jpg")
    in_order = found[np.lexsort((found.boxes[:, :2] // 350).T)]
    assert [label for label in in_order.labels if label != "tail"] == ["早熟", "正常", "正常", "back"]
    assert np.count_nonzero(found.parent >= 0) == 3
    assert command("survey", "new.jpg", "--model", folder / "model.onnx", "--json", "s.json").returncode == 0
    assert json.loads((tmp_path / "s.json").read_bytes())["share_basis"] == {
        "method": "error rates",
        "crabs": 3,
        "checked": 0,
    }
    onnx.checker.check_model(folder / "model.onnx")


def test_teaching_again_reads_no_photo_again_and_shows_a_mislabelled_crab(taught, tmp_path, monkeypatch):
    folder = shutil.copytree(taught[0], tmp_path / "copy")
    monkeypatch.setattr("crabsight.teaching.examples.Detector", None)
    summary = crabsight.teach(
        folder / "examples", folder / "model.onnx", corrections={"正常/1.jpg#2": "早熟"}, language="zh"
    )
    assert (summary["suspects"], summary["classes"]["早熟"]["crabs"]) == ({"正常/1.jpg#2": "正常"}, 10)
    assert "疑似分错" in (folder / "model.report.html").read_text("utf-8")


def test_labelled_crabs_teach_too_and_a_telling_ground_is_a_warning(command, tmp_path):
    for seed in range(4):
        write_scene(tmp_path / f"labelled/{seed}.jpg", *tray([[*NAMES][seed % 2]] * 3, seed, ground=seed % 2))
    result = command("teach", "labelled", "--out", "model.onnx")
    assert (result.returncode, "background alone" in result.stderr) == (0, True)
    assert crabsight.Detector(tmp_path / "model.onnx").info.class_names == [
        "back",
        "normal_female",
        "precocious_female",
        "tail",
    ]


def test_a_reviewed_survey_teaches_only_the_crabs_that_were_judged(taught, tmp_path):
    folder, _ = taught
    write_file(tmp_path / "new.jpg", encode_jpeg(tray(["precocious"] * 3, 60)[0]))
    survey = crabsight.survey(tmp_path / "new.jpg", folder / "model.onnx", out=tmp_path / "survey")
    crabsight.review(
        tmp_path / "survey",
        corrections={next(crab["id"] for crab in survey["crabs"] if crab["label"] != "back"): "precocious"},
    )
    shutil.copytree(folder / ".model.cache", tmp_path / ".more.cache")
    assert (
        crabsight.teach([folder / "examples", tmp_path / "survey"], tmp_path / "more.onnx")["classes"]["早熟"]["crabs"]
        == 10
    )


def test_a_fast_model_learns_from_a_taught_one_without_labels(taught, tmp_path):
    crabsight.train(taught[0] / "examples", tmp_path / "run", teacher=taught[0] / "model.onnx", steps=2)
    fast = crabsight.Detector(tmp_path / "run/model.onnx")
    assert (fast.info.class_names, fast.is_slow) == (["back", "tail", "早熟", "正常"], False)
    assert re.search("cannot give a verdict|not measured", (tmp_path / "run/report.html").read_text("utf-8"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a/1.jpg": 3}, "there are 1: a"),
        ({"a/1.jpg": 0, "b/1.jpg": 3}, "a: 0 undersides were found.*underside up"),
        ({"a/1.jpg": 2, "b/1.jpg": 3}, "a: 2 undersides were found.*Add more"),
        ({"a/1.jpg": 3, "b/2.jpg": 3}, "one picture, in two classes"),
        ({"1.jpg": 3, "a/1.jpg": 2}, "in no class's folder"),
    ],
)
def test_bad_examples_are_named_with_the_remedy(tmp_path, files, message):
    for name, count in files.items():
        write_file(tmp_path / "examples" / name, encode_jpeg(tray(["normal"] * count, count)[0]))
    with pytest.raises(crabsight.CrabsightError, match=message):
        crabsight.teach(tmp_path / "examples", tmp_path / "model.onnx")


def test_only_a_taught_model_is_overwritten(taught, tmp_path):
    shutil.copy(crabsight.Detector().path, tmp_path / "mine.onnx")
    with pytest.raises(crabsight.CrabsightError, match="not overwritten"):
        crabsight.teach(taught[0] / "examples", tmp_path / "mine.onnx")


def test_each_pair_of_classes_goes_by_its_own_view():
    rng, labels = np.random.default_rng(0), np.arange(60) % 3
    views = [rng.normal(size=(60, 5)).astype(np.float32) + 4 * (labels == own)[:, None] for own in (0, 2, 9)]
    fitter = HeadFitter(views, labels, np.arange(60))
    assert (fitter.cross_validated().argmax(axis=1) == labels).mean() > 0.95
    assert fitter.weights()[1][[0, 2]].argmax(axis=1).tolist() == [0, 1]


def test_what_only_tells_one_photo_from_another_is_no_accuracy():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(20), 5)
    view = (3 * rng.normal(size=(20, 300))[groups] + rng.normal(size=(100, 300))).astype(np.float32)
    shares = HeadFitter([view], groups % 2, groups).cross_validated()
    assert (shares.argmax(axis=1) == groups % 2).mean() < 0.75
    assert (shares.max(axis=1) < 2 / 3).mean() > 0.5


def test_a_difference_in_a_few_features_is_found_among_many():
    rng, labels = np.random.default_rng(0), np.arange(220) % 2
    features = rng.normal(size=(220, 2000))
    features[:, :6] += 3 * labels[:, None]
    (weights,), _ = HeadFitter([features[:20]], labels[:20], np.arange(20)).weights()
    assert np.mean((features[20:] @ weights[:-1] + weights[-1] < 0) == labels[20:]) > 0.97

import csv
import json

import numpy as np
import onnx
import pytest
import timm
from helpers import contents

import crabsight
from crabsight.core.photos import Photo
from crabsight.data.reader import Reading
from crabsight.evaluation.metrics import Evaluation
from crabsight.studies import baselines
from crabsight.studies import study as studying
from crabsight.studies.arms import result_file, run_arms
from crabsight.studies.catalogue import Arm, Row, Study, catalogue
from crabsight.studies.external import ExternalModel, evaluate_external
from crabsight.studies.folder import StudyFolder, StudySettings
from crabsight.studies.leaky import leaky_split
from crabsight.studies.results import StudyResult
from crabsight.studies.tables import Entry, readable, verdict

EFFORT = {"steps": 2, "prune_steps": 3, "input_size": 128, "batch_size": 2, "classes": ("tail",)}


@pytest.fixture
def folder(drawn_folder, tmp_path):
    return StudyFolder.open(tmp_path / "study", drawn_folder, Reading(), StudySettings(**EFFORT))


def perfect_results(folder, path, **changes):
    truth = json.loads((folder.path / "truth.json").read_bytes())
    path.write_text(json.dumps([annotation | {"score": 0.9} | changes for annotation in truth["annotations"]]), "utf-8")
    return path


def test_every_row_of_every_study_has_valid_settings_and_the_papers_models_are_shared():
    studies = catalogue(small=False)
    arms = {row.arm for study in studies.values() for row in study.rows if row.arm}
    configs = {
        arm: StudySettings().for_arm(arm, 0).config
        for arm in arms
        if arm == arm.dense and arm.model not in baselines.BASELINES
    }
    assert len(set(configs.values())) == len(configs)
    assert len({arm.name for arm in arms}) == len(arms)
    assert [row.arm.ratio for row in studies["ratios"].rows[2:]] == [1.5, 2, 2.2, 2.5, 2.7, 2.8, 3]


def test_a_study_trains_each_arm_once_and_writes_its_tables(folder, drawn_folder, tmp_path, monkeypatch):
    spsd, columns = Arm("spsd"), catalogue(small=False)["ratios"].columns
    rows = [
        Row("Dense", spsd, {"AP50": 99.5}),
        Row("Pruned", Arm("spsd", method="slim", ratio=2.0)),
        Row("Mine", None, {"F1": 9}),
    ]
    monkeypatch.setattr(studying, "catalogue", lambda small: {"one": Study("One", columns, rows, spsd, "best", True)})
    outside = {name: perfect_results(folder, tmp_path / "results.json") for name in ("mine", "=1+1|<b>")}
    options = {"seeds": 2, "leaky": True, "outside": outside, **EFFORT}
    table = crabsight.study("one", drawn_folder, folder.path, jobs=2, **options)["one"]
    cells = {row[0]: dict(zip(table[0], row, strict=True)) for row in table[1:]}
    assert cells["Dense"]["AP50"].endswith(" (99.5)")
    assert "±" in cells["Dense"]["AP"]
    assert cells["Dense"]["Parameters"] == "4,273,654"
    assert cells["mine"]["F1"] == "100.0 (9)"
    assert len(cells) == 6
    with (folder.path / "one.csv").open(encoding="utf-8-sig") as file:
        numbers = {row["Model"]: row for row in csv.DictReader(file)}
    assert float(numbers["Dense"]["GFLOPs"]) / float(numbers["Pruned"]["GFLOPs"]) == pytest.approx(2, abs=0.1)
    assert "'=1+1|<b>" in numbers
    assert "<b>" not in (folder.path / "one.md").read_text("utf-8") + (folder.path / "one.html").read_text("utf-8")

    before = contents(folder.path / "runs")
    crabsight.study("one", drawn_folder, folder.path, **options)
    assert contents(folder.path / "runs") == before
    with pytest.raises(crabsight.CrabsightError, match="other steps"):
        crabsight.study("one", drawn_folder, folder.path, **options | {"steps": 3})
    trained = json.loads(folder.run(spsd, 0).description.read_bytes())["split"]
    assert not {photo.name for photo in folder.test} & set(trained)


@pytest.mark.parametrize("name", baselines.BASELINES)
def test_torchvisions_detectors_train_and_are_scored(folder, monkeypatch, name):
    monkeypatch.setattr(baselines, "imagenet_weights", lambda backbone, file: timm.create_model(backbone).state_dict())
    run_arms(folder, [Arm(name)], 1, 1)
    result = StudyResult.load(result_file(folder, Arm(name), 0))
    assert result.figures["Parameters"] > 25e6
    assert 0 < sum(result.history[-1]["loss"].values()) < 100


def test_a_leaky_split_puts_copies_of_one_photo_on_both_sides_with_labels_that_follow(drawn, tmp_path, detector):
    training, validation, test = leaky_split(drawn[:10], tmp_path, 0)
    assert (len(training), len(validation), len(test)) == (28, 4, 8)
    copies = [photo for photo in training if photo.name.startswith("copies/")]
    assert Evaluation.run(detector, detector.info, copies).ap[0, 0] > 80


def constant_model(path, output, names=None):
    nodes = [onnx.helper.make_node("Constant", [], ["out"], value=onnx.numpy_helper.from_array(np.float32(output)))]
    ends = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("in", (1, 3, 320, 320)), ("out", None))
    ]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "yolo", *ends), ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 17)]
    )
    onnx.helper.set_model_props(model, {"names": names} if names else {})
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    "output",
    [
        [[[160, 140, 80, 40, 0.9, 0.1, 1], [161, 140, 80, 40, 0.8, 0.1, 1], *[[0] * 7] * 2000]],
        np.transpose([[[160, 140, 80, 40, 0.1, 0.9], [161, 140, 80, 40, 0.1, 0.8], *[[0] * 6] * 2000]], (0, 2, 1)),
        [[[120, 120, 200, 160, 0.9, 1], *[[0] * 6] * 299]],
        [[0, 120, 120, 200, 160, 1, 0.9]],
    ],
    ids=["v5", "v8", "26", "v7 with NMS"],
)
def test_each_yolo_layout_gives_the_same_box_in_the_photo(tmp_path, output):
    model = ExternalModel(constant_model(tmp_path / "yolo.onnx", output, "{0: 'male', 1: 'tail'}"), ["tail"])
    found = model.predict(Photo(np.zeros((240, 320, 3), np.uint8), 640, 480), 0.5)
    assert found.as_records() == [{"label": "tail", "score": 0.9, "box": [240, 160, 400, 240]}]


def test_outside_files_that_do_not_fit_are_named(folder, tmp_path):
    (tmp_path / "broken.onnx").write_bytes(b"not a model")
    faults = {
        tmp_path / "broken.onnx": "not a YOLO model",
        constant_model(tmp_path / "raw.onnx", np.zeros((1, 18, 40, 40))): "no YOLO layout",
        constant_model(tmp_path / "coco.onnx", np.zeros((1, 5, 2100)), "{0: 'person'}"): "none of the classes",
        perfect_results(folder, tmp_path / "a.json", image_id=999): "no single photo 999",
        perfect_results(folder, tmp_path / "b.json", category_id=0): "truth.json",
    }
    for path, message in faults.items():
        with pytest.raises(crabsight.CrabsightError, match=message):
            evaluate_external(path, folder)


def test_validation_chooses_and_the_test_split_does_not():
    def entry(label, flops, *scores):
        return Entry(
            label,
            [StudyResult({"Validation AP": score, "AP": 100 - score, "GFLOPs": flops}, []) for score in scores],
            {},
        )

    entries = [entry("dense", 9, 70, 72), entry("longer", 9, 73), entry("2x", 4, 72.5), entry("3x", 3, 71.5)]
    assert verdict(entries, "smallest").endswith(" 2x.")
    assert verdict(entries, "best").endswith(" longer.")
    assert readable(entries, ["AP"])[1] == ["dense", "29.0 ± 1.4", "71.0 ± 1.4"]

import json
import shutil
import socket
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from helpers import contents, labelled, write_with_key_points
from safetensors.torch import save_file

import crabsight
from crabsight.core.files import write_file
from crabsight.core.keypoints import TAIL_POINTS
from crabsight.data.formats.yolo import write_yolo
from crabsight.data.labels import keep_classes
from crabsight.exporting.onnx_graph import to_onnx, write_model
from crabsight.models.families import build
from crabsight.models.size import deployed_parameters, widths
from crabsight.runs.folder import RunFolder
from crabsight.runs.photos import RunPhotos
from crabsight.runs.weights import WEIGHTS_NAME, Model, read_tensors
from crabsight.runtime.backends import BACKENDS
from crabsight.runtime.model_info import SHIPPED_RUNS
from crabsight.training import loop
from crabsight.training.initialise import initial_model
from crabsight.training.settings import Settings
from crabsight.training.trainer import Trainer

STEPS = 12


@pytest.fixture(scope="module")
def run(drawn_folder, tmp_path_factory):
    crabsight.train(drawn_folder, folder := tmp_path_factory.mktemp("跑 run"), steps=STEPS)
    return folder


def test_a_run_ends_with_a_working_model_and_a_report(run, drawn_folder):
    names = {path.name for path in run.iterdir()}
    assert names == {"model.onnx", "report.html", "metrics.json", "run.json", WEIGHTS_NAME}
    figures, split = (
        crabsight.evaluate(run / "model.onnx", drawn_folder),
        json.loads((run / "run.json").read_bytes())["split"],
    )
    assert (figures["all"]["AP50"] > 90, figures["photos"]) == (True, [*split.values()].count("valid"))
    assert str(drawn_folder.parent).encode() not in (run / "model.onnx").read_bytes()


def test_a_finished_run_is_never_overwritten(run, drawn_folder):
    before = contents(run)
    with pytest.raises(crabsight.CrabsightError, match="finished run"):
        crabsight.train(drawn_folder, run, steps=STEPS)
    assert contents(run) == before


@pytest.mark.parametrize("stop_at", [4, STEPS - 1], ids=["with mosaic", "after mosaic"])
def test_a_resumed_run_equals_an_unbroken_one(run, drawn_folder, tmp_path, monkeypatch, stop_at):
    steps, step = iter(range(stop_at)), Trainer.step

    def interrupted(*arguments, **options):
        losses = step(*arguments, **options)
        if next(steps, None) is None:
            raise KeyboardInterrupt
        return losses

    with monkeypatch.context() as patch:
        patch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
        patch.setattr(loop, "_WORK_PER_CHECKPOINT", 0)
        patch.setattr(Trainer, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            crabsight.train(drawn_folder, tmp_path, steps=STEPS)
    assert json.loads(read_tensors(tmp_path / "checkpoint.safetensors")[1]["progress"])["step"] == stop_at
    with pytest.raises(crabsight.CrabsightError, match="other seed"):
        crabsight.train(drawn_folder, tmp_path, steps=STEPS, seed=1)
    crabsight.train(drawn_folder, tmp_path, steps=STEPS)
    (resumed, _), (unbroken, _) = (read_tensors(folder / WEIGHTS_NAME) for folder in (tmp_path, run))
    assert all(torch.equal(resumed[name], tensor) for name, tensor in unbroken.items())


def test_the_shipped_spsd_is_fine_tuned_at_its_pruned_size(drawn_folder, tmp_path):
    crabsight.train(drawn_folder, tmp_path, model="spsd", start="spsd", classes="tail", steps=2)
    shipped, tuned = (Model.load(folder / WEIGHTS_NAME).network for folder in (SHIPPED_RUNS["spsd"], tmp_path))
    assert deployed_parameters(tuned) == deployed_parameters(shipped) < 1_700_000


def test_a_run_from_the_first_releases_bundled_network_resumes(drawn_folder, bundled, tmp_path, monkeypatch):
    def stop(progress):
        if progress.step == 2:
            raise KeyboardInterrupt

    whole = build(replace(bundled.network.config, width=64, cascade=False, aligns=False))
    Model(whole, bundled.info).save(tmp_path / "old" / WEIGHTS_NAME)
    with monkeypatch.context() as patch:
        patch.setitem(SHIPPED_RUNS, "bundled", tmp_path / "old")
        patch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
        with pytest.raises(KeyboardInterrupt):
            crabsight.train(drawn_folder, tmp_path / "run", steps=3, on_progress=stop)
    stored = json.loads((tmp_path / "run/run.json").read_bytes())
    write_file(tmp_path / "run/run.json", json.dumps({key: value for key, value in stored.items() if key != "network"}))
    crabsight.train(drawn_folder, tmp_path / "run", steps=3)
    assert widths(Model.load(tmp_path / "run" / WEIGHTS_NAME).network) == widths(whole) != widths(bundled.network)


def test_boxes_alone_give_a_model_without_points_or_other_classes_offline(command, drawn, tmp_path):
    for photo in keep_classes(drawn, {"tail"}):
        write_file(tmp_path / "data" / photo.name, photo.path.read_bytes())
        write_file((tmp_path / "data" / photo.name).with_suffix(".txt"), write_yolo(photo, ["tail"], "boxes"))
    write_file(tmp_path / "data/classes.txt", "蟹尾")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    result = command("train", "data", "--out", "run", "--minutes", 0.4, env=offline)
    assert result.returncode == 0
    assert " left" in result.stderr
    records = crabsight.detect(tmp_path / "data", tmp_path / "run/model.onnx")
    assert {
        (detection["label"], "points" in detection) for record in records for detection in record["detections"]
    } == {("蟹尾", False)}


def test_training_from_scratch_learns(drawn_folder, tmp_path):
    summary = crabsight.train(
        drawn_folder, tmp_path, start="scratch", steps=220, batch_size=4, classes=("female", "male")
    )
    assert set(summary["classes"]) == {"female", "male"}
    assert summary["all"]["AP50"] > 30


def test_a_run_exports_again_and_starts_another(command, run, drawn_folder, tmp_path):
    assert command("export", run, "--out", "float.onnx", "--precision", "float32").returncode == 0
    assert crabsight.Detector(tmp_path / "float.onnx").info.precision == "float32"
    crabsight.train(drawn_folder, tmp_path / "next", start=str(run), steps=1)
    first, second = (json.loads((folder / "run.json").read_bytes())["split"] for folder in (run, tmp_path / "next"))
    assert first == second


def test_a_test_photo_never_takes_the_place_of_a_training_photo_of_its_name(drawn, tmp_path):
    for index, photo in enumerate(drawn[:9]):
        for suffix in (".jpg", ".json"):
            path = tmp_path / "moved/top" / ("train", "valid", "test")[index % 3] / f"{index // 3}{suffix}"
            write_file(
                path,
                photo.path.with_suffix(suffix).read_bytes().replace(photo.name.encode(), f"{index // 3}.jpg".encode()),
            )
    split = {f"{part}/{number}.jpg": part for part in ("train", "valid") for number in range(4)}
    (run := RunFolder(tmp_path / "run")).begin({"split": split, "images": None, "encoding": None})
    photos = RunPhotos.of_run(run, crabsight.Detector().info, tmp_path / "moved", None)
    assert {photo.name: photo.split for photo in [*photos.training, *photos.validation]}.keys() == {
        f"top/{name}" for name in split if "3" not in name
    }


def test_a_rare_class_of_tiny_objects_gains_a_fine_level_unless_the_run_began_without():
    cells = [("cell", [0, 0, 25, 25])] * 20
    plain, mixed = [labelled("a", *cells)], [labelled("a", *cells, ("platelet", [0, 0, 6, 6]))]
    settings = Settings(start="scratch", input_size=192)
    models = [initial_model(plain, settings), initial_model(mixed, settings)]
    models += [initial_model(mixed, settings, stored) for stored in ({}, {"strides": [16]}, {"strides": [8, 16]})]
    assert [model.info.preprocess.strides for model in models] == [(16,), (8, 16), (16,), (16,), (8, 16)]
    assert all(model.network.config.strides == model.info.preprocess.strides for model in models)


def test_another_backbone_loads_from_a_file_and_exports_at_three_levels(tmp_path):
    weights = timm.create_model("resnet18").state_dict()
    save_file(weights, file := str(tmp_path / "resnet.safetensors"))
    photos = [labelled("a", ("fish", [0, 0, 2, 2]), ("fish", [0, 0, 3, 3]), ("shark", [0, 0, 99, 99]))]
    model = initial_model(photos, Settings(backbone="resnet18", backbone_file=file, input_size=192))
    assert model.info.preprocess.strides == (8, 16, 32)
    assert torch.equal(model.network.backbone.model.conv1.weight, weights["conv1.weight"])
    write_model(to_onnx(model), model.info, tmp_path / "model.onnx")
    view = np.random.default_rng(0).integers(256, size=(144, 192, 3), dtype=np.uint8)
    _, offsets = BACKENDS["openvino"]((tmp_path / "model.onnx").read_bytes(), 0)(view[None])
    assert offsets == pytest.approx(model.network.eval()(torch.as_tensor(view[None]))[1].detach().numpy(), abs=1e-3)
    with pytest.raises(crabsight.CrabsightError, match="not the weights of mobilenetv4"):
        initial_model(photos, Settings(backbone_file=file))


def test_a_failed_download_is_an_error_and_not_a_start_from_scratch(command, drawn_folder, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HOME": str(tmp_path / "empty")}
        result = command("train", drawn_folder, "--out", "run", "--from", "imagenet", env=hub)
    assert result.returncode == 2
    assert "HF_ENDPOINT" in result.stderr
    assert not (tmp_path / "run").exists()


def test_a_pickled_checkpoint_is_refused(run, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    torch.save({"path": folder}, folder / WEIGHTS_NAME)
    with pytest.raises(crabsight.CrabsightError, match="Pickled"):
        Model.load(folder / WEIGHTS_NAME)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "yolo"}, "no model 'yolo'"),
        ({"minutes": 0}, "--minutes"),
        ({"minuts": 3}, "no argument 'minuts'. Use minutes"),
        ({"steps": "many"}, "steps cannot be this str"),
        ({"rotation": 270}, "0 to 180"),
        ({"scale": (2, 1)}, "least and the greatest"),
        ({"colour": 2}, "0 to 1"),
        ({"classes": ("claw",)}, "back, female, male, tail"),
        ({"start": "general"}, "cannot be trained"),
        ({"model": "general"}, "cannot be trained"),
        ({"start": "nowhere"}, "no such run folder"),
        ({"backbone": "nothing"}, "cannot be a backbone"),
        ({"input_size": 200}, "multiple of 16"),
        ({"preset": "paper"}, "no preset 'paper'"),
        ({"model": "spsd", "input_size": 208}, "multiple of 32"),
        ({"model": "spsd", "start": "imagenet"}, "no ImageNet backbone"),
        ({"model": "spsd", "start": "bundled"}, "is edge, not spsd"),
        ({"model": "spsd", "switches": {"cbam": "on"}}, "slim_neck, pconv, simam"),
        ({"model": "rtnet", "switches": {"neck": "pan"}}, "fpn, pafpn, bifpn, asff"),
        ({"model": "rtnet", "switches": {"p": "nan"}}, "a number above 0"),
    ],
)
def test_wrong_settings_are_named(drawn_folder, tmp_path, options, message):
    with pytest.raises(crabsight.CrabsightError, match=message):
        crabsight.train(drawn_folder, tmp_path, **options)


def test_named_points_are_learnt_exported_drawn_and_scored(drawn, tmp_path):
    data = write_with_key_points(drawn, tmp_path / "data")
    early, late = (crabsight.train(data, tmp_path / str(steps), steps=steps)["points"] for steps in (1, 150))
    for name in ("left_spine", "right_spine", "navel"):
        assert late[f"{name}_percent"]["median"] < 0.4 * early[f"{name}_percent"]["median"]
    found = crabsight.Detector(tmp_path / "150/model.onnx")(drawn[2].path)
    assert {row.label: {*row.points} for row in found if row.parent >= 0} == {"tail": {"hinge", "tip"}}
    assert {*next(row for row in found if row.label.endswith("male")).points} == {"left_spine", "right_spine", "navel"}
    only_tails = replace(found, points=np.where(np.isin(found.point_names, TAIL_POINTS)[:, None], found.points, np.nan))
    assert (crabsight.annotate(drawn[2].path, found) != crabsight.annotate(drawn[2].path, only_tails)).any()

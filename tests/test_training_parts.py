from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import labelled
from hypothesis import given
from hypothesis import strategies as st

from crabsight.core.classes import ObjectClass
from crabsight.core.errors import CrabsightError
from crabsight.core.geometry import affine, areas, bounding_box, rotation, transform
from crabsight.data.labels import LabelledObject
from crabsight.data.roles import infer_classes
from crabsight.runtime.model_info import BUNDLED_FOLDER, ModelInfo
from crabsight.training import hardware, photometric, views
from crabsight.training.assign import assign_task_aligned
from crabsight.training.examples import Example, loaded_examples, outline_of
from crabsight.training.framing import choose_framing
from crabsight.training.settings import Settings
from crabsight.training.start import first_model
from crabsight.training.trainer import Trainer
from crabsight.training.weights import WEIGHTS_NAME, Model


@pytest.fixture(scope="module")
def batch(drawn, tmp_path_factory):
    info = first_model(drawn, Settings()).info
    with loaded_examples(drawn[:9], info, tmp_path_factory.mktemp("cache") / "photos") as examples:
        return views.Views(examples, info, views.Augmentation()).batch(4, np.random.default_rng(0), mosaic=True)


@pytest.fixture
def trainer(drawn):
    return Trainer(first_model(drawn, Settings(learning_rate=1e-6)), Settings(learning_rate=1e-6), torch.device("cpu"))


def example_of(one, pixels=None):
    points = np.array([[one.points.get(name, (np.nan, np.nan)) for name in ("hinge", "tip")]])
    return Example(
        pixels, np.array([0]), np.array([one.label == "tail"]), outline_of(one)[None], np.array([one.is_box]), points
    )


@given(st.floats(0, 360))
def test_a_turned_disc_keeps_the_area_of_its_box(degrees):
    disc = example_of(LabelledObject("disc", np.array([[30, 30], [70, 70]])))
    matrix = affine(rotation(degrees), np.array([50, 50]), np.array([50, 50]))
    assert areas(views.move_labels(disc, matrix, np.array([0, 0, 100, 100])).boxes) == pytest.approx(1600, rel=0.012)


@given(st.floats(0, 360), st.integers(0, 1000))
def test_a_turned_polygon_keeps_a_tight_box(degrees, seed):
    polygon = np.random.default_rng(seed).uniform(0, 100, (12, 2))
    matrix = affine(rotation(degrees), np.array([50, 50]), np.array([100, 100]))
    moved = views.move_labels(example_of(LabelledObject("a", polygon)), matrix, np.array([0, 0, 200, 200]))
    assert moved.boxes[0] == pytest.approx(bounding_box(transform(polygon, matrix)), abs=2.5)


@pytest.mark.parametrize("extras", [{}, {"nine_views": 1, "paste_in": 1}], ids=["default", "paper"])
def test_labels_stay_on_their_pixels_through_mosaics_and_close_ups(extras):
    pixels = np.zeros((400, 400, 3), np.uint8)
    pixels[160:240, 150:250], pixels[180:220, 150:190] = (0, 255, 0), (255, 255, 0)
    square = LabelledObject("tail", np.array([[150, 160], [250, 160], [250, 240], [150, 240]]), {"hinge": (170, 200)})
    classes = (ObjectClass("tail", "part"),)
    info = ModelInfo(classes, choose_framing([labelled("a", ("tail", [0, 0, 25, 20]))], classes))
    plain = views.Augmentation(changes=(), **extras)
    images, targets = views.Views([example_of(square, pixels)], info, plain).batch(
        24, np.random.default_rng(0), mosaic=True
    )
    present = np.nonzero((targets.classes >= 0) & ~targets.ignored & np.isfinite(targets.points[..., 0, 0]))
    assert len(present[0]) > 40
    for image, box, (hinge, _) in zip(images[present[0]], targets.boxes[present], targets.points[present], strict=True):
        x0, y0, x1, y1 = box.round().astype(int)
        assert (image[y0:y1, x0:x1, 1] == 255).mean() > 0.4
        assert image[int(hinge[1]), int(hinge[0])].tolist() == [255, 255, 0]


@pytest.mark.parametrize("change", [change for change, _ in photometric.ALL_CHANGES])
def test_each_distortion_changes_a_copy(change):
    pixels = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    changed = change(kept := pixels.copy(), np.random.default_rng(1))
    assert (changed.shape, changed.dtype) == (pixels.shape, np.uint8)
    assert np.array_equal(kept, pixels)
    assert not np.array_equal(changed, pixels)


@pytest.mark.parametrize(
    ("label", "side", "input_size", "strides"),
    [("tail", 110, 192, (16,)), ("fish", 110, 384, (16,)), ("fish", 20, 640, (8, 16)), ("fish", 900, 192, (16, 32))],
)
def test_framing_follows_object_size(label, side, input_size, strides):
    photos = [labelled("a", (label, [0, 0, side, side]), size=(1000, 1000))]
    framing = choose_framing(photos, infer_classes(photos))
    assert (framing.input_size, framing.strides, bool(framing.close_up)) == (input_size, strides, label == "tail")


def test_assignment_of_a_worked_example():
    ious = torch.tensor([[[0.8, 0.4, 0.2, 0.0], [0.0, 0.6, 0.0, 0.3]]])
    owner, quality = assign_task_aligned(torch.ones_like(ious), ious, ious > 0, top_k=2, score_power=1, iou_power=2)
    assert owner[0, [0, 1, 3]].tolist() == [0, 1, 1]
    assert quality[0].tolist() == pytest.approx([0.8, 0.6, 0, 0.15])


def test_a_batch_without_objects_gives_a_finite_loss(trainer, batch):
    images, targets = batch
    losses = trainer.step([(images, replace(targets, classes=np.full_like(targets.classes, -1)))], 0, 0)
    assert 0 < losses["class"] < np.inf
    assert losses["box"] == losses["points"] == 0


def test_a_nan_changes_nothing_and_a_run_of_them_stops_with_advice(trainer, batch):
    images, targets = batch
    trainer.step([batch], 0, 0)
    before = {name: tensor.clone() for name, tensor in trainer.state().items()}
    poison = np.full(images.shape, np.nan, np.float32)
    for _ in range(9):
        assert trainer.step([(poison, targets)], 1, 0) is None
    with pytest.raises(CrabsightError, match="no-mixed-precision"):
        trainer.step([(poison, targets)], 1, 0)
    assert all(torch.equal(tensor, before[name]) for name, tensor in trainer.state().items())


def test_a_bfloat16_step_agrees_with_a_float32_one(trainer, batch):
    trainer.bfloat16 = False
    exact = trainer.step([batch], 0, 0)
    trainer.bfloat16 = True
    assert trainer.step([batch], 0, 0) == pytest.approx(exact, rel=0.2, abs=0.03)


def test_fine_tuning_follows_the_meaning_of_classes_and_not_their_order():
    bundled = Model.load(BUNDLED_FOLDER / WEIGHTS_NAME)
    small = [labelled("a", *((name, [0, 0, 2, 2]) for name in ("公", "母", "蟹尾")))]
    network = first_model(small, Settings()).network
    old, new = bundled.network.levels["16"], network.levels["16"]
    assert "8" in network.levels
    assert torch.equal(new.scores.weight, old.scores.weight[[2, 1, 3]])
    tail_alone = first_model([labelled("a", ("蟹尾", [0, 0, 20, 20]))], Settings()).network.levels["16"]
    assert torch.equal(tail_alone.offsets.weight, old.offsets.weight[8:])


def test_an_unused_nvidia_card_is_mentioned(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(hardware.shutil, "which", lambda name: name)
    assert hardware.choose_device.__wrapped__().type == "cpu"
    assert "sits unused" in caplog.text


@pytest.mark.parametrize(("degrees", "exact"), [(0, True), (90, True), (45, False)])
def test_a_bare_box_of_a_part_is_exact_only_at_right_angles(degrees, exact):
    tail = example_of(LabelledObject("tail", np.array([[30, 30], [70, 70]])))
    matrix = affine(rotation(degrees), np.array([50, 50]), np.array([50, 50]))
    assert (views.move_labels(tail, matrix, np.array([0, 0, 100, 100])).slack[0] < 0.01) == exact

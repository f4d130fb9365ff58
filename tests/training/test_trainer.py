from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import labelled

from crabsight.core.errors import CrabsightError
from crabsight.data.roles import infer_classes
from crabsight.models.losses.assign import assign_task_aligned
from crabsight.models.recipes import Augmentation
from crabsight.runs.weights import WEIGHTS_NAME, Model
from crabsight.runtime.model_info import BUNDLED_FOLDER
from crabsight.training import hardware
from crabsight.training.data.cascade import CascadeAugmenter
from crabsight.training.data.dataset import load_samples
from crabsight.training.initialise import initial_model
from crabsight.training.input_size import choose_preprocess
from crabsight.training.muon import orthogonalised
from crabsight.training.settings import Settings
from crabsight.training.trainer import Trainer


@pytest.fixture(scope="module")
def batch(drawn, tmp_path_factory):
    info = initial_model(drawn, Settings()).info
    with load_samples(drawn[:9], info, tmp_path_factory.mktemp("cache") / "photos") as samples:
        return CascadeAugmenter(samples, info, Augmentation()).crops(8, np.random.default_rng(0))


@pytest.fixture
def trainer(drawn):
    return Trainer(
        initial_model(drawn, Settings(learning_rate=1e-6)), Settings(learning_rate=1e-6), torch.device("cpu")
    )


@pytest.mark.parametrize(
    ("label", "side", "input_size", "strides"),
    [("tail", 110, 192, (16,)), ("fish", 110, 384, (16,)), ("fish", 20, 640, (8, 16)), ("fish", 900, 192, (16, 32))],
)
def test_input_size_follows_object_size(label, side, input_size, strides):
    photos = [labelled("a", (label, [0, 0, side, side]), size=(1000, 1000))]
    preprocess = choose_preprocess(photos, infer_classes(photos))
    assert (preprocess.input_size, preprocess.strides, bool(preprocess.roi)) == (input_size, strides, label == "tail")


def test_assignment_of_a_worked_example():
    ious = torch.tensor([[[0.8, 0.4, 0.2, 0.0], [0.0, 0.6, 0.0, 0.3]]])
    owner, quality = assign_task_aligned(torch.ones_like(ious), ious, ious > 0, top_k=2, score_power=1, iou_power=2)
    assert owner[0, [0, 1, 3]].tolist() == [0, 1, 1]
    assert quality[0].tolist() == pytest.approx([0.8, 0.6, 0, 0.15])


def test_a_batch_without_objects_gives_a_finite_loss(trainer, batch):
    nothing = replace(batch.targets, classes=np.full_like(batch.targets.classes, -1))
    losses = trainer.step([batch._replace(targets=nothing)], 0, 0)
    assert 0 < losses["class"] < np.inf
    assert losses["box"] == losses["points"] == 0


def test_a_nan_changes_nothing_and_a_run_of_them_stops_with_advice(trainer, batch):
    trainer.step([batch], 0, 0)
    before = {name: tensor.clone() for name, tensor in trainer.state_dict().items()}
    poison = batch._replace(images=np.full(batch.images.shape, np.nan, np.float32))
    for _ in range(9):
        assert trainer.step([poison], 1, 0) is None
    with pytest.raises(CrabsightError, match="no-mixed-precision"):
        trainer.step([poison], 1, 0)
    assert all(torch.equal(tensor, before[name]) for name, tensor in trainer.state_dict().items())


def test_a_bfloat16_step_agrees_with_a_float32_one(trainer, batch):
    trainer.bfloat16 = False
    exact = trainer.step([batch], 0, 0)
    trainer.bfloat16 = True
    assert trainer.step([batch], 0, 0) == pytest.approx(exact, rel=0.2, abs=0.03)


def test_fine_tuning_follows_the_meaning_of_classes_and_not_their_order():
    bundled = Model.load(BUNDLED_FOLDER / WEIGHTS_NAME)
    small = [labelled("a", *((name, [0, 0, 2, 2]) for name in ("公", "母", "蟹尾")))]
    network = initial_model(small, Settings()).network
    old, new = bundled.network.levels["16"], network.levels["16"]
    assert torch.equal(new.scores.weight, old.scores.weight[[2, 1, 3]])
    tail_alone = initial_model([labelled("a", ("蟹尾", [0, 0, 20, 20]))], Settings()).network.levels["16"]
    assert torch.equal(tail_alone.offsets.weight, old.offsets.weight[8:])


def test_an_unused_nvidia_card_is_mentioned(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(hardware.shutil, "which", lambda name: name)
    assert hardware.choose_device.__wrapped__().type == "cpu"
    assert "sits unused" in caplog.text


@pytest.mark.parametrize("shape", [(40, 90), (90, 40)])
def test_muon_keeps_an_updates_directions_and_evens_their_lengths(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    lengths = left.T @ orthogonalised(left * torch.logspace(0, -1.5, 40) @ right) @ right.T
    assert torch.allclose(lengths, torch.eye(40), atol=0.35)


def test_muon_learns_and_resumes_exactly(drawn, batch):
    settings = Settings(start="scratch", preset="muon")
    first, second = (Trainer(initial_model(drawn, settings), settings, torch.device("cpu")) for _ in range(2))
    losses = [sum(first.step([batch], step, 0).values()) for step in range(40)]
    assert losses[-1] < 0.7 * losses[0]
    second.load_state_dict({name: tensor.clone() for name, tensor in first.state_dict().items()})
    assert [first.step([batch], 40, 0) for _ in range(2)] == [second.step([batch], 40, 0) for _ in range(2)]

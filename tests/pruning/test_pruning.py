import copy
import json
from dataclasses import replace

import pytest
import torch
from helpers import contents, randomise
from torch import nn

import crabsight
from crabsight.models.families import MODELS, build
from crabsight.models.size import gflops, widths
from crabsight.pruning.channels import OUTPUTS, Channels
from crabsight.pruning.cutting import cut, highest_ratio
from crabsight.pruning.importance import METHODS, GroupSparsity
from crabsight.runs.weights import WEIGHTS_NAME, Model
from crabsight.training import loop
from crabsight.training.trainer import Trainer

IMAGES = torch.randint(256, (2, 64, 96, 3), generator=torch.Generator().manual_seed(1))
CONFIGS = {"spsd": MODELS["spsd"], "edge": replace(MODELS["edge"], strides=(8, 16, 32), slots=2, classes=4)}


def random_network(name):
    (network := randomise(build(CONFIGS[name]))).fold()
    for name, weight in network.named_parameters():
        if "spatial" in name:  # random in all 53 bits, so that no two are equal
            weight.data.normal_(0, weight.std().item())
    return network


def scorer(method):
    def score(channels, network):
        network.zero_grad()
        sum(output.square().mean() for output in network(IMAGES)).backward()
        return METHODS[method].score(channels, network)

    return score


def zeroed_like(dense, pruned):
    """The dense network, silenced wherever the pruned one lacks a channel. Random values tell which those are."""
    zeroed, narrow = copy.deepcopy(dense), dict(pruned.named_modules())
    for name, layer in zeroed.named_modules():
        if isinstance(layer, nn.BatchNorm2d):
            removed = ~torch.isin(layer.running_mean, narrow[name].running_mean)
            layer.weight.data[removed] = layer.bias.data[removed] = 0
        elif name.endswith("spatial"):  # a PConv's bare 3x3
            layer.weight.data[~torch.isin(layer.weight, narrow[name].weight).flatten(1).any(1)] = 0
    return zeroed


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize(("method", "uniform"), [*((method, False) for method in METHODS), ("taylor", True)])
def test_a_pruned_network_equals_the_dense_one_with_those_channels_zeroed(name, method, uniform):
    dense = random_network(name)
    pruned = cut(dense, 2.7, scorer(method), uniform=uniform)
    assert 2.7 <= gflops(dense, 64) / gflops(pruned, 64) < 3.1
    torch.testing.assert_close(pruned(IMAGES), zeroed_like(dense, pruned)(IMAGES), atol=1e-11, rtol=0)
    assert (pruned(IMAGES)[0] - dense(IMAGES)[0]).abs().max() > 1e-4
    prediction_layers = {layer.out_channels for layer in pruned.prediction_layers((), (), ())}
    assert all(outputs % 8 == 0 or outputs in prediction_layers for outputs, *_ in widths(pruned).values())


def test_every_layer_of_spsd_can_be_pruned_down_to_a_floor():
    dense = random_network("spsd")
    assert len(Channels.of(dense).sizes) == 71
    narrowest = cut(dense, 1000, scorer("l1"))
    assert gflops(dense, 64) / gflops(narrowest, 64) == pytest.approx(highest_ratio(dense))
    before, after = widths(dense), widths(narrowest)
    assert all(after[name][0] == max(8, -(-width // 32) * 8) for name, (width, *_) in before.items() if width != 18)


@pytest.mark.parametrize("method", METHODS)
def test_a_channel_that_has_faded_scores_lowest(method):
    network = random_network("edge")
    channels = Channels.of(network)
    for (name, axis), ids in channels.slices.items():
        network.get_submodule(name).weight.data.transpose(0, axis)[ids == 100] *= 1e-4
    scores = scorer(method)(channels, network)
    assert scores[100] < 1e-3 * scores.median()


def test_sparse_training_decays_a_groups_weakest_channel_16_times_as_fast_as_its_strongest():
    network = random_network("edge")
    channels = Channels.of(network)
    GroupSparsity(network, torch.device("cpu"))(type("LossInputs", (), {"network": network}), None, None)[
        "sparsity"
    ].backward()
    scale = network.backbone.model.bn1.weight
    decay, scores = (
        scale.grad / scale,
        METHODS["depgraph"].score(channels, network)[channels.slices["backbone.model.bn1", OUTPUTS]],
    )
    assert decay[scores.argsort()[[0, -1]]].tolist() == pytest.approx([16 * 0.0005, 0.0005])


def test_a_removal_that_would_corrupt_the_network_is_refused():
    network = random_network("edge")
    channels = Channels.of(network)
    key = next(key for key, ids in channels.slices.items() if key[1] != OUTPUTS and ids[0] == 0)
    wrong = Channels(channels.sizes, channels.slices | {key: channels.slices[key].flip(0)})
    with pytest.raises(crabsight.CrabsightError, match="cannot be pruned exactly"):
        wrong.remove(network, torch.arange(channels.count) >= 8)


@pytest.fixture(scope="module")
def dense_run(drawn_folder, tmp_path_factory):
    crabsight.train(drawn_folder, folder := tmp_path_factory.mktemp("runs") / "dense", steps=5, batch_size=2)
    return folder


def test_a_pruned_run_resumes_reloads_prunes_again_and_fine_tunes(
    command, dense_run, drawn_folder, tmp_path, monkeypatch
):
    options, before = {"ratio": 1.3, "steps": 12, "batch_size": 2, "max_loss": 100}, contents(dense_run)
    result = crabsight.prune(dense_run, tmp_path / "once", **options)
    assert result["before"]["gflops"] / result["after"]["gflops"] >= 1.3
    assert min(result[side]["milliseconds"] for side in ("before", "after")) > 0
    assert "ms a photo" in (tmp_path / "once/report.html").read_text("utf-8")

    steps, step = iter(range(7)), Trainer.step  # past the sparse stage, into the recovery
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
        patch.setattr(loop, "_WORK_PER_CHECKPOINT", 0)
        patch.setattr(Trainer, "step", lambda *arguments: (next(steps), step(*arguments))[1])
        with pytest.raises(StopIteration):
            crabsight.prune(dense_run, tmp_path / "resumed", **options)
    crabsight.prune(dense_run, tmp_path / "resumed", **options)
    once, resumed = (Model.load(tmp_path / name / WEIGHTS_NAME).network for name in ("once", "resumed"))
    torch.testing.assert_close(once.state_dict(), resumed.state_dict(), atol=0, rtol=0)

    again = command(
        "prune", "once", "--ratio", 1.3, "--steps", 2, "--method", "taylor", "--max-loss", 100, "--json", "again.json"
    )
    assert again.returncode == 0
    assert json.loads((tmp_path / "again.json").read_bytes())["before"]["parameters"] == result["after"]["parameters"]
    crabsight.train(drawn_folder, tmp_path / "tuned", start=str(tmp_path / "once-pruned"), steps=1)
    twice, tuned = (Model.load(tmp_path / name / WEIGHTS_NAME).network for name in ("once-pruned", "tuned"))
    assert widths(tuned) == widths(twice) != widths(once)
    assert contents(dense_run) == before


def test_a_result_outside_the_allowed_loss_is_refused(dense_run, tmp_path):
    with pytest.raises(crabsight.CrabsightError, match="keep the dense run"):
        crabsight.prune(dense_run, tmp_path, ratio=6, steps=1, method="l1")
    assert not (tmp_path / "model.onnx").exists()
    assert "refused" in (tmp_path / "report.html").read_text("utf-8")


def test_a_search_keeps_the_smallest_trial_within_the_loss(dense_run, tmp_path, monkeypatch):
    dense = gflops(Model.load(dense_run / WEIGHTS_NAME).network, 64)
    monkeypatch.setattr(
        loop.TrainLoop, "score", lambda _, model: {"AP50": 0, "AP": 1 - dense / gflops(model.network, 64)}
    )
    result = crabsight.prune(dense_run, tmp_path, steps=4, method="l1", max_loss=1.5)
    assert 2.1 < result["before"]["gflops"] / result["after"]["gflops"] <= 2.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ratio": 500}, r"narrowest, the ratio is \d+"),
        ({"milliseconds": 0.001}, r"narrowest network takes \d"),
        ({"milliseconds": 5000}, "dense model takes only"),
        ({"ratio": 0.5}, "above 1"),
        ({"ratio": 2, "milliseconds": 2}, "not both"),
        ({"method": "random"}, "depgraph, l1, lamp, slim, taylor"),
    ],
)
def test_a_goal_that_cannot_be_met_says_what_can(dense_run, tmp_path, options, message):
    with pytest.raises(crabsight.CrabsightError, match=message):
        crabsight.prune(dense_run, tmp_path, **options)

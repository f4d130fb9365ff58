import json
import math
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import geometric_augmentation, labelled, randomise

import crabsight
from crabsight.core.geometry import sides
from crabsight.exporting.export import trial_detector
from crabsight.models.anchors import reached_share, refitted
from crabsight.models.families import FAMILIES, MODELS, build, configure
from crabsight.models.losses.assign import assign_atss, assign_simota
from crabsight.models.losses.spsd import complete_iou, nominate
from crabsight.models.rtnet import aligned_boxes
from crabsight.models.sampling import DeformableConv
from crabsight.models.spsd import COCO_ANCHORS, SimAm
from crabsight.runs.weights import Model
from crabsight.runtime.backends import BACKENDS
from crabsight.training.data.augment import Augmenter
from crabsight.training.data.dataset import load_samples
from crabsight.training.data.loader import loss_inputs
from crabsight.training.initialise import initial_model
from crabsight.training.scheduler import learning_rate_at
from crabsight.training.settings import Settings
from crabsight.training.trainer import Trainer

LIGHT_RTNET = {"model": "rtnet-small", "backbone": "resnet14t", "start": "scratch"}


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


def batch_for(model, drawn, folder, size=2):
    with load_samples(drawn[:6], model.info, folder / "photos") as samples:
        return Augmenter(samples, model.info, geometric_augmentation()).batch(
            size, np.random.default_rng(1), mosaic=False
        )


def test_models_lists_the_published_sizes(command, tmp_path):
    assert command("models", "--json", "sizes.json").returncode == 0
    sizes = json.loads((tmp_path / "sizes.json").read_bytes())
    assert sizes["yolov7-tiny"] == {"parameters": 6_006_646, "gflops": 13.02}
    assert sizes["spsd"] == {"parameters": 4_273_654, "gflops": 8.97}
    assert sizes["edge"]["parameters"] < sizes["spsd"]["parameters"] < sizes["tood"]["parameters"]


@pytest.mark.parametrize(
    ("model", "switches", "classes", "parameters"),
    [
        ("yolov7-tiny", {}, 1, 6_014_988),
        ("yolov7-tiny", {"slim_neck": "on"}, 1, 5_577_004),
        ("spsd", {}, 1, 4_282_284),
        ("tood", {}, 2, 32_020_704),
        ("rtnet", {}, 2, 40_742_193),
        ("rtnet", {"deformable": "unit"}, 2, 40_244_475),
    ],
)
def test_parameters_with_norms_unfolded(model, switches, classes, parameters):
    assert count(build(replace(configure(model, switches), classes=classes))) == parameters


def test_folding_the_implicit_vectors_changes_no_output():
    network, images = randomise(build(MODELS["spsd"])), torch.randint(256, (1, 64, 64, 3))
    before = network(images)
    network.fold()
    torch.testing.assert_close(network(images), before)


def test_simam_follows_its_formula():
    x = torch.randn(2, 3, 4, 5, dtype=torch.float64)
    squares = (x - x.mean((2, 3), keepdim=True)) ** 2
    torch.testing.assert_close(
        SimAm()(x), x * torch.sigmoid(squares / (4 * (x.var((2, 3), keepdim=True) + 1e-4)) + 0.5)
    )


@pytest.mark.parametrize("stride", [1, 2])
def test_the_deformable_rewrite_equals_torchvisions_operator(stride):
    layer = DeformableConv(torch.nn.Conv2d(16, 16, 3, stride, 1, groups=4, bias=False)).double()
    torch.nn.init.normal_(layer.predictor.weight, std=0.2)
    x = torch.randn(2, 16, 9, 12, dtype=torch.float64)
    predicted = layer.predictor(x)
    expected = torchvision.ops.deform_conv2d(
        x, predicted[:, :18], layer.weight, stride=stride, padding=1, mask=predicted[:, 18:].sigmoid()
    )
    torch.testing.assert_close(layer(x), expected, atol=1e-12, rtol=0)


def test_a_fresh_rtnets_backbone_equals_the_pretrained_one():
    config = MODELS["rtnet"]
    plain = randomise(timm.create_model(config.backbone))
    network = build(config, plain.float().state_dict()).eval()
    x = torch.randn(1, 3, 64, 96)
    expected = plain.forward_intermediates(x, indices=3, intermediates_only=True)
    for found, wanted in zip(network.backbone(x), expected, strict=True):
        torch.testing.assert_close(found, wanted, atol=1e-4 * wanted.abs().max().item(), rtol=0)


def test_fine_tuning_rtnet_fixes_imagenets_first_layers_but_not_the_new_ones():
    network = build(replace(MODELS["rtnet-small"], backbone="resnet14t")).train()
    network.freeze()
    first, last = network.backbone.model.layer1[0], network.backbone.model.layer4[0]
    assert (first.conv1.weight.requires_grad, last.conv2.weight.requires_grad, last.bn1.training) == (
        False,
        True,
        False,
    )
    assert all(parameter.requires_grad for parameter in first.se.parameters())
    assert first.se.spatial[1].training


def test_a_side_is_read_where_its_shift_points_and_never_outside_the_map():
    distances, shifts = torch.ones(1, 4, 3, 3), torch.zeros(1, 8, 3, 3)
    distances[0, 2, 1, 2] = 3  # from column 2, the right side is at 5
    shifts[0, 5, 1, 1] = 1  # so the middle cell, looking one to the right for it, finds it 4 away
    shifts[0, 1, 0, 0] = -9
    boxes = aligned_boxes(distances, shifts)
    assert boxes[0, :, 1, 1].tolist() == pytest.approx([-1, -1, 4, 1])
    assert boxes[0, :, 0, 0].tolist() == pytest.approx([-1, -1, 1, 1])


def test_complete_iou_equals_torchvisions():
    corners = torch.rand(2, 50, 2, generator=torch.Generator().manual_seed(0)) * 50
    found, true = torch.cat([corners, corners + 5 + corners.flip(0)], 2)
    torch.testing.assert_close(1 - complete_iou(found, true), torchvision.ops.complete_box_iou_loss(found, true))


def test_an_object_nominates_its_cell_and_the_two_nearer_neighbours_under_anchors_that_reach_it(drawn, tmp_path):
    model = initial_model(drawn, Settings("spsd", input_size=128))
    batch = batch_for(model, drawn, tmp_path, 1)
    batch.targets.boxes[0, 0] = [14, 29, 22, 37]  # 8 px about (18, 33): cell (2, 4) at stride 8, near its top left
    cells, usable = nominate(loss_inputs(model.network, model.info, 0, batch))
    assert cells[0, 0][usable[0, 0]].tolist() == [plane + cell for plane in (0, 256) for cell in (66, 65, 50)]


def test_simota_of_a_worked_example():
    ious = torch.zeros(1, 2, 12)
    ious[0, 0, :4], ious[0, 1, 1] = torch.tensor([0.9, 0.8, 0.7, 0.1]), 0.85  # the first takes two, the second one
    owner, positive = assign_simota(torch.zeros_like(ious), ious, torch.ones_like(ious, dtype=torch.bool))
    assert (positive[0].nonzero().flatten().tolist(), owner[0, :2].tolist()) == ([0, 1], [0, 1])


def test_atss_gives_an_object_the_level_whose_anchors_are_its_size():
    grids = [torch.cartesian_prod(*[torch.arange(0.0, 256, stride)] * 2) for stride in (8, 16, 32)]
    strides = torch.cat([torch.full((len(grid), 1), 8.0 * 2**level) for level, grid in enumerate(grids)])
    box, allowed = torch.tensor([[[64.0, 64, 192, 192]]]), torch.ones(1, 1, len(strides), dtype=torch.bool)
    _, positive = assign_atss(box, torch.cat(grids), strides, [len(grid) for grid in grids], allowed)
    assert set(strides[positive[0]].flatten().tolist()) == {16}


def test_anchors_are_refitted_only_when_they_cannot_reach_the_objects():
    rng = np.random.default_rng(0)
    assert refitted(rng.uniform(20, 200, (50, 2)), COCO_ANCHORS) == COCO_ANCHORS
    needles = rng.uniform((3, 200), (5, 300), (50, 2))
    assert reached_share(needles, COCO_ANCHORS) < 0.1 < 0.99 < reached_share(needles, refitted(needles, COCO_ANCHORS))


@pytest.mark.parametrize(
    "options",
    [
        {"model": "spsd"},
        {"model": "yolov7-tiny"},
        LIGHT_RTNET | {"switches": {"exposure": "1.9"}},
        *(
            LIGHT_RTNET | {"switches": {"neck": neck, "cbam": "off", "deformable": "none"}}
            for neck in ("pafpn", "bifpn")
        ),
    ],
    ids=["spsd", "tiny", "asff", "pafpn", "bifpn"],
)
def test_a_model_reloads_and_onnx_equals_pytorch(options, drawn, tmp_path):
    model = initial_model(drawn, Settings(input_size=160, **options))
    randomise(model.network).float()
    model.save(tmp_path / "weights")
    view = np.random.default_rng(0).integers(256, size=(160, 160, 3), dtype=np.uint8)
    with torch.no_grad():
        logits, offsets = model.network(torch.as_tensor(view[None]))
    for backend in BACKENDS:
        exported = trial_detector(Model.load(tmp_path / "weights"), "float32", backend=backend).networks[0](view[None])
        assert exported[0] == pytest.approx(model.network.scores(logits).numpy(), abs=1e-4)
        assert exported[1] == pytest.approx(offsets.numpy(), abs=2e-3)


@pytest.mark.parametrize("options", [{"model": "spsd"}, LIGHT_RTNET], ids=["spsd", "rtnet"])
def test_a_model_overfits_one_batch_and_survives_an_empty_one(options, drawn, tmp_path):
    settings = Settings(input_size=128, learning_rate=0.002, mixed_precision=False, **options)
    model = initial_model(
        [labelled("a", *((name, [0, 0, 30, 30]) for name in ("back", "female", "male", "tail")))], settings
    )
    _, targets, _ = batch = batch_for(model, drawn, tmp_path)
    trainer = Trainer(model, settings, torch.device("cpu"))
    for step in range(60):
        trainer.step([batch], step + 40, step / 100)
    inputs = loss_inputs(model.network, model.info, 1, batch)
    logits, offsets = model.network(inputs.images)
    scores, boxes = model.network.scores(logits), inputs.boxes_at(offsets)
    for image, row in zip(*np.nonzero(~targets.ignored & (sides(targets.boxes).min(axis=2) > 15)), strict=True):
        best = boxes[image, scores[image, :, targets.classes[image, row]].topk(10).indices]
        assert torchvision.ops.box_iou(best, inputs.boxes[image, row][None]).max() > 0.6

    for fraction in (0, 1):
        empty = loss_inputs(
            model.network,
            model.info,
            fraction,
            batch._replace(targets=replace(targets, classes=targets.classes * 0 - 1)),
        )
        losses = FAMILIES[model.network.config.family].loss(empty, logits, offsets)
        assert losses["box"] == 0 < sum(losses.values()) < math.inf


@pytest.mark.parametrize("options", [{"model": "spsd"}, LIGHT_RTNET], ids=["spsd", "rtnet"])
def test_the_papers_preset_goes_through_train_export_and_fine_tuning(options, drawn_folder, tmp_path):
    crabsight.train(drawn_folder, tmp_path / "run", preset="paper", steps=2, batch_size=2, input_size=128, **options)
    info = crabsight.Detector(tmp_path / "run/model.onnx").info
    assert (info.preprocess.square, info.preprocess.roi, info.trained_on["preset"]) == (True, None, "paper")
    assert not any(object_class.points for object_class in info.classes)

    old = Model.load(tmp_path / "run/weights.safetensors")
    males = [labelled("a", ("公", [0, 0, 30, 30]), ("母", [0, 0, 30, 30]))]
    new = initial_model(males, Settings(start=str(tmp_path / "run"), input_size=128)).network.eval()
    images = torch.randint(256, (1, 128, 128, 3))
    torch.testing.assert_close(new.scores(new(images)[0]), old.network.scores(old.network(images)[0])[..., [2, 1]])


def test_the_papers_presets_have_their_lengths_and_no_clock():
    spsd, rtnet = Settings("spsd", preset="paper"), Settings("rtnet", preset="paper")
    assert (spsd.steps_for(525), spsd.seconds, spsd.origin) == (math.ceil(300 * 2100 / 64), None, "scratch")
    assert [learning_rate_at(rtnet.recipe, step, step / 5000) for step in (249, 3000, 4000, 4999)] == pytest.approx(
        [5e-3, 1e-2, 1e-3, 1e-4]
    )

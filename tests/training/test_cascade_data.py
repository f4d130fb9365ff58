from dataclasses import replace

import numpy as np
import pytest
import timm
from helpers import geometric_augmentation, labelled, with_key_points
from safetensors.torch import save_file

from crabsight.core.geometry import centres, ellipse, sides
from crabsight.data.roles import infer_classes
from crabsight.models.proposer import BACKBONE
from crabsight.training.data.cascade import CascadeAugmenter
from crabsight.training.data.dataset import Sample
from crabsight.training.initialise import initial_model
from crabsight.training.input_size import choose_body_roi
from crabsight.training.settings import Settings

# Two crabs that nearly touch.
CRABS = [("female", [100, 200, 200, 300]), ("tail", [130, 250, 170, 300]), ("male", [210, 200, 310, 300])]


def crops(hard_negatives=()):
    pixels = np.zeros((600, 600, 3), np.uint8)
    pixels[200:300, 100:200], pixels[200:300, 210:310], pixels[450:550, 450:550] = np.eye(3) * 255
    outlines = np.array([ellipse(np.array(box)) for _, box in CRABS])
    is_part, parent = np.array([False, True, False]), np.array([-1, 0, -1])
    sample = Sample(pixels, np.array([0, 2, 1]), is_part, outlines, is_part & False, np.empty((3, 0, 2)), parent)
    info = initial_model([labelled("a", *CRABS, size=(600, 600))], Settings(start="scratch")).info
    sample = replace(sample, hard_negatives=np.reshape(hard_negatives, (-1, 4)))
    return CascadeAugmenter([sample], info, geometric_augmentation()).crops(300, np.random.default_rng(0))


def test_a_crop_is_labelled_with_its_own_crab_and_that_crabs_part():
    images, targets, _ = crops()
    shown = (targets.classes[:, 0] >= 0) & ~targets.ignored[:, 0]
    assert {tuple(row) for row in targets.classes[shown].tolist()} >= {(0, 2), (1, -1)}
    for image, (body, part), box in zip(images[shown], targets.classes[shown], targets.boxes[shown, 0], strict=True):
        x, y = centres(box).astype(int)
        assert image[y, x, body] == 255
        assert body == 0 or part == -1
    assert np.median(sides(targets.boxes[shown, 0])) == pytest.approx(90, abs=5)


def test_known_mistakes_are_shown_as_background():
    def blue_crops(batch):
        return np.count_nonzero((batch.images[:, 56, 56, 2] == 255) & (batch.targets.classes[:, 0] < 0))

    assert blue_crops(crops([[450, 450, 550, 550]])) > 30 > 5 > blue_crops(crops())


def test_a_crowded_photo_keeps_the_small_view():
    photos = [labelled("a", *CRABS, size=(1200, 900))]
    preprocess = initial_model(photos, Settings(start="scratch")).info.preprocess
    assert (preprocess.is_cascade, preprocess.input_size) == (True, 192)


@pytest.mark.parametrize("rows", [[("fish", [0, 0, 50, 50])], [("tail", [0, 0, 20, 20]), ("male", [50, 50, 90, 90])]])
def test_there_is_no_cascade_unless_all_is_a_body_or_lies_on_one(rows):
    photos = [labelled("a", *rows)]
    assert choose_body_roi(photos, infer_classes(photos), (0.5, 1.4), (16,)) is None


@pytest.mark.parametrize(
    ("bodies", "has_tail", "shows_claws"),
    [
        (("normal_male", "precocious_male"), True, True),
        (("female", "male"), False, True),
        (("female", "male"), True, False),
        (("male", "male"), False, False),
    ],
)
def test_a_crop_takes_in_the_claws_where_they_may_tell_the_class(bodies, has_tail, shows_claws):
    rows = [(bodies[0], CRABS[0][1]), *[CRABS[1]] * has_tail, (bodies[1], CRABS[2][1])]
    photos = [labelled("a", *rows, size=(600, 600))]
    assert (choose_body_roi(photos, infer_classes(photos), (0.5, 1.4), (16,)).context > 2) == shows_claws


def test_crops_keep_sizes_apart_when_scale_is_a_cue():
    photos = [labelled("a", ("female", [0, 0, 20, 20]), ("male", [50, 50, 90, 90]))]
    roi = choose_body_roi(photos, infer_classes(photos), (0.9, 1.1), (16,))
    assert roi.fixed_side == pytest.approx(0.4 * roi.context)


def test_a_run_from_imagenet_gains_an_aligner_with_those_weights(drawn, tmp_path):
    weights = timm.create_model(BACKBONE).state_dict()
    save_file(weights, file := str(tmp_path / "imagenet.safetensors"))
    aligner = initial_model(drawn, Settings(backbone_file=file)).network.aligner
    assert aligner.backbone.model.conv_stem.weight.equal(weights["conv_stem.weight"])


def test_a_run_from_bundled_aligns_tails_and_trusts_outlines_only_where_it_can_learn_them(drawn):
    def boxed(photo):
        return replace(photo, objects=tuple(replace(shape, outline=shape.box.reshape(2, 2)) for shape in photo.objects))

    outlined, boxes = (initial_model(photos, Settings()).info for photos in (drawn, [*map(boxed, drawn)]))
    assert outlined.preprocess.alignment == boxes.preprocess.alignment is not None
    assert outlined.postprocess.aligned_box_weight > boxes.postprocess.aligned_box_weight == 0
    assert initial_model(drawn, Settings(start="scratch")).network.aligner is None
    assert initial_model([*map(with_key_points, drawn)], Settings()).network.aligner is None

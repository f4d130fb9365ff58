from dataclasses import replace

import numpy as np
import pytest
from helpers import geometric_augmentation, labelled
from hypothesis import given
from hypothesis import strategies as st

from crabsight.core.classes import ObjectClass
from crabsight.core.geometry import affine, areas, bounding_box, rotation, transform
from crabsight.data.labels import LabelledObject
from crabsight.models.recipes import Augmentation
from crabsight.runtime.model_info import ModelInfo
from crabsight.training.data import photometric
from crabsight.training.data.augment import Augmenter, move_labels
from crabsight.training.data.dataset import Sample, outline_of
from crabsight.training.input_size import choose_preprocess
from crabsight.training.settings import Settings


def sample_of(shape, pixels=None):
    points = np.array([[shape.points.get(name, (np.nan, np.nan)) for name in ("hinge", "tip")]])
    return Sample(
        pixels,
        np.array([0]),
        np.array([shape.label == "tail"]),
        outline_of(shape)[None],
        np.array([shape.is_box]),
        points,
        np.array([-1]),
    )


@given(st.floats(0, 360))
def test_a_turned_disc_keeps_the_area_of_its_box(degrees):
    disc = sample_of(LabelledObject("disc", np.array([[30, 30], [70, 70]])))
    matrix = affine(rotation(degrees), np.array([50, 50]), np.array([50, 50]))
    assert areas(move_labels(disc, matrix, np.array([0, 0, 100, 100])).boxes) == pytest.approx(1600, rel=0.012)


@given(st.floats(0, 360), st.integers(0, 1000))
def test_a_turned_polygon_keeps_a_tight_box(degrees, seed):
    polygon = np.random.default_rng(seed).uniform(0, 100, (12, 2))
    matrix = affine(rotation(degrees), np.array([50, 50]), np.array([100, 100]))
    moved = move_labels(sample_of(LabelledObject("a", polygon)), matrix, np.array([0, 0, 200, 200]))
    assert moved.boxes[0] == pytest.approx(bounding_box(transform(polygon, matrix)), abs=2.5)


@pytest.mark.parametrize("extras", [{}, {"nine_views": 1, "paste_in": 1}], ids=["default", "paper"])
def test_labels_stay_on_their_pixels_through_mosaics_and_crops(extras):
    pixels = np.zeros((400, 400, 3), np.uint8)
    pixels[160:240, 150:250], pixels[180:220, 150:190] = (0, 255, 0), (255, 255, 0)
    square = LabelledObject("tail", np.array([[150, 160], [250, 160], [250, 240], [150, 240]]), {"hinge": (170, 200)})
    classes = (ObjectClass("tail", "part"),)
    info = ModelInfo(classes, choose_preprocess([labelled("a", ("tail", [0, 0, 25, 20]))], classes))
    plain = geometric_augmentation(**extras)
    images, targets, _ = Augmenter([sample_of(square, pixels)], info, plain).batch(
        24, np.random.default_rng(0), mosaic=True
    )
    present = np.nonzero((targets.classes >= 0) & ~targets.ignored & np.isfinite(targets.points[..., 0, 0]))
    assert len(present[0]) > 40
    hidden = 0
    for image, box, (hinge, _) in zip(images[present[0]], targets.boxes[present], targets.points[present], strict=True):
        x0, y0, x1, y1 = box.round().astype(int)
        assert (image[y0:y1, x0:x1, 1] == 255).mean() > 0.4
        hidden += image[int(hinge[1]), int(hinge[0])].tolist() != [255, 255, 0]
    assert hidden <= (2 if extras else 0)  # an object that is pasted in may cover a little of another


@pytest.mark.parametrize(
    "change", ["hue_and_saturation", "lighting", "glare", "blur", "gaussian_noise", "impulse_noise"]
)
def test_each_distortion_changes_a_copy(change):
    pixels = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
    augmentation = replace(geometric_augmentation(), **{change: 1})
    changed = photometric.distort(kept := pixels.copy(), augmentation, np.random.default_rng(1))
    assert (changed.shape, changed.dtype) == (pixels.shape, np.uint8)
    assert np.array_equal(kept, pixels)
    assert not np.array_equal(changed, pixels)


@pytest.mark.parametrize(("degrees", "exact"), [(0, True), (90, True), (45, False)])
def test_a_bare_box_of_a_part_is_exact_only_at_right_angles(degrees, exact):
    tail = sample_of(LabelledObject("tail", np.array([[30, 30], [70, 70]])))
    matrix = affine(rotation(degrees), np.array([50, 50]), np.array([50, 50]))
    assert (move_labels(tail, matrix, np.array([0, 0, 100, 100])).slack[0] < 0.01) == exact


def marked_views(augmentation, names=("left_spine", "right_spine", "mouth")):
    """The points, and the colour, of a square that faces up, in many augmented views."""
    pixels = np.full((400, 400, 3), (200, 60, 30), np.uint8)
    points = dict(zip(names, [(170, 200), (230, 200), (200, 170)], strict=True))
    photo = replace(
        labelled("a", size=(400, 400)), objects=(LabelledObject("box", np.array([[160, 160], [240, 240]]), points),)
    )
    info = ModelInfo((ObjectClass("box", points=names),), choose_preprocess([photo], [ObjectClass("box")]))
    sample = replace(sample_of(photo.objects[0], pixels), points=photo.truth.points_named(names))
    images, targets, _ = Augmenter([sample], info, augmentation).batch(100, np.random.default_rng(0), mosaic=False)
    whole = np.isfinite(targets.points[:, 0, 2, 0]) & (targets.classes[:, 0] == 0) & ~targets.ignored[:, 0]
    points = targets.points[whole, 0] @ (1, 1j)
    return points, np.array(
        [image[int(at.imag), int(at.real)] for image, at in zip(images[whole], points[:, 2], strict=True)]
    )


def test_left_stays_left_when_a_photo_is_flipped():
    left, right, mouth = marked_views(Augmentation())[0].T
    assert np.nanmax(np.angle((mouth - left) * (right - left).conj())) < 0
    first, second, mouth = marked_views(Augmentation(), ("a", "b", "mouth"))[0].T
    assert np.nanmax(np.angle((mouth - first) * (second - first).conj())) > 0  # so flips do happen


def test_a_point_without_its_twin_is_unlabelled_in_a_mirror():
    left, other, mouth = marked_views(Augmentation(), ("left_spine", "b", "mouth"))[0].T
    assert np.nanmax(np.angle((mouth - left) * (other - left).conj())) < 0
    assert 0.25 < np.isnan(left).mean() < 0.75


def test_each_augmentation_can_be_turned_off():
    recipe = Settings(start="scratch", flip=False, rotation=0, scale=(1, 1), colour=0).recipe
    points, colours = marked_views(recipe.augmentation, ("a", "b", "mouth"))
    across = (points[:, 1] - points[:, 0])[np.isfinite(points).all(axis=1)]
    assert across == pytest.approx(np.full(len(across), abs(across[0])), abs=1e-3)
    assert np.mean(abs(colours - (200, 60, 30)).max(axis=1) < 2) > 0.6  # noise and glare remain


def test_turns_keep_within_their_limit():
    points, _ = marked_views(Augmentation(flip=False, rotation=60))
    assert 45 < np.nanmax(abs(np.angle(points[:, 1] - points[:, 0], deg=True))) <= 60.01

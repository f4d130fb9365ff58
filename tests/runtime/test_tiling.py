import cv2
import numpy as np
import pytest
from helpers import labelled
from hypothesis import given
from hypothesis import strategies as st

from crabsight.core.classes import ObjectClass
from crabsight.core.geometry import box_iou
from crabsight.core.photos import Photo
from crabsight.data.roles import infer_classes
from crabsight.runtime.model_info import ModelInfo, PreprocessConfig, Tiling
from crabsight.runtime.pipeline import Pipeline
from crabsight.runtime.preprocess import ViewPlan, cell_grid
from crabsight.training.input_size import choose_preprocess

TILED = PreprocessConfig(320, 1200, (8,), tiling=Tiling(1200, 48))


@pytest.mark.parametrize(
    ("photo", "side", "tiling"),
    [((4032, 3024), 130, Tiling(2016, 64)), ((4032, 3024), 600, None), ((1024, 768), 20, None)],
)
def test_tiles_are_chosen_only_for_small_objects_in_large_photos(photo, side, tiling):
    photos = [labelled("a", ("female", [0, 0, side, side]), ("male", [0, 0, side, side]), size=photo)]
    assert choose_preprocess(photos, infer_classes(photos)).tiling == tiling


def test_large_bodies_lower_the_scale_of_the_tiles_but_do_not_cancel_them():
    photos = [labelled("a", ("female", [0, 0, 400, 400]), ("tail", [0, 0, 45, 45]), size=(4032, 3024))]
    assert choose_preprocess(photos, infer_classes(photos), 640, (8, 16, 32)).tiling == Tiling(2528, 160)


@given(st.integers(1, 1200))
def test_tiles_cover_a_photo_once_and_keep_their_margins(height):
    plan = ViewPlan.of(1200, height, TILED)
    cells, chosen = plan.cells()
    for axis, side in enumerate((1200, height)):
        lines = np.unique(cells[:, axis])
        assert lines[0] <= 4 <= side - 4 <= lines[-1] or side < 8
        assert np.diff(lines).max() < 16
    assert len(cells) == len(np.unique(cells[:, 0])) * len(np.unique(cells[:, 1]))
    for (left, _), own in zip(plan.corners, np.split(cells, np.cumsum([*map(len, chosen)])), strict=False):
        assert left == 0 or own[:, 0].min() - left >= 48 - 8
        assert left == 880 or left + 320 - own[:, 0].max() >= 48 - 8


def blob_finder(views):
    """A network that reports the bright square under each cell, as far as it shows in this view."""
    (view,) = views
    _, names, stats, _ = cv2.connectedComponentsWithStats(np.uint8(view[..., 0] > 200))
    cells = cell_grid(*view.shape[:2], (8,))
    under = names[cells[:, 1].astype(int), cells[:, 0].astype(int)]
    corners = np.stack([stats[under, :2], stats[under, :2] + stats[under, 2:4]] * 2, axis=1)
    return 0.9 * (under > 0)[None, :, None], ((corners - cells[:, None, :2]) / 8).reshape(1, -1, 1, 8)


def test_objects_on_seams_are_found_once_and_whole():
    pixels = np.zeros((1800, 2400, 3), np.uint8)
    boxes = np.array([[x, y, x + 70, y + 70] for x in range(10, 2300, 106) for y in range(10, 1700, 106)])
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1] = 255
    found = Pipeline(ModelInfo((ObjectClass("crab"),), TILED), [blob_finder]).predict(Photo.of(pixels), 0.5)
    assert len(found) == len(boxes)
    assert box_iou(boxes, found.boxes).max(axis=1).min() > 0.9

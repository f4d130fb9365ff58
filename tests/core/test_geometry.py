import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crabsight.core.geometry import affine, box_iou, rotation, transform, warp
from crabsight.runtime.model_info import PreprocessConfig, RoiRefinement
from crabsight.runtime.preprocess import roi_crop, whole_views

boxes = st.tuples(*[st.floats(-500, 500)] * 2, *[st.floats(1, 500)] * 2).map(
    lambda box: np.array([[box[0], box[1], box[0] + box[2], box[1] + box[3]]])
)


def spot(width, height, x, y, radius):
    rows, columns = np.mgrid[:height, :width] + 0.5
    light = 255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * radius**2))
    return np.repeat(light.astype(np.uint8)[..., None], 3, axis=2)


def centre_of_light(pixels):
    light = np.maximum(pixels[..., 0].astype(float) - 120, 0)  # above the grey of any padding
    rows, columns = np.indices(light.shape) + 0.5
    return np.array([(columns * light).sum(), (rows * light).sum()]) / light.sum()


@given(boxes, boxes)
def test_iou_is_symmetric_bounded_and_one_for_itself(first, second):
    assert 0 <= box_iou(first, second).item() == box_iou(second, first).item() <= 1 + 1e-9
    assert box_iou(first, first).item() == pytest.approx(1)


def test_iou_of_half_covered_squares_is_a_third():
    assert box_iou(np.array([[0, 0, 2, 2]]), np.array([[1, 0, 3, 2]])).item() == pytest.approx(1 / 3)


@given(st.floats(0, 360), st.floats(0.6, 2), st.sampled_from([-1, 1]))
def test_pixels_and_points_move_together(degrees, scale, flip):
    matrix = affine(rotation(degrees) @ np.diag([flip * scale, scale]), np.array([40, 30]), np.array([60, 60]))
    moved = warp(spot(80, 60, 47.3, 24.6, 5), matrix, 120, 120)
    assert centre_of_light(moved) == pytest.approx(transform(np.array([47.3, 24.6]), matrix), abs=0.1)


@given(st.integers(100, 700), st.integers(100, 700))
def test_whole_view_maps_back_to_the_photo(width, height):
    (view,), plan = whole_views(spot(width, height, 0.4 * width, 0.6 * height, 18), PreprocessConfig(192, 192, (16,)))
    assert max(view.shape) == 192
    assert view.shape[0] % 16 == view.shape[1] % 16 == 0
    assert centre_of_light(view) / plan.scale == pytest.approx((0.4 * width, 0.6 * height), abs=0.5)


@given(st.floats(50, 200), st.floats(50, 200))
def test_close_view_maps_back_to_the_photo(width, height):
    view, zoom, origin = roi_crop(
        spot(300, 300, 52, 61, 8), np.array([30, 40, 30 + width, 40 + height]), RoiRefinement()
    )
    assert centre_of_light(view) / zoom + origin == pytest.approx((52, 61), abs=0.5)

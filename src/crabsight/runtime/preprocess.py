"""Pre-processing: photos to network inputs. Validation, INT8 calibration and detection all come through here."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import PADDING_GREY, warp
from crabsight.runtime.model_info import PreprocessConfig, RoiRefinement
from crabsight.runtime.postprocess import anchors_of

_SHORT_SIDES = (9 / 16, 3 / 4, 1)  # few shapes, because OpenVINO compiles the network once for each


def round_up(size: float, step: int = 16) -> int:
    return math.ceil(size / step) * step


@dataclass(frozen=True, eq=False)
class ViewPlan:
    """How photos of one size are shown: scaled, then as one view or as tiles, padded at the right and bottom."""

    preprocess: PreprocessConfig
    scaled_size: tuple[int, int]
    scale: Array  # along x and y
    corners: Array  # (views, 2): left and top of each, in the scaled photo. Neighbours overlap by two margins or more.
    view_size: tuple[int, int]

    @staticmethod
    @lru_cache(maxsize=16)
    def of(width: int, height: int, preprocess: PreprocessConfig) -> ViewPlan:
        size, scale = preprocess.input_size, preprocess.photo_size / max(width, height)
        scaled = max(1, round(width * scale)), max(1, round(height * scale))
        step = size - 2 * (preprocess.tiling.margin if preprocess.tiling else 0)
        spans = (max(0, side - size) for side in scaled)
        lefts, tops = (np.linspace(0, span, math.ceil(span / step) + 1, dtype=int) for span in spans)
        allowed = [
            round_up(share * size, preprocess.size_step) for share in ((1,) if preprocess.square else _SHORT_SIDES)
        ]
        view_width, view_height = (next(length for length in allowed if length >= min(side, size)) for side in scaled)
        corners = np.array([(left, top) for top in tops for left in lefts])
        return ViewPlan(preprocess, scaled, np.divide(scaled, (width, height)), corners, (view_width, view_height))

    def views(self, pixels: Pixels) -> list[Pixels]:
        scaled, (width, height) = _resized(pixels, self.scaled_size, self.preprocess.supersampling), self.view_size
        if self.scaled_size == self.view_size:
            return [scaled]
        views = []
        for left, top in self.corners.tolist():
            tile = scaled[top : top + height, left : left + width]
            bottom, right = height - tile.shape[0], width - tile.shape[1]
            views.append(cv2.copyMakeBorder(tile, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=PADDING_GREY))
        return views

    @lru_cache(maxsize=16)  # noqa: B019
    def anchors(self, points: int) -> tuple[Array, list[Array]]:
        """`cells`, as anchors in the pixels of the photo."""
        cells, chosen = self.cells()
        return anchors_of(cells, points) / np.tile(self.scale, 2 + points), chosen

    def cells(self) -> tuple[Array, list[Array]]:
        """The cells that answer for the scaled photo, as in `cell_grid`, and which of each view's cells they are.

        Where tiles overlap, a place belongs to the tile whose middle is nearest. The cells then cover the photo once,
        as if one network had seen all of it, so that a seam needs no merging of its own.
        """
        grid, cells, chosen = cell_grid(*self.view_size[::-1], self.preprocess.strides), [], []
        for index, corner in enumerate(self.corners):
            placed = grid + np.array([*corner, 0], np.float32)
            chosen.append(np.flatnonzero(self.nearest_view(placed[:, :2]) == index))
            cells.append(placed[chosen[-1]])
        return np.concatenate(cells), chosen

    def nearest_view(self, points: Array) -> Array:
        """For each of (n, 2) points in the scaled photo, the view with the nearest middle."""
        return np.square(points[:, None] - self.corners - self.preprocess.input_size / 2).sum(axis=2).argmin(axis=1)


def whole_views(pixels: Pixels, preprocess: PreprocessConfig) -> tuple[list[Pixels], ViewPlan]:
    plan = ViewPlan.of(pixels.shape[1], pixels.shape[0], preprocess)
    return plan.views(pixels), plan


def roi_crop(pixels: Pixels, box: Iterable[float], roi: RoiRefinement) -> tuple[Pixels, float, tuple[float, float]]:
    """Crop a square about `box`. A point in the crop, divided by `zoom`, plus `origin`, is that point in `pixels`."""
    x0, y0, x1, y1 = box
    zoom = roi_crop_zoom(pixels, (x0, y0, x1, y1), roi)
    left, top = (x0 + x1 - roi.size / zoom) / 2, (y0 + y1 - roi.size / zoom) / 2
    return warp_crop(pixels, np.array([[zoom, 0, -zoom * left], [0, zoom, -zoom * top]]), roi), zoom, (left, top)


def roi_crop_zoom(pixels: Pixels, box: Sequence[float], roi: RoiRefinement) -> float:
    x0, y0, x1, y1 = box
    return roi.size / (roi.fixed_side * max(pixels.shape) if roi.fixed_side else max(x1 - x0, y1 - y0, 1) * roi.context)


def upright_crop(pixels: Pixels, shape: Sequence[float], roi: RoiRefinement) -> tuple[Pixels, Array]:
    """A crop of a tail with its tip at the top, and the map to `pixels` from the crop's middle, in its sides.

    `shape` is the tail's box, hinge and tip.
    """
    x0, y0, x1, y1, hinge_x, hinge_y, tip_x, tip_y = shape
    side, angle = max(x1 - x0, y1 - y0, 1) * roi.context, math.atan2(tip_x - hinge_x, hinge_y - tip_y)
    cos, sin, x, y = math.cos(angle), math.sin(angle), (x0 + x1) / 2, (y0 + y1) / 2
    matrix = np.array([[cos, sin, side / 2 - cos * x - sin * y], [-sin, cos, side / 2 + sin * x - cos * y]])
    back = np.array([[side * cos, -side * sin, x], [side * sin, side * cos, y]])
    return warp_crop(pixels, matrix * (roi.size / side), roi), back


def warp_crop(pixels: Pixels, matrix: Array, roi: RoiRefinement) -> Pixels:
    """`matrix` maps `pixels` to the crop."""
    finer = min(roi.supersampling, max(1, round(1 / math.hypot(*matrix[0, :2].tolist()))))
    crop = warp(pixels, finer * matrix, finer * roi.size, finer * roi.size)
    return crop if finer == 1 else cv2.resize(crop, (roi.size,) * 2, interpolation=cv2.INTER_AREA)


def _resized(pixels: Pixels, size: tuple[int, int], supersampling: int) -> Pixels:
    """Averaging is fast only by a whole factor."""
    finer = min(supersampling, max(1, round(pixels.shape[1] / size[0])))
    sampled = cv2.resize(pixels, (finer * size[0], finer * size[1]))
    return sampled if finer == 1 else cv2.resize(sampled, size, interpolation=cv2.INTER_AREA)


@lru_cache(maxsize=8)
def roi_anchors(roi: RoiRefinement, strides: tuple[int, ...], points: int, centre: float) -> tuple[Array, Array]:
    """Those of a crop's cells, and 1 for each within `centre` of the middle, in sides of its proposal."""
    cells = cell_grid(roi.size, roi.size, strides)
    middle = np.abs(cells[:, :2] - roi.size / 2).max(axis=1) < centre * roi.size / roi.context
    return anchors_of(cells, points), middle.astype(np.float32)


@lru_cache(maxsize=32)
def cell_grid(height: int, width: int, strides: tuple[int, ...]) -> Array:
    """(cells, 3): centre x, centre y and stride of each output cell, level by level and row by row."""
    levels = []
    for stride in strides:
        rows, columns = np.mgrid[: math.ceil(height / stride), : math.ceil(width / stride)].reshape(2, -1)
        levels.append(np.column_stack([columns + 0.5, rows + 0.5, np.ones_like(rows)]) * stride)
    return np.concatenate(levels).astype(np.float32)

"""Photos to network inputs. Validation, INT8 calibration and detection all come through here."""

import math
from functools import lru_cache
from itertools import product

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import PADDING_GREY, warp
from crabsight.runtime.model_info import CloseUp, Framing

SIZE_STEP = 16  # every network input is a multiple of this along both sides
_SHORT_SIDES = (9 / 16, 3 / 4, 1)  # few shapes, because OpenVINO compiles the network once for each


def round_up(size: float, step: int = SIZE_STEP) -> int:
    return math.ceil(size / step) * step


def whole_views(pixels: Pixels, framing: Framing) -> tuple[list[Pixels], Array]:
    """The photo as one view or as tiles, padded at the right and bottom. Also returns the (x, y) scale applied."""
    (height, width), size = pixels.shape[:2], framing.input_size
    scaled = scaled_size(width, height, framing)
    pixels = cv2.resize(pixels, scaled, interpolation=cv2.INTER_LINEAR)
    views = [pixels[y : y + size, x : x + size] for y, x in tile_corners(*scaled, framing)]
    return [_padded(view, framing) for view in views], np.array([scaled[0] / width, scaled[1] / height])


def scaled_size(width: int, height: int, framing: Framing) -> tuple[int, int]:
    scale = framing.photo_size / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


@lru_cache(maxsize=32)
def tile_corners(width: int, height: int, framing: Framing) -> list[tuple[int, ...]]:
    """(top, left) of each view of a scaled photo. Neighbours overlap by at least two margins."""
    step = framing.input_size - 2 * (framing.tiling.margin if framing.tiling else 0)
    spans = [max(0, side - framing.input_size) for side in (height, width)]
    return list(product(*(np.linspace(0, span, math.ceil(span / step) + 1, dtype=int).tolist() for span in spans)))


@lru_cache(maxsize=32)
def photo_cells(width: int, height: int, framing: Framing) -> tuple[Array, list[Array]]:
    """The cells that answer for a scaled photo, as in `cell_grid`, and which of each view's cells they are.

    Where tiles overlap, a place belongs to the tile whose middle is nearest. The cells then cover the photo once,
    as if one network had seen all of it, so that a seam needs no merging of its own.
    """
    size, corners = framing.input_size, np.array(tile_corners(width, height, framing))[:, ::-1]
    grid = cell_grid(*(_padded_side(min(side, size), framing) for side in (height, width)), framing.strides)
    cells, chosen = [], []
    for index, corner in enumerate(corners):
        placed = grid + np.array([*corner, 0], np.float32)
        chosen.append(np.flatnonzero(nearest_tile(placed[:, :2], corners, framing) == index))
        cells.append(placed[chosen[-1]])
    return np.concatenate(cells), chosen


def nearest_tile(points: Array, corners: Array, framing: Framing) -> Array:
    """For each of (n, 2) points, which of the tiles at these (x, y) corners has the nearest middle."""
    return np.square(points[:, None] - corners - framing.input_size / 2).sum(axis=2).argmin(axis=1)


def _padded(view: Pixels, framing: Framing) -> Pixels:
    bottom, right = (_padded_side(side, framing) - side for side in view.shape[:2])
    if not bottom and not right:
        return np.ascontiguousarray(view)
    return cv2.copyMakeBorder(view, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=PADDING_GREY)


@lru_cache(maxsize=256)
def _padded_side(side: int, framing: Framing) -> int:
    allowed = (round_up(share * framing.input_size) for share in ((1,) if framing.square else _SHORT_SIDES))
    return next(size for size in allowed if size >= side)


def close_view(pixels: Pixels, box: Array, close_up: CloseUp) -> tuple[Pixels, float, Array]:
    """Crop a square about `box`. A point in the crop, divided by `zoom`, plus `origin`, is that point in `pixels`."""
    x0, y0, x1, y1 = box.tolist()
    side = max(x1 - x0, y1 - y0, 1) * close_up.context
    zoom, left, top = close_up.size / side, (x0 + x1 - side) / 2, (y0 + y1 - side) / 2
    matrix = np.array([[zoom, 0, -zoom * left], [0, zoom, -zoom * top]])
    return warp(pixels, matrix, close_up.size, close_up.size), zoom, np.array([left, top])


@lru_cache(maxsize=32)
def cell_grid(height: int, width: int, strides: tuple[int, ...]) -> Array:
    """(cells, 3): centre x, centre y and stride of each output cell, level by level and row by row."""
    levels = []
    for stride in strides:
        rows, columns = np.mgrid[: math.ceil(height / stride), : math.ceil(width / stride)].reshape(2, -1)
        levels.append(np.column_stack([columns + 0.5, rows + 0.5, np.ones_like(rows)]) * stride)
    return np.concatenate(levels).astype(np.float32)

"""Photos to network inputs. Validation, INT8 calibration and detection all come through here."""

import math
from functools import lru_cache

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import PADDING_GREY, warp
from crabsight.runtime.model_info import CloseUp

SIZE_STEP = 16  # every network input is a multiple of this along both sides
_SHORT_SIDES = (9 / 16, 3 / 4, 1)  # few shapes, because OpenVINO compiles the network once for each


def round_up(size: float, step: int = SIZE_STEP) -> int:
    return math.ceil(size / step) * step


def whole_view(pixels: Pixels, input_size: int) -> tuple[Pixels, Array]:
    """Fit a photo to `input_size` and pad it at the right or bottom. Also returns the (x, y) scale applied."""
    height, width = pixels.shape[:2]
    new_width, new_height = (max(1, round(side * input_size / max(width, height))) for side in (width, height))
    view = cv2.resize(pixels, (new_width, new_height), interpolation=cv2.INTER_LINEAR)
    allowed = [round_up(share * input_size) for share in _SHORT_SIDES]
    right, bottom = (next(size for size in allowed if size >= side) - side for side in (new_width, new_height))
    view = cv2.copyMakeBorder(view, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=PADDING_GREY)
    return view, np.array([new_width / width, new_height / height])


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

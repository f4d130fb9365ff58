"""Boxes and affine maps.

Coordinates are continuous: pixel (column, row) covers [column, column + 1) x [row, row + 1).
A box is (x0, y0, x1, y1). An affine map is a (2, 3) matrix.
"""

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels

PADDING_GREY = (114, 114, 114)


def bounding_box(points: Array) -> Array:
    """(..., n, 2) points to their (..., 4) boxes."""
    return np.concatenate([points.min(axis=-2), points.max(axis=-2)], axis=-1)


def corners(box: Array) -> Array:
    return box[[[0, 1], [2, 1], [2, 3], [0, 3]]]


def sides(boxes: Array) -> Array:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def areas(boxes: Array) -> Array:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def ellipse(box: Array, count: int = 32) -> Array:
    """(count, 2) points on the ellipse inside `box`."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return centres(box) + np.column_stack([np.cos(angles), np.sin(angles)]) * sides(box) / 2


def intersection_area(first: Array, second: Array) -> Array:
    """The area that each of (n, 4) boxes shares with each of (m, 4), as (n, m)."""
    # With the axis outermost: NumPy is several times slower over an innermost dimension of two.
    rows, columns = first.T[:, :, None], np.ascontiguousarray(second.T)[:, None]
    shared = np.minimum(rows[2:], columns[2:], order="C") - np.maximum(rows[:2], columns[:2], order="C")
    np.maximum(shared, 0, out=shared)
    return shared[0] * shared[1]


def coverage(inner: Array, outer: Array) -> Array:
    """The share of each of (n, 4) `inner` boxes that lies within each of (m, 4) `outer` ones, as (n, m)."""
    return intersection_area(inner, outer) / np.maximum(areas(inner), 1e-9)[:, None]


def box_iou(first: Array, second: Array) -> Array:
    """Intersection over union of each of (n, 4) boxes with each of (m, 4), as (n, m)."""
    shared = intersection_area(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-9)


def affine(linear: Array, source: Array, target: Array) -> Array:
    """The map that applies the (2, 2) `linear` about `source` and lands that point on `target`."""
    return np.column_stack([linear, target - linear @ source])


def rotation(degrees: float) -> Array:
    """The (2, 2) turn from +x towards +y."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def transform(points: Array, matrix: Array) -> Array:
    return points @ matrix[:, :2].T + matrix[:, 2]


def warp(pixels: Pixels, matrix: Array, width: int, height: int) -> Pixels:
    """Move pixels exactly as `transform` moves points."""
    by_index = np.array(
        [[a, b, c + (a + b - 1) / 2] for a, b, c in matrix.tolist()]
    )  # OpenCV counts from pixel centres
    return cv2.warpAffine(pixels, by_index, (width, height), flags=cv2.INTER_LINEAR, borderValue=PADDING_GREY)

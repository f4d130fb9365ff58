"""Find photos that are copies of one another, though flipped, turned by any angle, recoloured or recompressed.

Three sieves, each dearer than the last. A spectrum of rings about the centre, which no flip or turn changes,
proposes a few neighbours. Correlating the rings finds the turn. The aligned thumbnails must then agree
everywhere, which is what keeps different crabs on one belt apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.geometry import affine, rotation, warp
from crabsight.core.photos import Photo

THUMBNAIL_SIDE = 112
_RINGS, _SPOKES, _HARMONICS = 12, 96, 7
_DISC_RADIUS = 0.36  # in square roots of the picture's area, which fits inside a 16:9 frame
_NEIGHBOURS = 6
_MIN_CORRELATION = 0.88
_MAX_LOCAL_DIFFERENCE = 0.7  # in standard deviations of the picture


@dataclass(frozen=True, eq=False)
class _Disc:
    """The middle of a thumbnail, unrolled."""

    photo: int
    grey: Array  # the whole thumbnail, smoothed; 0 marks the corners that a rotation filled in
    radius: float
    spectrum: Array  # (rings, spokes / 2 + 1), of unit energy


def thumbnail(photo: Photo) -> Array:
    return cv2.cvtColor(photo.shrunk(THUMBNAIL_SIDE).pixels, cv2.COLOR_RGB2GRAY)


def find_copies(thumbnails: Sequence[Array]) -> list[tuple[int, int]]:
    """Pairs of indices, enough to connect each family of copies."""
    discs = [disc for index, grey in enumerate(thumbnails) for disc in _discs(index, grey)]
    pairs = set()
    for first, second in _neighbours(discs):
        pair = first.photo, second.photo
        if pair[0] != pair[1] and pair not in pairs and _same_picture(first, second):
            pairs.add(pair)
    return sorted(pairs)


def _discs(index: int, grey: Array) -> Iterator[_Disc]:
    """One disc, or two for a turned photo, whose frame may or may not have grown to hold it."""
    picture = _without_filled_corners(grey)
    smooth = np.maximum(cv2.GaussianBlur(grey, (0, 0), 1.3), 1)
    marked = smooth * cv2.erode(picture, np.ones((7, 7), np.uint8), borderValue=(1,))
    centre = ((grey.shape[1] - 1) / 2, (grey.shape[0] - 1) / 2)
    for area in {grey.size, int(picture.sum())}:
        radius = _DISC_RADIUS * area**0.5
        flags = cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
        rings = cv2.warpPolar(smooth, (_RINGS, _SPOKES), centre, radius, flags).T.astype(np.float32)
        spectrum = np.fft.rfft((rings - rings.mean()) * np.sqrt(np.arange(_RINGS, dtype=np.float32))[:, None])
        if (energy := np.fft.irfft((abs(spectrum) ** 2).sum(axis=0))[0]) > 1:  # a blank photo is like no other
            yield _Disc(index, marked, radius, spectrum / np.sqrt(energy))


def _without_filled_corners(grey: Array) -> Array:
    """1 on the picture, 0 on any flat fill that reaches all four corners."""
    whole = np.ones_like(grey)
    corners = grey[[0, 0, -1, -1], [0, -1, 0, -1]]
    if np.ptp(corners) > 6:
        return whole
    picture = cv2.findNonZero((abs(grey.astype(np.int16) - int(np.median(corners))) > 10).astype(np.uint8))
    if picture is None:
        return whole
    mask = cv2.fillConvexPoly(np.zeros_like(grey), cv2.convexHull(picture), (1,))
    mask = cv2.erode(mask, np.ones((2, 2), np.uint8), borderValue=(1,))  # the hull includes its blurred rim
    return mask if mask.mean() > 0.35 else whole


def _neighbours(discs: Sequence[_Disc]) -> Iterator[tuple[_Disc, _Disc]]:
    if len(discs) < 2:
        return
    features = np.array([np.sqrt(abs(disc.spectrum[:, :_HARMONICS])).ravel() for disc in discs], np.float32)
    features -= features.mean(axis=0)  # what every photo shares, such as the belt, tells nothing
    features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-9)
    count, pairs = min(_NEIGHBOURS + 1, len(discs)), set()
    for start in range(0, len(discs), 256):
        nearest = np.argpartition(features[start : start + 256] @ features.T, -count, axis=1)[:, -count:]
        pairs |= {
            (min(row, other), max(row, other)) for row, found in enumerate(nearest.tolist(), start) for other in found
        }
    yield from ((discs[first], discs[second]) for first, second in sorted(pairs))


def _same_picture(first: _Disc, second: _Disc) -> bool:
    # Row 0 correlates the rings as they are and row 1 mirrored, at every quarter of a spoke.
    products = [(first.spectrum * other).sum(axis=0) for other in (second.spectrum.conj(), second.spectrum)]
    correlation = 4 * np.fft.irfft(products, 4 * _SPOKES)
    mirrored, shift = np.unravel_index(correlation.argmax(), correlation.shape)
    if correlation[mirrored, shift] < _MIN_CORRELATION:
        return False
    linear = rotation(90 * int(shift) / _SPOKES) @ np.diag([1, -1 if mirrored else 1]) * first.radius / second.radius
    centres = np.array(second.grey.shape[::-1]) / 2, np.array(first.grey.shape[::-1]) / 2
    difference = _largest_difference(first.grey, second.grey, affine(linear, *centres))
    if 1 <= difference / _MAX_LOCAL_DIFFERENCE < 3 and not (first.grey.all() and second.grey.all()):
        # The scale of a turned copy is only known to a few percent, which is enough to blur fine texture.
        zooms = (affine(linear * zoom, *centres) for zoom in (0.98, 1.02, 0.96, 1.04))
        return any(_largest_difference(first.grey, second.grey, matrix) < _MAX_LOCAL_DIFFERENCE for matrix in zooms)
    return difference < _MAX_LOCAL_DIFFERENCE


def _largest_difference(first: Array, second: Array, matrix: Array) -> float:
    """Over the patches that both thumbnails show once `matrix` has moved the second onto the first."""
    height, width = first.shape
    aligned = warp(second, matrix, width, height).astype(np.float32)
    shared = (warp((second == 0) * np.uint8(114), matrix, width, height) == 0) & (first > 0)
    if shared.sum() < 100:
        return np.inf
    # A bent line from one's brightness to the other's allows for gain, gamma and burnt-out highlights.
    source, target = aligned[shared] / 255, first[shared].astype(np.float32)
    powers = np.stack([np.ones_like(source), source, source * source]).astype(np.float64)
    difference = np.zeros((height, width), np.float32)
    difference[shared] = target - np.linalg.solve(powers @ powers.T + 1e-6 * np.eye(3), powers @ target) @ powers
    return float(cv2.blur(abs(difference), (7, 7)).max() / max(target.std(), 1))

"""Telling when crabs are probably too small for a model, which would otherwise just report fewer, or none."""

from itertools import product

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.detections import Detections
from crabsight.core.geometry import sides
from crabsight.core.photos import Photo
from crabsight.runtime.detector import Detector

_FEWEST_PIXELS = 24  # along a body's side, in the full-size photo
_ZOOM = 3
_SURE = 0.3  # of the way from the threshold to 1: nine more looks give nine more chances of a false crab


def too_small(detector: Detector, photo: Photo, found: Detections) -> bool:
    """Whether most crabs in `found` are smaller than the model learnt or, if there are none, a zoom shows such."""
    threshold, (height, width) = detector.info.threshold, photo.pixels.shape[:2]
    if len(small := _are_small(detector, photo, found[found.scores >= threshold], 1)):
        return bool(small.mean() > 0.5)
    if min(height, width) < _ZOOM * _FEWEST_PIXELS:
        return False
    for row, column in product((1, 0, 2), repeat=2):
        tile = np.array_split(np.array_split(photo.pixels, _ZOOM)[row], _ZOOM, axis=1)[column]
        closer = detector(Photo.of(np.ascontiguousarray(tile)), threshold + _SURE * (1 - threshold))
        if _are_small(detector, photo, closer, photo.width / width).any():
            return True
    return False


def _are_small(detector: Detector, photo: Photo, found: Detections, scale: float) -> Array:
    """For each body. `scale` takes its box to the full-size photo. The frame's edge may cut its shorter side."""
    learnt = detector.info.trained_on.get("sizes", {})
    bodies = found[np.isin(found.labels, [name for name in learnt if name not in detector.info.part_names])]
    least = np.array([learnt[label][0] for label in bodies.labels]) * max(photo.width, photo.height)
    return scale * sides(bodies.boxes).max(axis=1) < np.maximum(least, _FEWEST_PIXELS)


class SizeCheck:
    """`too_small` for a run of photos or frames. After four empty ones, only the 8th, 16th and so on get a zoom."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._empty, self.too_small = detector, 0, False

    def add(self, photo: Photo, found: Detections) -> bool:
        """Whether this is the first that shows crabs too small."""
        is_empty = not (found.scores >= self._detector.info.threshold).any()
        self._empty += is_empty
        if self.too_small or (is_empty and self._empty > 4 and self._empty.bit_count() > 1):
            return False
        self.too_small = too_small(self._detector, photo, found)
        return self.too_small

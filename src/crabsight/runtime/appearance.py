"""Re-identifying a crab by its appearance, while it lies as it lay. Neither way survives a turn."""

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import centres, sides
from crabsight.runtime.model_info import RoiRefinement
from crabsight.runtime.preprocess import roi_crop

ALIKE = 0.7  # a product of descriptors above which two crabs may be one
_DESCRIPTOR, _TEMPLATE, _SEARCH = 20, 32, 6  # pixels: two sides, and how far a template may slide
_CONTEXT = 1.3  # in body sizes
_WINDOW = cv2.createHanningWindow((_DESCRIPTOR, _DESCRIPTOR), cv2.CV_32F)[..., None] ** 0.5


def describe(pixels: Pixels, boxes: Array) -> Array:
    """(n, d) unit vectors: quick enough for every frame, but a loose box lowers their product."""
    descriptors = np.empty((len(boxes), _DESCRIPTOR**2 * 3), np.float32)
    for row, box in zip(descriptors, boxes, strict=True):
        row[:] = (_detail(pixels, centres(box), _CONTEXT * sides(box).max(), _DESCRIPTOR) * _WINDOW).ravel()
    return descriptors / np.maximum(np.linalg.norm(descriptors, axis=1, keepdims=True), 1e-6)


class Template:
    """Slower and surer, because it is aligned with what it is compared to."""

    def __init__(self, pixels: Pixels, box: Array) -> None:
        self._span = float(sides(box).max())
        self._detail = _detail(pixels, centres(box), self._span, _TEMPLATE)

    def correlation(self, pixels: Pixels, box: Array) -> float:
        side = _TEMPLATE + 2 * _SEARCH
        around = _detail(pixels, centres(box), self._span * side / _TEMPLATE, side)
        return float(cv2.matchTemplate(around, self._detail, cv2.TM_CCOEFF_NORMED).max()) if self._detail.any() else 0


def _detail(pixels: Pixels, centre: Array, span: float, side: int) -> Array:
    """A square of `span` pixels at `side`, without the broad shape that any two crabs share."""
    crop = roi_crop(pixels, [*(centre - span / 2), *(centre + span / 2)], RoiRefinement(side, 1, supersampling=3))[0]
    smooth = cv2.blur(crop.astype(np.float32), (2, 2))
    return smooth - cv2.blur(smooth, (5, 5))

"""Re-identifying a crab by its appearance, while it lies as it lay. Neither way survives a turn."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import centres, sides
from crabsight.runtime.model_info import RoiRefinement
from crabsight.runtime.preprocess import roi_crop

ALIKE = 0.7  # a product of descriptors above which two crabs may be one
_DESCRIPTOR = 20  # pixels along a side
_SEARCH = 0.19  # how far a template may slide, in its sides
_SPANS_AN_OCTAVE = 8  # so a span is rounded by no more than a box varies anyway
_NOISE = 2  # grey levels of contrast, which are not amplified
_CONTEXT = 1.3  # in body sizes
_WINDOW = cv2.createHanningWindow((_DESCRIPTOR, _DESCRIPTOR), cv2.CV_32F)[..., None] ** 0.5


def describe(pixels: Pixels, boxes: Array) -> Array:
    """(n, d) unit vectors: quick enough for every frame, but a loose box lowers their product."""
    descriptors = np.empty((len(boxes), _DESCRIPTOR**2 * 3), np.float32)
    for row, box in zip(descriptors, boxes, strict=True):
        row[:] = (_detail(pixels, centres(box), _CONTEXT * sides(box).max(), _DESCRIPTOR) * _WINDOW).ravel()
    return descriptors / np.maximum(np.linalg.norm(descriptors, axis=1, keepdims=True), 1e-6)


class Template:
    """Slower and surer, because it is aligned with what it is compared to. `side` is in pixels.

    With `round_span`, crabs of about one size have one span, and share a crop in `correlations`. With
    `normalise_contrast`, the edge of a hand cannot outweigh the faint marks of a dark crab.
    """

    def __init__(
        self, pixels: Pixels, box: Array, side: int = 32, *, round_span: bool = False, normalise_contrast: bool = False
    ) -> None:
        self._span, self._side = float(sides(box).max()), side
        self._crop = _normalised_detail if normalise_contrast else _detail
        if round_span:
            self._span = 2 ** (round(_SPANS_AN_OCTAVE * math.log2(max(self._span, 1))) / _SPANS_AN_OCTAVE)
        self._detail = self._crop(pixels, centres(box), self._span, side)

    def correlation(self, pixels: Pixels, box: Array) -> float:
        return self._match(self._search_area(pixels, box)).max().item()

    @staticmethod
    def correlations(templates: Sequence[Template], pixels: Pixels, box: Array) -> Array:
        """The `correlation` of each."""
        kinds = {(own._span, own._side, own._crop): own for own in templates}
        areas = {kind: own._search_area(pixels, box) for kind, own in kinds.items()}
        return np.array([own._match(areas[own._span, own._side, own._crop]).max() for own in templates])

    def locate(self, pixels: Pixels, box: Array) -> tuple[float, Array]:
        """The best correlation near the middle of `box`, and where the template's middle then lies."""
        correlations = self._match(self._search_area(pixels, box))
        _, best, _, (x, y) = cv2.minMaxLoc(correlations)
        peak = np.array([_peak(correlations[y], x), _peak(correlations[:, x], y)])
        return best, centres(box) + (peak - len(correlations) // 2) * self._span / self._side

    def _search_area(self, pixels: Pixels, box: Array) -> Array:
        side = self._side + 2 * round(_SEARCH * self._side)
        return self._crop(pixels, centres(box), self._span / self._side * side, side)

    def _match(self, area: Array) -> Array:
        if not self._detail.any():  # OpenCV finds a blank template everywhere
            return np.zeros((1, 1))
        return cv2.matchTemplate(area, self._detail, cv2.TM_CCOEFF_NORMED)


def _peak(values: Array, at: int) -> float:
    """Between samples, by a parabola."""
    if not 0 < at < len(values) - 1:
        return at
    before, best, after = values[at - 1 : at + 2].tolist()
    return at + (after - before) / max(2 * (2 * best - before - after), 1e-9)


def _detail(pixels: Pixels, centre: Array, span: float, side: int) -> Array:
    """A square of `span` pixels at `side`, without the broad shape that any two crabs share."""
    crop = roi_crop(pixels, [*(centre - span / 2), *(centre + span / 2)], RoiRefinement(side, 1, supersampling=3))[0]
    smooth = cv2.blur(crop.astype(np.float32), (2, 2))
    return smooth - cv2.blur(smooth, (5, 5))


def _normalised_detail(pixels: Pixels, centre: Array, span: float, side: int) -> Array:
    """Local contrast normalisation."""
    detail = _detail(pixels, centre, span, side)
    energy = cv2.blur(np.einsum("yxc,yxc->yx", detail, detail) / 3, (5, 5))
    return detail / (np.sqrt(np.abs(energy)) + _NOISE)[..., None]

"""The last stage of a cascade: each tail is turned upright and measured again."""

from collections.abc import Sequence

import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import bounding_box
from crabsight.runtime.model_info import ModelInfo
from crabsight.runtime.postprocess import CROPS_A_BATCH, Candidate, Infer
from crabsight.runtime.preprocess import upright_crop

_MIRROR = np.array([-1, 1])


class TailAligner:
    def __init__(self, info: ModelInfo, infer: Infer) -> None:
        assert info.preprocess.alignment
        self._roi, self._infer, config = info.preprocess.alignment, infer, info.postprocess
        self._tail_ids = {index for index, object_class in enumerate(info.classes) if object_class.points}
        self._weights = np.repeat([config.aligned_box_weight, config.aligned_points_weight], 4)

    def align(self, pixels: Pixels, found: Sequence[Candidate]) -> None:
        """Move the tails among `found` towards what their upright crops show."""
        tails = [candidate for candidate in found if candidate.class_id in self._tail_ids]
        for start in range(0, len(tails), CROPS_A_BATCH):
            self._align(pixels, tails[start : start + CROPS_A_BATCH])

    def outline(self, pixels: Pixels, shape: Sequence[float]) -> Array:
        """(points, 2): the hinge, the tip and the outline of one tail, by the aligner alone."""
        return self._points(pixels, [shape])[0, 0]

    def _points(self, pixels: Pixels, shapes: Sequence[Sequence[float]]) -> Array:
        """(views, tails, points, 2)."""
        crops, maps = map(np.array, zip(*(upright_crop(pixels, shape, self._roi) for shape in shapes), strict=True))
        views = [self._infer(crops)[0]]
        if self._roi.views > 1:
            views.append(self._infer(np.ascontiguousarray(crops[:, :, ::-1]))[0] * _MIRROR)
        return np.array(views) @ maps[:, :, :2].swapaxes(1, 2) + maps[:, None, :, 2]

    def _align(self, pixels: Pixels, tails: Sequence[Candidate]) -> None:
        points = self._points(pixels, [tail.shape for tail in tails])
        measured = np.concatenate(
            [bounding_box(points[:, :, 2:]), points[:, :, :2].reshape(len(points), -1, 4)], axis=2
        )
        read = np.array([tail.shape for tail in tails])
        for tail, shape in zip(tails, (read + self._weights * (measured.mean(axis=0) - read)).tolist(), strict=True):
            tail.shape = shape

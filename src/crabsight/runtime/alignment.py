"""The last stage of a cascade: each tail is turned upright and measured again."""

from collections.abc import Sequence

import numpy as np

from crabsight.core.arrays import Pixels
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

    def _align(self, pixels: Pixels, tails: Sequence[Candidate]) -> None:
        crops, maps = map(np.array, zip(*(upright_crop(pixels, tail.shape, self._roi) for tail in tails), strict=True))
        views = [self._infer(crops)[0]]
        if self._roi.views > 1:
            views.append(self._infer(np.ascontiguousarray(crops[:, :, ::-1]))[0] * _MIRROR)
        points = np.array(views) @ maps[:, :, :2].swapaxes(1, 2) + maps[:, None, :, 2]  # (views, tails, points, 2)
        measured = np.concatenate([bounding_box(points[:, :, 2:]), points[:, :, :2].reshape(len(views), -1, 4)], axis=2)
        read = np.array([tail.shape for tail in tails])
        for tail, shape in zip(tails, (read + self._weights * (measured.mean(axis=0) - read)).tolist(), strict=True):
            tail.shape = shape

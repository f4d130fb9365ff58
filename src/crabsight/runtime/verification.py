"""A second opinion on a cascade's doubtful bodies, from a classifier that knows crabs of many species.

The cascade learnt from one species. ImageNet has four kinds of crab, live and cooked, and 996 other things.
"""

import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import centres, sides
from crabsight.runtime.model_info import ModelInfo
from crabsight.runtime.postprocess import Infer
from crabsight.runtime.preprocess import roi_crop

_MOST_VERIFIED = 24  # in a photo, so that a busy ground costs a bounded time
_MOST_DECADES = 1.5
# In the larger body's sizes: how far its own edge reaches, and its limbs, which are smaller than this share of it.
_BODY_REACH, _LIMB_REACH, _LIMB_SHARE = 0.9, 1.5, 0.65


class Verifier:
    def __init__(self, info: ModelInfo, infer: Infer) -> None:
        assert info.preprocess.verification
        self._roi, self._infer = info.preprocess.verification, infer
        self._config, self._threshold = info.postprocess, info.threshold

    def rescored(self, pixels: Pixels, boxes: Array, scores: Array, known: Array | None) -> Array:
        """Of bodies, best first, beside `known` ones. None falls far: the classifier seldom knows an underside."""
        config, scores = self._config, scores.copy()
        (doubtful,) = ((scores > config.verified_from) & (scores < config.verified_to)).nonzero()
        for row in doubtful[:_MOST_VERIFIED].tolist():
            crabs = boxes[:row][scores[:row] >= self._threshold]
            if not _is_beside(boxes[row], crabs if known is None else np.vstack([crabs, known])):
                crop = roi_crop(pixels, boxes[row].tolist(), self._roi)[0]
                views = [crop, crop[:, ::-1], crop[::-1], crop[::-1, ::-1]][: self._roi.views]
                chance = self._infer(np.array(views))[0].mean() + 1e-9
                rise = config.verification_gain * chance * (1 - scores[row])
                fall = config.veto * np.clip(np.log10(config.veto_chance / chance), 0, _MOST_DECADES)
                scores[row] = min(scores[row] + rise - fall, config.verified_to)
        return scores


def _is_beside(box: Array, crabs: Array) -> bool:
    """Whether it may be a piece of one of `crabs`, which the classifier would then see instead."""
    size, sizes = sides(box).max(), sides(crabs).max(axis=1)
    larger = np.maximum(size, sizes)
    reach = np.where(np.minimum(size, sizes) < _LIMB_SHARE * larger, _LIMB_REACH, _BODY_REACH)
    return bool((np.hypot(*(centres(crabs) - centres(box)).T) < reach * larger).any())

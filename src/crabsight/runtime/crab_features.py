"""What a taught model sees of an underside: DINOv2's features of it turned upright, and its flap's proportions.

A taught model's file depends on every constant here. To change one, raise the format version and keep the old.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import PADDING_GREY, affine, centres, rotation, sides
from crabsight.runtime.alignment import TailAligner
from crabsight.runtime.cascade import BodyRefiner
from crabsight.runtime.model_info import ModelInfo, RoiRefinement
from crabsight.runtime.postprocess import Infer
from crabsight.runtime.preprocess import warp_crop

_PATCH = 14
_FLAP = RoiRefinement(8 * _PATCH, 1.1, supersampling=4)  # contexts are in body sizes
_CLAWS = RoiRefinement(14 * _PATCH, 2, supersampling=4)  # of which only the front half is used
_GROUND = RoiRefinement(6 * _PATCH, 4.5, supersampling=4)
_SHOWN = RoiRefinement(160, 2.1, supersampling=4)
_EXTREMES = 3  # patches: fur may be anywhere, so each feature is taken where it is highest, and where lowest
_HEIGHTS = np.linspace(0.1, 0.9, 5)  # along the flap, at which its width is taken
VIEWS = ("proportions", "flap", "claws", "body")


@dataclass(frozen=True, eq=False)
class UprightCrab:
    pixels: Pixels  # its photo's
    tail: Array  # the box, hinge and tip
    turn: Array  # (2, 2), which brings the tip above the hinge
    centre: Array
    sides: Array  # of its body when so turned

    def crop(self, roi: RoiRefinement = _SHOWN, about: Array | None = None) -> Pixels:
        linear = self.turn * roi.size / roi.context / self.sides.mean()
        return warp_crop(
            self.pixels, affine(linear, self.centre if about is None else about, np.full(2, roi.size / 2)), roi
        )


class FeatureExtractor:
    def __init__(self, info: ModelInfo, networks: Sequence[Infer]) -> None:
        """Of `general`."""
        self._backbone, self._reader, self._aligner = (
            networks[0],
            BodyRefiner(info, networks[1:]),
            TailAligner(info, networks[2]),
        )

    def upright(self, pixels: Pixels, body: Array, tail: Array) -> UprightCrab:
        """`body` is a box, and `tail` a box with its hinge and tip."""
        turn = rotation(-90 - np.degrees(np.arctan2(*(tail[6:] - tail[4:6])[::-1])))
        boxes = self._reader.turned_boxes(pixels, body, np.array([turn, -turn]))
        centre = centres(body) + (centres(boxes[0]) - centres(boxes[1])) / 2 @ turn
        return UprightCrab(pixels, tail, turn, centre, sides(boxes).mean(axis=0))

    def views(self, crab: UprightCrab) -> tuple[Array, ...]:
        """A vector for each of `VIEWS`."""
        hinge, tip = crab.tail[4:6], crab.tail[6:]
        flap = self._patches(crab.crop(_FLAP, (hinge + tip) / 2))
        claws = np.sort(self._patches(crab.crop(_CLAWS)[: _CLAWS.size // 2]).reshape(-1, flap.shape[2]), axis=0)
        length, size = np.hypot(*(tip - hinge)), crab.sides.mean()
        widths = _widths((self._aligner.outline(crab.pixels, crab.tail.tolist())[2:] - hinge) @ crab.turn.T / length)
        return (
            np.array([*widths, *2 * widths * length / size, 2 * length / size, crab.sides[0] / crab.sides[1]]),
            (flap + flap[:, ::-1])[:, : len(flap) // 2].ravel() / 2,  # a crab is the same on both sides
            np.concatenate([claws[:_EXTREMES].mean(axis=0), claws[-_EXTREMES:].mean(axis=0)]),
            flap.mean(axis=(0, 1)),
        )

    def ground(self, crab: UprightCrab) -> Array:
        """Of what lies about it, which no head sees. The crab is painted over, or attention would spread it."""
        crop = crab.crop(_GROUND)
        cv2.circle(crop, (_GROUND.size // 2,) * 2, round(1.3 * _GROUND.size / _GROUND.context), PADDING_GREY, -1)
        return self._patches(crop).mean(axis=(0, 1))

    def _patches(self, crop: Pixels) -> Array:
        return self._backbone(crop[None])[2][0]


def _widths(outline: Array) -> Array:
    """At each of `_HEIGHTS` above the hinge, of an upright outline."""
    left, right = (half[np.argsort(-half[:, 1])] for half in (outline[outline[:, 0] < 0], outline[outline[:, 0] >= 0]))
    if not (len(left) and len(right)):
        return np.zeros(len(_HEIGHTS))
    return np.interp(_HEIGHTS, -right[:, 1], right[:, 0]) - np.interp(_HEIGHTS, -left[:, 1], left[:, 0])

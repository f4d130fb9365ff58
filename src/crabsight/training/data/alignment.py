"""Augmentation for a cascade's aligner: upright crops of tails, off by as much as the reader can be."""

from collections.abc import Sequence

import numpy as np

from crabsight.core.arrays import Pixels
from crabsight.core.geometry import affine, bounding_box, centres, rotation, sides, transform
from crabsight.models.recipes import Augmentation
from crabsight.runtime.model_info import RoiRefinement
from crabsight.runtime.preprocess import warp_crop
from crabsight.training.data.augment import Batch, Targets, draw_index
from crabsight.training.data.dataset import Sample
from crabsight.training.data.photometric import distort


class TailAugmenter:
    def __init__(self, samples: Sequence[Sample], roi: RoiRefinement, augmentation: Augmentation) -> None:
        self._roi, self._augmentation = roi, augmentation
        self._tails = [
            (sample, row) for sample in samples for row in np.flatnonzero(np.isfinite(sample.points).all(axis=(1, 2)))
        ]
        self._any_tail = np.cumsum([sample.weight for sample, _ in self._tails])

    def batch(self, size: int, rng: np.random.Generator) -> Batch:
        """The points of each target are its hinge, its tip and its outline, which has no trust if it is a guess."""
        images = np.empty((size, self._roi.size, self._roi.size, 3), np.uint8)
        return Batch(images, Targets.stacked([self._crop(canvas, rng) for canvas in images]), "aligner")

    def _crop(self, canvas: Pixels, rng: np.random.Generator) -> Targets:
        (sample, row), roi = self._tails[draw_index(self._any_tail, rng)], self._roi
        (x, y), spread = sample.points[row, 1] - sample.points[row, 0], 2.5 if rng.random() < 0.15 else 1
        box = bounding_box(sample.outlines[row])
        side, stretch = max(sides(box).max(), 1), np.exp(rng.normal(0, 0.07))
        pose = np.array([[stretch * rng.choice([-1, 1]), rng.normal(0, 0.04)], [0, 1 / stretch]])
        pose = pose @ rotation(rng.normal(0, 4 * spread) - 90 - np.degrees(np.arctan2(y, x)))
        zoom = roi.size / roi.context / side * np.exp(rng.normal(0, 0.06 * spread))
        matrix = affine(zoom * pose, centres(box) + rng.normal(0, 0.04 * spread * side, 2), np.full(2, roi.size / 2))
        canvas[:] = distort(warp_crop(np.asarray(sample.pixels), matrix, roi), self._augmentation, rng)
        points = transform(np.vstack([sample.points[row], sample.outlines[row]]), matrix)[None].astype(np.float32)
        return Targets(
            classes=np.zeros(1, int),
            boxes=bounding_box(points[:, 2:]),
            points=points,
            trust=np.array([not sample.guessed[row]], np.float32),
            slack=np.zeros(1, np.float32),
            ignored=np.zeros(1, bool),
        )

"""Augmentation for a cascade: whole views of bodies for the proposer, and crops for the network that reads them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.classes import ObjectClass
from crabsight.core.geometry import bounding_box, box_iou, centres, sides
from crabsight.models.recipes import Augmentation
from crabsight.runtime.model_info import ModelInfo
from crabsight.training.data.alignment import TailAugmenter
from crabsight.training.data.augment import Augmenter, Batch, Targets, draw_index
from crabsight.training.data.dataset import Sample

_CROPS_A_VIEW = 3
_POSITIVE_IOU, _NEGATIVE_IOU = 0.35, 0.2  # of a proposal with a body; between them, the crop teaches nothing
_SQUARE_SHARE = 0.4  # of the crops, turned by a right angle


class CascadeAugmenter(Augmenter):
    def __init__(
        self,
        samples: Sequence[Sample],
        info: ModelInfo,
        augmentation: Augmentation,
        *,
        view_size: int | None = None,
        negative_share: float = 0.3,
    ) -> None:
        """`negative_share` of the crops are aimed where false proposals fall."""
        super().__init__(samples, info, augmentation)
        assert info.preprocess.roi
        self._roi, self._negative_share = info.preprocess.roi, negative_share
        self._tails = info.preprocess.alignment and TailAugmenter(samples, info.preprocess.alignment, augmentation)
        bodies = [sample.only(np.flatnonzero(~sample.is_part)) for sample in samples]
        self._views = Augmenter(
            [replace(sample, classes=sample.classes * 0, points=sample.points[:, :0]) for sample in bodies],
            ModelInfo((ObjectClass("body", "body"),), replace(info.preprocess, roi=None)),
            augmentation,
        )
        self._views.canvas_size = view_size or self.canvas_size
        self._any_body = np.cumsum(
            np.diff(self._any_object, prepend=0) * ~np.concatenate([sample.is_part for sample in samples])
        )
        # The root, so that one photo with many mistakes does not crowd out the rest.
        self._any_hard_negative = np.cumsum([len(sample.hard_negatives) ** 0.5 for sample in samples])

    def batches(self, size: int, rng: np.random.Generator, *, mosaic: bool) -> list[Batch]:
        batches = [self.views(size, rng, mosaic=mosaic), self.crops(_CROPS_A_VIEW * size, rng)]
        return [*batches, self._tails.batch(size, rng)] if self._tails else batches

    def views(self, size: int, rng: np.random.Generator, *, mosaic: bool) -> Batch:
        return self._views.batch(size, rng, mosaic=mosaic)._replace(stage="proposer")

    def crops(self, size: int, rng: np.random.Generator) -> Batch:
        """Only the body in the middle of a crop is labelled, with its parts. Its neighbours are background."""
        images = np.empty((size, self._roi.size, self._roi.size, 3), np.uint8)
        return Batch(images, Targets.stacked([self._crop(canvas, rng) for canvas in images]))

    def _crop(self, canvas: Pixels, rng: np.random.Generator) -> Targets:
        pose, roi = self._random_pose(_SQUARE_SHARE, rng), self._roi
        sample, centre, side = (
            self._negative(pose, rng) if rng.random() < self._negative_share else self._positive(pose, rng)
        )
        bodies = np.flatnonzero(~sample.is_part)
        boxes = bounding_box(sample.outlines[bodies] @ pose.T)
        # As squares, which is all that a crop shows of a proposal. A crop of a fixed side does not show its size.
        long_sides = np.full(len(boxes), side) if roi.fixed_side else sides(boxes).max(axis=1)
        squares = np.tile(centres(boxes), 2) + np.outer(long_sides, [-0.5, -0.5, 0.5, 0.5])
        ious = box_iou(np.concatenate([centre - side / 2, centre + side / 2])[None], squares)[0]
        rows = np.empty(0, int)
        if (best := ious.max(initial=0)) > _NEGATIVE_IOU:
            rows = np.append(body := bodies[ious.argmax()], np.flatnonzero(sample.parent == body))
        span = roi.fixed_side * max(sample.pixels.shape) if roi.fixed_side else side * roi.context
        matrix = np.column_stack([pose, span / 2 - centre]) * roi.size / span
        targets = self._paste(canvas, np.array([0, 0, roi.size, roi.size]), sample.only(rows), matrix, rng)
        return replace(targets, ignored=targets.ignored | (best < _POSITIVE_IOU))

    def _positive(self, pose: Array, rng: np.random.Generator) -> tuple[Sample, Array, float]:
        """A sample, and the centre and side of a proposal in it after `pose`, off by as much as a real one can be."""
        sample, row = self._pick(self._any_body, rng)
        box, spread = bounding_box(sample.outlines[row] @ pose.T), 2.5 if rng.random() < 0.2 else 1
        side = max(sides(box).max(), 1)
        return sample, centres(box) + rng.normal(0, 0.05 * spread * side, 2), side * np.exp(rng.normal(0, 0.1 * spread))

    def _negative(self, pose: Array, rng: np.random.Generator) -> tuple[Sample, Array, float]:
        """The same for a known mistake, a claw or the gap between two crabs, or any place at all."""
        if self._any_hard_negative[-1] and rng.random() < 0.6:
            sample = self._samples[draw_index(self._any_hard_negative, rng)]
            side = sides(box := rng.choice(sample.hard_negatives)).max()
            return sample, pose @ centres(box) + rng.normal(0, 0.06 * side, 2), side * np.exp(rng.normal(0, 0.15))
        sample, centre, side = self._positive(pose, rng)
        if rng.random() < 0.4:
            return sample, centre + rng.normal(0, 0.7 * side, 2), side * np.exp(rng.uniform(-1.2, 0.3))
        share = side / max(sample.pixels.shape)
        sample, place = self._anywhere(rng)
        return sample, pose @ place, share * max(sample.pixels.shape) * np.exp(rng.normal(0, 0.4))


def build_augmenter(samples: Sequence[Sample], info: ModelInfo, augmentation: Augmentation) -> Augmenter:
    return (CascadeAugmenter if info.preprocess.is_cascade else Augmenter)(samples, info, augmentation)

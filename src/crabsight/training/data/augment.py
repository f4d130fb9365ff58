"""Geometric augmentation: random views of the training photos, with their labels moved to match.

A canvas is a mosaic of views, a single view, or four crops. Views centre on objects, so that a CPU
spends its few steps on animals rather than on background.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import (
    affine,
    areas,
    bounding_box,
    centres,
    intersection_area,
    rotation,
    sides,
    transform,
    warp,
)
from crabsight.core.keypoints import mirror_indices
from crabsight.models.network import Stage
from crabsight.models.recipes import Augmentation
from crabsight.runtime.model_info import ModelInfo, PreprocessConfig, RoiRefinement
from crabsight.training.data.dataset import Sample
from crabsight.training.data.photometric import distort

_CANVAS, _SMALL_CANVAS = 320, 192  # px at most. Where no object is large, the small one gives twice the steps a minute.
_CROP_SHARE = 0.4
_AIMLESS_SHARE = 0.15  # views not aimed at an object; more when many photos have none
_DECOY_SHARE = 0.25  # crops aimed where false guesses fall: about animals, or anywhere
_SQUARE_SHARE = 0.5  # views turned by a right angle, where even a bare box stays exact
_SQUARE_SHARE_OF_BOXES = 0.75  # the same for crops of a bare box, which learn its edges only there


@dataclass(frozen=True, eq=False)
class Targets:
    """Objects on a canvas. In a batch every field gains a leading axis, padded with class -1."""

    classes: Array  # (n,)
    boxes: Array  # (n, 4), cut to the view
    points: Array  # (n, points, 2), NaN where unlabelled or out of view
    trust: Array  # (n,) 0 to 1: how exact the box is
    slack: Array  # (n,) pixels by which each side of the box may be off without cost
    ignored: Array  # (n,) bool: too little shows to call it either an object or background

    @classmethod
    def joined(cls, parts: Sequence[Targets]) -> Targets:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @classmethod
    def stacked(cls, canvases: Sequence[Targets]) -> Targets:
        most = max(1, *(len(targets.classes) for targets in canvases))
        batch = {}
        for name, first in vars(canvases[0]).items():
            batch[name] = np.full((len(canvases), most, *first.shape[1:]), -(name == "classes"), first.dtype)
            for row, targets in zip(batch[name], canvases, strict=True):
                row[: len(targets.classes)] = getattr(targets, name)
        return cls(**batch)


class Batch(NamedTuple):
    images: Array  # (batch, side, side, 3)
    targets: Targets
    stage: Stage = None  # that it is for


class Augmenter:
    def __init__(self, samples: Sequence[Sample], info: ModelInfo, augmentation: Augmentation) -> None:
        self._samples, self._augmentation = samples, augmentation
        self._preprocess = info.preprocess
        # In a mirror, left and right swap. A point without its twin is then unlabelled, but a class cannot be.
        self._class_twins, self._point_twins = (
            np.array(mirror_indices(names), int) for names in (info.class_names, info.point_names)
        )
        self._flips = augmentation.flip and self._class_twins.min() >= 0
        self.canvas_size = _canvas_size(info.preprocess)

        # (sample, object) pairs. Rare classes are drawn more often, but not as often as common ones.
        self._objects = np.array([(at, row) for at, sample in enumerate(samples) for row in range(len(sample.classes))])
        classes = np.concatenate([sample.classes for sample in samples])
        weights = np.bincount(classes)[classes] ** -0.5 * np.concatenate(
            [np.full(len(sample.classes), sample.weight) for sample in samples]
        )
        is_part = np.concatenate([sample.is_part for sample in samples])
        self._any_object = np.cumsum(weights * np.where(is_part, 0.01, 1))  # a view of its body shows a part too
        self._any_part = np.cumsum(weights * is_part)
        # A photo without labels often shows what is most easily mistaken, such as a crab that lies shell up.
        is_empty = np.array([not len(sample.classes) for sample in samples])
        self._any_photo = np.cumsum(1 + 2 * is_empty)
        self._aimless_share = _AIMLESS_SHARE + 0.2 * is_empty.mean()

    def batches(self, size: int, rng: np.random.Generator, *, mosaic: bool) -> list[Batch]:
        """One step's, for each stage of the model."""
        return [self.batch(size, rng, mosaic=mosaic)]

    def batch(self, size: int, rng: np.random.Generator, *, mosaic: bool) -> Batch:
        """`size` canvases, as (size, side, side, 3), and their targets."""
        images = np.empty((size, self.canvas_size, self.canvas_size, 3), np.uint8)
        roi = self._preprocess.roi
        # A fixed mix, so that batch statistics do not swing from step to step.
        crop_count = int(size * _CROP_SHARE + rng.random()) if roi else 0
        targets = [
            self._part_crops(canvas, roi, rng)
            if roi and index < crop_count
            else self._mosaic(canvas, rng)
            if mosaic and rng.random() < self._augmentation.mosaic
            else self._whole_views(canvas, 1, rng)
            for index, canvas in enumerate(images)
        ]
        return Batch(images, Targets.stacked(targets))

    def _mosaic(self, canvas: Pixels, rng: np.random.Generator) -> Targets:
        shares = self._augmentation
        nine_views, mix_up, paste_in = rng.random(3) < (shares.nine_views, shares.mix_up, shares.paste_in)
        targets = self._whole_views(canvas, 3 if nine_views else 2, rng)
        if mix_up:
            other, share = np.empty_like(canvas), rng.beta(8, 8)
            targets = Targets.joined([targets, self._whole_views(other, 2, rng)])
            cv2.addWeighted(canvas, share, other, 1 - share, 0, dst=canvas)
        return self._with_another_object(canvas, targets, rng) if paste_in else targets

    def _whole_views(self, canvas: Pixels, across: int, rng: np.random.Generator) -> Targets:
        """Fill the canvas with `across` x `across` views."""
        inner = (np.arange(1, across) + rng.uniform(-0.2, 0.2, (2, across - 1))) * self.canvas_size / across
        cuts = [[0, *axis, self.canvas_size] for axis in inner.round().astype(int).tolist()]
        spread, parts = 0.2 if across > 1 else 0.35, []
        for (x0, x1), (y0, y1) in product(*map(pairwise, cuts)):
            if rng.random() < self._aimless_share:
                sample, focus = self._anywhere(rng)
            else:
                sample, row = self._pick(self._any_object, rng)
                focus = centres(bounding_box(sample.outlines[row]))
            place = np.array([x1 - x0, y1 - y0]) * (0.5 + rng.uniform(-spread, spread, 2))
            matrix = affine(self._random_view(sample, rng), focus, place)
            parts.append(self._paste(canvas, np.array([x0, y0, x1, y1]), sample, matrix, rng))
        return Targets.joined(parts)

    def _with_another_object(self, canvas: Pixels, targets: Targets, rng: np.random.Generator) -> Targets:
        """Paste one in at a random place, unless it would not fit or would hide much of another."""
        sample, row = self._pick(self._any_object, rng)
        linear = self._random_view(sample, rng)
        box = bounding_box(sample.outlines[row] @ linear.T)
        size = np.ceil(sides(box)).astype(int) + 4
        corner = (rng.random(2) * (self.canvas_size - size)).astype(int)
        window = np.concatenate([corner, corner + size])
        if (
            size.max() > self.canvas_size
            or (intersection_area(window[None], targets.boxes) > 0.3 * areas(targets.boxes)).any()
        ):
            return targets
        matrix = np.column_stack([linear, size / 2 - centres(box)])
        return Targets.joined([targets, self._paste(canvas, window, sample, matrix, rng)])

    def _random_view(self, sample: Sample, rng: np.random.Generator) -> Array:
        """The (2, 2) part of a map from the sample to a whole view."""
        zoom = np.exp(rng.uniform(*np.log(self._augmentation.scales)))
        return zoom * self._preprocess.photo_size / max(sample.pixels.shape) * self._random_pose(_SQUARE_SHARE, rng)

    def _part_crops(self, canvas: Pixels, roi: RoiRefinement, rng: np.random.Generator) -> Targets:
        """Crops as the second look takes them, off by as much as a first guess can be."""
        side, parts = roi.size, []
        for x0, y0 in product(range(0, self.canvas_size, side), repeat=2):
            sample, row = self._pick(self._any_part, rng)
            pose = self._random_pose(_SQUARE_SHARE_OF_BOXES if sample.guessed[row] else _SQUARE_SHARE, rng)
            box = bounding_box(sample.outlines[row] @ pose.T)
            focus = np.linalg.solve(pose, centres(box))
            scale = side / roi.context / max(sides(box).max(), 1) * np.exp(rng.normal(0, 0.13))
            if (draw := rng.random()) < _DECOY_SHARE / 2:
                sample, focus = self._anywhere(rng)
            elif draw < _DECOY_SHARE:
                sample, row = self._pick(self._any_object, rng)
                box = bounding_box(sample.outlines[row])
                focus = centres(box) + rng.normal(0, 0.45, 2) * sides(box)
            matrix = affine(scale * pose, focus, side * rng.normal(0.5, 0.05, 2))
            parts.append(self._paste(canvas, np.array([x0, y0, x0 + side, y0 + side]), sample, matrix, rng))
        return Targets.joined(parts)

    def _paste(self, canvas: Pixels, window: Array, sample: Sample, matrix: Array, rng: np.random.Generator) -> Targets:
        """Draw `sample` through `matrix`, which maps it to the window's own coordinates."""
        x0, y0, x1, y1 = window.tolist()
        view = warp(np.asarray(sample.pixels), matrix, x1 - x0, y1 - y0)
        canvas[y0:y1, x0:x1] = distort(view, self._augmentation, rng)
        if sample.points.size and np.linalg.det(matrix[:, :2]) < 0:
            twins = np.where((self._point_twins < 0)[:, None], np.nan, sample.points[:, self._point_twins])
            sample = replace(sample, classes=self._class_twins[sample.classes], points=twins)
        return move_labels(sample, matrix + np.array([[0, 0, x0], [0, 0, y0]]), window)

    def _random_pose(self, square_share: float, rng: np.random.Generator) -> Array:
        """A (2, 2) turn, with a flip half of the time and a slight stretch, as far as the augmentation allows."""
        limit, (smallest, largest) = self._augmentation.rotation, self._augmentation.scales
        degrees = rng.uniform(-limit, limit)
        if rng.random() < square_share:
            degrees = np.clip(90 * round(degrees / 90) + rng.normal(0, 2), -limit, limit)
        stretch = np.exp(rng.normal(0, 0.04)) if smallest < largest else 1
        return rotation(degrees) @ np.diag([stretch * rng.choice([-1, 1]) if self._flips else stretch, 1 / stretch])

    def _pick(self, cumulative_weights: Array, rng: np.random.Generator) -> tuple[Sample, int]:
        at, row = self._objects[draw_index(cumulative_weights, rng)]
        return self._samples[at], row

    def _anywhere(self, rng: np.random.Generator) -> tuple[Sample, Array]:
        """A photo and a point in it, more often near its middle, where subjects are."""
        sample = self._samples[draw_index(self._any_photo, rng)]
        return sample, rng.beta(2.5, 2.5, 2) * sample.pixels.shape[1::-1]


def _canvas_size(preprocess: PreprocessConfig) -> int:
    """A published model's own square, or else a whole number of the crops that share a batch with whole views."""
    if preprocess.square:
        return preprocess.input_size
    tile = preprocess.roi.size if preprocess.roi and not preprocess.is_cascade else 64
    largest = _CANVAS if preprocess.roi or 32 in preprocess.strides else _SMALL_CANVAS
    return tile * max(2, min(preprocess.input_size, largest) // tile)


def draw_index(cumulative_weights: Array, rng: np.random.Generator) -> int:
    return int(cumulative_weights.searchsorted(rng.random() * cumulative_weights[-1], "right"))


def move_labels(sample: Sample, matrix: Array, window: Array) -> Targets:
    """The sample's objects after `matrix`, as far as they show inside the box `window`."""
    low, high = window[:2], window[2:]
    whole = bounding_box(transform(sample.outlines, matrix))
    boxes = whole.clip(np.tile(low, 2), np.tile(high, 2))
    shown = areas(boxes) / np.maximum(areas(whole), 1e-9)
    fills_view = areas(boxes) > 0.35 * areas(window)  # as a body does in the crop of its tail
    points = transform(sample.points, matrix)
    points[((points < low) | (points > high)).any(axis=-1)] = np.nan
    slant = abs(np.sin(2 * np.arctan2(matrix[1, 0], matrix[0, 0])))  # 0 at right angles, 1 on the diagonals
    # The ellipse fits a turned body fairly well. It does not fit a flap, whose sides are then only bounded, so that
    # the network follows the edges it sees, as it learnt to on the views at right angles.
    doubt = slant * sample.guessed
    kept = (shown > 0.1) | fills_view
    return Targets(
        classes=sample.classes[kept],
        boxes=boxes[kept].astype(np.float32),
        points=points[kept].astype(np.float32),
        trust=(1 - 0.8 * doubt * ~sample.is_part)[kept].astype(np.float32),
        slack=(0.17 * doubt * sample.is_part * sides(whole).mean(axis=1))[kept].astype(np.float32),
        ignored=(((shown < 0.55) & ~fills_view) | (sides(boxes).min(axis=1) < 2))[kept],
    )

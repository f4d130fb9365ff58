"""From a photo to detections, with any network: a model file on either back end, or PyTorch while training."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.classes import POINT_NAMES
from crabsight.core.detections import Detections
from crabsight.core.geometry import areas, box_iou, overlaps
from crabsight.core.photos import Photo
from crabsight.runtime.decode import MAX_DETECTIONS, boxes_of, gather, suppress
from crabsight.runtime.model_info import CloseUp, ModelInfo
from crabsight.runtime.preprocess import cell_grid, close_view, photo_cells, scaled_size, whole_views

# One view to its scores (cells, classes) and offsets (cells, slots, 8).
Network: TypeAlias = Callable[[Pixels], tuple[Array, Array]]

_WORTH_A_LOOK = 0.1  # a part that scores less in the whole view gets no close-up
_SAME_PART_IOU = 0.4
_CLOSE_UP_SAY = 0.8  # times the part's score: the close-up's weight against the whole view's on a body's class
_CLEAR_SHARE = 2 / 3  # a body class with a smaller share of the vote is uncertain


class Pipeline:
    """Find objects in the whole photo, then measure each part on a close-up.

    The whole view is small, which makes it fast. The close-up spends pixels only where precision counts, and
    shows the flap well enough to tell the sex.
    """

    def __init__(self, info: ModelInfo, network: Network) -> None:
        self.info = info
        self._network = network
        self._names = np.array([one.name for one in info.classes])
        self._missing_points = np.array(
            [[[0 if name in one.points else np.nan] for name in POINT_NAMES] for one in info.classes]
        )
        self._bodies = np.flatnonzero([one.role == "body" for one in info.classes])
        self._others = [index for index, one in enumerate(info.classes) if one.role != "body"]

    def find(self, photo: Photo, min_score: float) -> Detections:
        framing, slots = self.info.framing, self.info.slots
        scores, offsets, cells, scale = self._look_over(photo.pixels)

        def objects_of(classes: Array | list[int], floor: float) -> tuple[Array, Array]:
            shapes, class_scores = gather(scores.take(classes, axis=1), offsets[:, slots[classes[0]]], cells, floor)
            return shapes / scale, class_scores

        found = []  # shapes, scores, class indices and doubts, for each set of rival classes
        opinions = []  # for each class of part, its boxes and what their close-ups say of the body's class
        for index in self._others:
            close_up = framing.close_up if self.info.classes[index].role == "part" else None
            # Below the square of `min_score`, not even a perfect close-up could lift a part to it.
            floor = min(min_score, max(min_score**2, _WORTH_A_LOOK)) if close_up else min_score
            shapes, class_scores = objects_of([index], floor)
            confidence = class_scores[:, 0]
            if close_up:
                shapes, confidence, votes = self._look_closer(photo.pixels, index, shapes, confidence, close_up)
                opinions.append((boxes_of(shapes), votes))
            found.append((shapes, confidence, np.array([index] * len(shapes), int), np.zeros(len(shapes), bool)))
        if len(self._bodies):
            found.append(self._name_bodies(*objects_of(self._bodies, min_score), opinions))

        shapes, confidence, classes, doubts = (np.concatenate(column) for column in zip(*found, strict=True))
        shapes /= photo.reduction
        boxes = np.minimum(np.maximum(boxes_of(shapes), 0), (photo.width, photo.height) * 2)
        order = (-confidence).argsort(kind="stable")
        order = order[((confidence >= min_score) & (areas(boxes) > 0))[order]][:MAX_DETECTIONS]
        classes = classes[order]
        points = shapes.take(order, axis=0)[:, 2:] + self._missing_points.take(classes, axis=0)
        return Detections(boxes.take(order, axis=0), confidence[order], self._names[classes], points, doubts[order])

    def _look_over(self, pixels: Pixels) -> tuple[Array, Array, Array, Array]:
        """Scores, offsets and cells for the whole photo, and the (x, y) scale at which it was seen."""
        framing = self.info.framing
        views, scale = whole_views(pixels, framing)
        cells, chosen = photo_cells(*scaled_size(pixels.shape[1], pixels.shape[0], framing), framing)
        if len(views) == 1:
            return *self._network(views[0]), cells, scale
        tiles = ([output[own] for output in self._network(view)] for view, own in zip(views, chosen, strict=True))
        scores, offsets = (np.concatenate(outputs) for outputs in zip(*tiles, strict=True))
        return scores, offsets, cells, scale

    def _look_closer(
        self, pixels: Pixels, part: int, shapes: Array, first_scores: Array, close_up: CloseUp
    ) -> tuple[Array, Array, Array]:
        """Measure likely parts again. Returns shapes, scores, and (parts, body classes) votes up to the score.

        A part's score is the geometric mean of both looks, so it is high only when they agree.
        """
        cells = cell_grid(close_up.size, close_up.size, self.info.framing.strides)
        confidence, votes = first_scores * _WORTH_A_LOOK, np.zeros((len(shapes), len(self._bodies)))
        for row, box in enumerate(boxes_of(shapes)[first_scores >= _WORTH_A_LOOK]):  # they come best first
            view, zoom, origin = close_view(pixels, box, close_up)
            scores, offsets = self._network(view)
            seen, seen_scores = gather(scores[:, part, None], offsets[:, self.info.slots[part]], cells, _WORTH_A_LOOK)
            seen = seen / zoom + origin
            (matches,) = (box_iou(box[None], boxes_of(seen))[0] > 0.2).nonzero()  # not a neighbour's
            if len(matches):
                shapes[row], confidence[row] = seen[matches[0]], (first_scores[row] * seen_scores[matches[0], 0]) ** 0.5
                body_scores = np.square(scores[:, part]).dot(scores)[self._bodies]
                votes[row] = confidence[row] * body_scores / max(body_scores.sum(), 1)
        if len(shapes) < 2:
            return shapes, confidence, votes
        kept = suppress(boxes_of(shapes), confidence, 0, _SAME_PART_IOU)  # two first guesses may lead to one part
        return shapes[kept], confidence[kept], votes[kept]

    def _name_bodies(
        self, shapes: Array, class_scores: Array, opinions: list[tuple[Array, Array]]
    ) -> tuple[Array, Array, Array, Array]:
        """Give each body one class, heeding the close-up of the part that lies on it."""
        strength = class_scores.sum(axis=1)
        shares = class_scores / strength[:, None]
        if opinions and len(shapes):
            part_boxes, part_votes = (np.concatenate(column) for column in zip(*opinions, strict=True))
            inside = overlaps(boxes_of(shapes), part_boxes) > 0.7 * areas(part_boxes)
            # Where crabs lie over one another, a part on two bodies speaks for neither.
            if len(shapes) > 1:
                inside &= (inside & (strength[:, None] > self.info.threshold)).sum(axis=0) <= 1
            votes = inside.dot(part_votes)
            heard = votes.sum(axis=1, keepdims=True)
            say = _CLOSE_UP_SAY * np.minimum(heard, 1)
            shares = (1 - say) * shares + say * votes / np.maximum(heard, 1e-9)
        share = shares.max(axis=1)
        # The geometric mean of "is a crab" and "is this class": a crab of doubtful sex is still a crab.
        return shapes, strength * np.sqrt(share), self._bodies[shares.argmax(axis=1)], share < _CLEAR_SHARE

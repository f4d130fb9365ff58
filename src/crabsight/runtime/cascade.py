"""The second stage of a cascade: each proposed body is cropped, and a network of its own names and measures it.

That network reports only the crab in the middle of a crop, with its parts, or nothing if there is none.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import affine, box_iou, centres
from crabsight.runtime.alignment import TailAligner
from crabsight.runtime.model_info import ALIGNER, READER, VERIFIER, ModelInfo
from crabsight.runtime.postprocess import (
    ANY_BODY,
    CROPS_A_BATCH,
    Candidate,
    Infer,
    box_voting,
    named_score,
    nms,
    shapes_at,
)
from crabsight.runtime.preprocess import roi_anchors, roi_crop, roi_crop_zoom, warp_crop
from crabsight.runtime.verification import Verifier


@dataclass(slots=True)
class _Readings:
    """Of n crops. Each has m objects: its body, then `max_parts` of each class of part."""

    shapes: Array  # (n, m, 4 + 2 x points), in the photo's pixels
    scores: Array  # (n, m)
    shares: Array  # (n, body classes)

    def update(self, rows: Array, other: _Readings) -> None:
        self.shapes[rows], self.scores[rows], self.shares[rows] = other.shapes, other.scores, other.shares


class BodyRefiner:
    def __init__(self, info: ModelInfo, networks: Sequence[Infer]) -> None:
        """`networks` are those of `PreprocessConfig.crop_networks`."""
        roi = info.preprocess.roi
        assert roi is not None
        assert roi.strides
        named = dict(zip(info.preprocess.crop_networks, networks, strict=True))
        self._roi, self._config, self._reader = roi, info.postprocess, named[READER]
        self._aligner = TailAligner(info, named[ALIGNER]) if ALIGNER in named else None
        self._verifier = Verifier(info, named[VERIFIER]) if VERIFIER in named else None
        roles = np.array([object_class.role for object_class in info.classes])
        self._body_ids, part_ids = np.flatnonzero(roles == "body"), np.flatnonzero(roles == "part")
        self._class_ids = [ANY_BODY, *part_ids.tolist() * roi.max_parts]
        # Classes to groups that exclude one another: all bodies, and each class of part.
        self._grouping = np.column_stack([roles == "body", np.eye(len(roles))[:, part_ids]]).astype(np.float32)
        self._slots = info.slots[[self._body_ids[0], *part_ids]]
        anchors, middle = roi_anchors(roi, roi.strides, len(info.point_names), info.postprocess.roi_centre)
        self._anchors, self._may_lead = anchors, np.vstack([middle, np.ones((len(part_ids), len(middle)), np.float32)])

    def refine(
        self, pixels: Pixels, proposals: list[Candidate], min_score: float, known: Array | None = None
    ) -> list[Candidate]:
        """`known` are boxes of bodies that are not to be reported again."""
        config = self._config
        if not (proposals := proposals[: config.max_proposals]):
            return []
        boxes = [proposal.shape for proposal in proposals]
        read = self._read(pixels, boxes, 1)
        # A crop that was far off, or one of several views, is read again about the body that it showed.
        again = [
            row
            for row, (box, body, score) in enumerate(
                zip(boxes, read.shapes[:, 0, :4].tolist(), read.scores[:, 0].tolist(), strict=True)
            )
            if score > config.min_roi_score and (self._roi.views > 1 or _iou(box, body) < config.reread_iou)
        ]
        if again:
            read.update(np.array(again), self._read(pixels, read.shapes[again, 0, :4].tolist(), self._roi.views))
        weight, power = config.proposal_weight, config.score_power
        proposed = np.array([proposal.score for proposal in proposals])
        scores = ((1 - weight) * read.scores[:, 0] ** power + weight * proposed**power) ** (1 / power)
        scores *= read.scores[:, 0] > config.faint_score  # a crop that shows nothing has no box to give
        # Two proposals may lead to one crab.
        kept = nms(read.shapes[:, 0, :4].tolist(), scores.tolist(), 0, config.roi_nms_iou)
        if known is not None:
            kept = kept[box_iou(read.shapes[kept, 0, :4], known).max(axis=1, initial=0) <= config.roi_nms_iou]
        scores = scores[kept].clip(max=1)
        finals = named_score(scores, read.shares[kept].max(axis=1))
        if self._verifier:
            finals = self._verifier.rescored(pixels, read.shapes[kept, 0, :4], finals, known)
        found = []
        for row, score, final in zip(kept.tolist(), scores.tolist(), finals.tolist(), strict=True):
            if final >= max(min_score, 1e-9):
                (body, *parts), (_, *part_scores) = read.shapes[row].tolist(), read.scores[row].tolist()
                found.append(Candidate(body, final, ANY_BODY, read.shares[row].tolist()))
                # No part shows without its body.
                ranks = [
                    min(final, math.sqrt(max(score, final) * own)) * (own > config.faint_score) for own in part_scores
                ]
                found += [
                    Candidate(shape, rank, class_id)
                    for shape, rank, class_id in zip(parts, ranks, self._class_ids[1:], strict=True)
                    if rank >= max(min_score, 1e-9)
                ]
        if self._aligner:
            self._aligner.align(pixels, found)
        return found

    def turned_boxes(self, pixels: Pixels, box: Array, turns: Array) -> Array:
        """As `body_span` asks for them."""
        zoom, middle = roi_crop_zoom(pixels, box.tolist(), self._roi), np.full(2, self._roi.size / 2)
        roi = replace(self._roi, supersampling=2)
        crops = [warp_crop(pixels, affine(zoom * turn, centres(box), middle), roi) for turn in turns]
        shapes, scores, _ = self._decode(np.array(crops))
        unturned = box - np.tile(centres(box), 2)
        return np.where(scores[:, :1] > self._config.faint_score, (shapes[:, 0, :4] - middle[0]) / zoom, unturned)

    def _read(self, pixels: Pixels, boxes: Sequence[Sequence[float]], views: int) -> _Readings:
        """The mean of `views` turns and flips of each box's crop."""
        step, batches = max(1, CROPS_A_BATCH // views), []
        for start in range(0, len(boxes), step):
            crops, zooms, origins = zip(
                *(roi_crop(pixels, box, self._roi) for box in boxes[start : start + step]),
                strict=True,
            )
            shapes, scores, shares = (
                self._decode(np.array(crops)) if views == 1 else self._averaged(np.array(crops), views)
            )
            shapes = (
                shapes / np.array(zooms)[:, None, None]
                + np.array([origin * (shapes.shape[2] // 2) for origin in origins])[:, None]
            )
            batches.append((shapes, scores, shares))
        return _Readings(*(batches[0] if len(batches) == 1 else map(np.concatenate, zip(*batches, strict=True))))

    def _decode(self, crops: Array) -> tuple[Array, Array, Array]:
        """The fields of `_Readings`, in the crops' pixels."""
        class_scores, offsets = self._reader(crops)
        count, cells = class_scores.shape[:2]
        # A row for each group of each crop.
        scores = class_scores.dot(self._grouping).swapaxes(1, 2)
        eligible, scores = (scores * self._may_lead).reshape(-1, cells), scores.reshape(-1, cells)
        shapes = shapes_at(offsets.swapaxes(1, 2).take(self._slots, axis=1), self._anchors).reshape(
            len(scores), cells, -1
        )
        rows, boxes, found_shapes, found_scores = np.arange(len(scores)), shapes[..., :4], [], []
        for rank in range(self._roi.max_parts):
            leaders = eligible.argmax(axis=1)
            leader_boxes, leader_scores = boxes[rows, leaders], eligible[rows, leaders]
            votes = box_voting(leader_boxes, leader_scores, boxes, scores, self._config.voting_reach)
            found_shapes.append((votes[:, None] @ shapes).reshape(count, len(self._slots), -1)[:, min(rank, 1) :])
            found_scores.append(leader_scores.reshape(count, -1)[:, min(rank, 1) :])
            if not rank:
                shares = (votes[:: len(self._slots), None] @ class_scores)[:, 0].take(self._body_ids, axis=1) + 1e-9
            if rank + 1 < self._roi.max_parts:  # NMS, for the next part of each class
                ious = np.array(
                    [box_iou(leader[None], own)[0] for leader, own in zip(leader_boxes, boxes, strict=True)]
                )
                eligible = eligible * (ious < self._config.roi_nms_iou)
        return (
            np.concatenate(found_shapes, 1),
            np.concatenate(found_scores, 1, dtype=float),
            shares / np.add.reduce(shares, 1, keepdims=True),
        )

    def _averaged(self, crops: Array, views: int) -> tuple[Array, Array, Array]:
        """Test-time augmentation. View v is mirrored in x, in y and across the diagonal by the three bits of v."""
        shown = [crops[:, :: -1 if view & 2 else 1, :: -1 if view & 1 else 1] for view in range(views)]
        shown = [images.swapaxes(1, 2) if view & 4 else images for view, images in enumerate(shown)]
        shapes, scores, shares = (
            output.reshape(views, len(crops), *output.shape[1:]) for output in self._decode(np.concatenate(shown))
        )
        for view, points in enumerate(shapes.reshape(*shapes.shape[:3], -1, 2)):
            if view & 4:
                points[:] = points[..., ::-1].copy()
            points[:] = np.where([view & 1, view & 2], self._roi.size - points, points)
            points[:, :, :2].sort(axis=2)
        # The mean of the middle half, which one view that went astray cannot move.
        middle = np.sort(shapes, axis=0)[views // 4 : views - views // 4].mean(axis=0)
        return middle, scores.mean(axis=0), np.average(shares, 0, np.broadcast_to(scores[..., :1] + 1e-9, shares.shape))


def _iou(first: Sequence[float], second: Sequence[float]) -> float:
    """Of one pair, for which NumPy is ten times slower."""
    width, height = (max(0, min(first[axis + 2], second[axis + 2]) - max(first[axis], second[axis])) for axis in (0, 1))
    total = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second))
    return width * height / max(total - width * height, 1e-9)

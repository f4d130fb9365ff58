"""From a photo to detections, with any network: a model file on either back end, or PyTorch while training."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from operator import attrgetter

import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.detections import Detections
from crabsight.core.geometry import affine, box_iou, centres, coverage, warp
from crabsight.core.photos import Photo
from crabsight.runtime.cascade import BodyRefiner
from crabsight.runtime.model_info import ModelInfo, PreprocessConfig
from crabsight.runtime.part_refinement import PartRefiner
from crabsight.runtime.postprocess import ANY_BODY, Candidate, Infer, decode, named_score
from crabsight.runtime.preprocess import whole_views

_SAME_BODY, _NEAR_BODY = 0.5, 0.25  # IoU
_USUAL_PROPOSAL = 0.5  # score
_PIECE = 0.7  # of a proposal that lies within a known body


class Pipeline:
    """Pre-process, run the network on the whole photo, decode, and refine on crops if the model does.

    The whole view is small, which makes it fast. Crops spend pixels only where precision counts.
    """

    def __init__(self, info: ModelInfo, networks: Sequence[Infer]) -> None:
        """`networks` are the one for whole views and, in a cascade, those for crops."""
        self.info, self._infer, classes = info, networks[0], info.classes
        self._names = np.array(info.class_names)
        self._missing_points = np.array(
            [[[0 if name in object_class.points else np.nan] for name in info.point_names] for object_class in classes]
        )
        self._body_ids = [index for index, object_class in enumerate(classes) if object_class.role == "body"]
        self._refiner: BodyRefiner | PartRefiner | None = None
        self._refined_ids: list[int] = []
        # Classes that exclude one another go through NMS together: each group's id, its score columns and its slot.
        self._nms_groups, self._points = [(ANY_BODY, np.array([0]), 0)], 0  # a cascade proposes bodies as such
        if info.preprocess.is_cascade:
            self._refiner = BodyRefiner(info, networks[1:])
        else:
            groups = {index: [index] for index in range(len(classes)) if index not in self._body_ids} | {
                ANY_BODY: self._body_ids
            }
            self._nms_groups = [
                (class_id, np.array(ids), info.slots.item(ids[0])) for class_id, ids in groups.items() if ids
            ]
            self._points = len(info.point_names)
            if info.preprocess.roi:
                self._refiner = PartRefiner(info, self._infer)
                self._refined_ids = self._refiner.part_ids
        size = info.preprocess.glance_size
        self._glance = replace(info.preprocess, input_size=size) if size else None

    def predict(self, photo: Photo, min_score: float) -> Detections:
        """`min_score` only filters: whatever reaches the model's threshold has its say either way."""
        pixels, floor = photo.pixels, min(min_score, self.info.threshold)
        found = self._glanced(pixels, floor) or self._propose(pixels, self.info.preprocess, floor)
        if self._refiner:
            found = self._refiner.refine(pixels, found, floor)
        return self._finished(found, photo, min_score)

    def predict_others(
        self, pixels: Pixels, min_score: float, expected: Array, only: Array | None
    ) -> tuple[Detections, Array]:
        """As `Detector.others`. What is left out gets no crop."""
        if not isinstance(self._refiner, BodyRefiner):
            return self.predict(Photo.of(pixels), min_score), np.zeros(len(expected), bool)
        floor = min(min_score, self.info.threshold)
        proposals = self._propose(pixels, self.info.preprocess, floor)
        ious = box_iou(boxes := np.reshape([proposal.shape for proposal in proposals], (-1, 4)), expected)
        are_there = ious.max(axis=0, initial=0) > _SAME_BODY
        pieces = coverage(boxes, expected[are_there]).max(axis=1, initial=0) > _PIECE
        wanted = ~pieces & (ious[:, are_there].max(axis=1, initial=0) <= _SAME_BODY)
        if only is not None:
            wanted &= box_iou(boxes, np.vstack([only, expected[~are_there]])).max(axis=1, initial=0) > _NEAR_BODY
        found = self._refiner.refine(pixels, [*compress(proposals, wanted)], floor, expected[are_there])
        return self._finished(found, Photo.of(pixels), min_score), are_there

    def predict_at(self, photo: Photo, boxes: Array, min_score: float, known: Array | None) -> Detections:
        """As `Detector.at`."""
        shapes = (boxes * np.tile(photo.reduction, 2)).tolist()
        proposals, refiner = [Candidate(shape, _USUAL_PROPOSAL, ANY_BODY) for shape in shapes], self._refiner
        known = None if known is None else known * np.tile(photo.reduction, 2)
        found = refiner.refine(photo.pixels, proposals, min_score, known) if isinstance(refiner, BodyRefiner) else []
        return self._finished(found, photo, min_score)

    def _finished(self, found: list[Candidate], photo: Photo, min_score: float) -> Detections:
        for body in found:
            if body.class_id == ANY_BODY:
                share = max(body.shares)
                body.class_id, body.uncertain = (
                    self._body_ids[body.shares.index(share)],
                    share < self.info.postprocess.clear_share,
                )
                if not self.info.preprocess.is_cascade:  # which has done so, before its verifier
                    body.score = named_score(body.score, share)
        return self._detections([candidate for candidate in found if candidate.score >= min_score], photo)

    def turned_boxes(self, pixels: Pixels, box: Array, turns: Array) -> Array:
        """As `body_span` asks for them. A model without a reader looks at the whole photo, turned about the body."""
        if isinstance(self._refiner, BodyRefiner):
            return self._refiner.turned_boxes(pixels, box, turns)
        size, turned_boxes = np.array(pixels.shape[1::-1]), []
        middle = box + np.tile(size / 2 - centres(box), 2)
        for turn in turns:
            turned = warp(pixels, affine(turn, centres(box), size / 2), *size.tolist())
            boxes = np.vstack([self.predict(Photo.of(turned), self.info.threshold / 2).boxes, middle])
            ious = np.append(box_iou(boxes[:-1], middle[None]), _SAME_BODY)
            turned_boxes.append(boxes[ious.argmax()] - np.tile(size / 2, 2))
        return np.array(turned_boxes)

    def _propose(self, pixels: Pixels, preprocess: PreprocessConfig, min_score: float) -> list[Candidate]:
        """What the whole photo shows that could end with `min_score`."""
        (views, plan), config = whole_views(pixels, preprocess), self.info.postprocess
        anchors, chosen = plan.anchors(self._points)
        if len(views) == 1:
            (scores,), (offsets,), *_ = self._infer(views[0][None])
        else:
            tiles = (
                [output[0, own] for output in self._infer(view[None])[:2]]
                for view, own in zip(views, chosen, strict=True)
            )
            scores, offsets = (np.concatenate(outputs) for outputs in zip(*tiles, strict=True))
        found, min_score = [], config.min_roi_score if preprocess.is_cascade else min_score
        for class_id, group, slot in self._nms_groups:
            floor = min(min_score, config.min_roi_score) if class_id in self._refined_ids else min_score
            merged = decode(scores.take(group, axis=1), offsets[:, slot], anchors, floor, config)
            found += [
                Candidate(shape, score, class_id, shares if class_id == ANY_BODY else ())
                for shape, score, shares in merged
            ]
        return found

    def _glanced(self, pixels: Pixels, min_score: float) -> list[Candidate]:
        """What the model's glance shows, if that is nothing doubtful or small, and a part on any underside."""
        if not self._glance:
            return []
        config, scale, missing_parts = self.info.postprocess, self._glance.input_size / max(pixels.shape), 0
        found = self._propose(pixels, self._glance, min(min_score, config.glance_min_score))
        noted = [candidate for candidate in found if candidate.score >= config.glance_min_score]
        undersides = [self.info.classes[index].side == "underside" for index in self._body_ids]
        for candidate in noted:
            (x0, y0, x1, y1), is_part = candidate.shape[:4], candidate.class_id in self._refined_ids
            score, side = (
                (config.glance_part_score, config.glance_part_side)
                if is_part
                else (config.glance_score, config.glance_side)
            )
            if candidate.score < score or (x1 - x0) * (y1 - y0) * scale**2 < side**2:
                return []
            missing_parts += (sum(compress(candidate.shares, undersides)) > 1 - config.clear_share) - is_part
        return found if noted and missing_parts <= 0 else []

    def _detections(self, found: list[Candidate], photo: Photo) -> Detections:
        """Best first, in pixels of the full-size photo, with boxes cut to it."""
        height, width = photo.pixels.shape[:2]
        shown: list[Candidate] = []
        for candidate in sorted(found, key=attrgetter("score"), reverse=True):
            x0, y0, x1, y1 = candidate.shape[:4]
            candidate.shape[:4] = x0, y0, x1, y1 = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
            if x1 > x0 and y1 > y0 and len(shown) < self.info.postprocess.max_detections:
                shown.append(candidate)
        shapes = np.array([candidate.shape for candidate in shown], float).reshape(
            -1, 2 + len(self.info.point_names), 2
        )
        if (width, height) != (photo.width, photo.height):
            shapes = shapes * (photo.width, photo.height) / (width, height)
        class_ids = np.array([candidate.class_id for candidate in shown], int)
        return Detections(
            boxes=shapes[:, :2].reshape(-1, 4),
            scores=np.array([candidate.score for candidate in shown], float),
            labels=self._names.take(class_ids),
            points=shapes[:, 2:] + self._missing_points.take(class_ids, axis=0),
            uncertain=np.array([candidate.uncertain for candidate in shown], bool),
            classes=self.info.classes,
        )

"""ROI refinement of parts: a crop about each one, through the same network, measures it and votes on its crab's sex."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from crabsight.core.arrays import Pixels
from crabsight.core.geometry import coverage
from crabsight.runtime.model_info import ModelInfo
from crabsight.runtime.postprocess import ANY_BODY, Candidate, Infer, box_voting, nms, shapes_at
from crabsight.runtime.preprocess import roi_anchors, roi_crop


class PartRefiner:
    def __init__(self, info: ModelInfo, infer: Infer) -> None:
        assert info.preprocess.roi
        self._info, self._infer, self._roi, self._config = info, infer, info.preprocess.roi, info.postprocess
        self._body_ids = np.flatnonzero([object_class.role == "body" for object_class in info.classes])
        self.part_ids = [index for index, object_class in enumerate(info.classes) if object_class.role == "part"]
        self._anchors, self._middle = roi_anchors(
            self._roi, info.preprocess.strides, len(info.point_names), self._config.roi_centre
        )

    def refine(self, pixels: Pixels, found: list[Candidate], min_score: float) -> list[Candidate]:
        bodies = [candidate for candidate in found if candidate.class_id == ANY_BODY]
        others = [candidate for candidate in found if candidate.class_id not in (ANY_BODY, *self.part_ids)]
        parts = []
        for class_id in self.part_ids:
            # Below the square of the minimum, not even a perfect crop could lift a part to it.
            parts += self._measured(
                pixels, [part for part in found if part.class_id == class_id and part.score >= min_score**2]
            )
        if bodies and (voters := [part for part in parts if part.shares]):
            self._vote(bodies, voters)
        return [*others, *parts, *bodies]

    def _measured(self, pixels: Pixels, parts: list[Candidate]) -> list[Candidate]:
        """A part's score becomes the geometric mean of both looks, which is high only when they agree."""
        config = self._config
        for part in parts:
            if part.score < config.min_roi_score or not self._measure(pixels, part):
                part.score *= config.min_roi_score
        if len(parts) < 2:
            return parts
        # Two proposals may lead to one part.
        return [
            parts[index]
            for index in nms([part.shape[:4] for part in parts], [part.score for part in parts], 0, config.roi_nms_iou)
        ]

    def _measure(self, pixels: Pixels, part: Candidate) -> bool:
        """Correct `part` from its crop, and say whether that shows it at all."""
        config, (crop, zoom, origin) = self._config, roi_crop(pixels, part.shape[:4], self._roi)
        (scores,), (offsets,) = self._infer(crop[None])
        strength = scores[:, part.class_id]
        central = strength * self._middle  # what lies off the middle may be a neighbour's
        leader = central.argmax(0, keepdims=True)
        if (score := central.item(leader.item())) <= config.min_roi_score:
            return False
        shapes = shapes_at(offsets[:, self._info.slots[part.class_id]], self._anchors)
        (votes,) = box_voting(shapes[leader, :4], strength[leader], shapes[:, :4], strength, config.voting_reach)
        part.shape = [value / zoom + start for value, start in zip(votes.dot(shapes).tolist(), itertools.cycle(origin))]
        combined = math.sqrt(part.score * score)
        if part.score >= self._info.threshold**2:  # a weaker proposal gets its crop only at a low minimum score
            body_scores = votes.dot(scores).take(self._body_ids).tolist()
            weight = combined / max(sum(body_scores), config.roi_full_vote)
            part.shares = [weight * body_score for body_score in body_scores]
        part.score = combined
        return True

    def _vote(self, bodies: list[Candidate], parts: list[Candidate]) -> None:
        """Blend each body's class shares with those that its parts' crops give."""
        part_boxes, body_boxes = (np.array([candidate.shape[:4] for candidate in group]) for group in (parts, bodies))
        votes: list[list[Sequence[float]]] = [[] for _ in bodies]
        for part, covered in zip(parts, coverage(part_boxes, body_boxes).tolist(), strict=True):
            around = [index for index, share in enumerate(covered) if share > self._config.roi_coverage]
            # Where crabs lie over one another, a part on two bodies speaks for neither.
            if sum(bodies[index].score > self._info.threshold for index in around) <= 1:
                for index in around:
                    votes[index].append(part.shares)
        for body, own in zip(bodies, votes, strict=True):
            by_class = [*map(sum, zip(*own, strict=True))]
            if total := sum(by_class):
                weight = self._config.roi_class_weight * min(total, 1)
                body.shares = [
                    (1 - weight) * share + weight * vote / total
                    for share, vote in zip(body.shares, by_class, strict=True)
                ]

"""From a photo to detections, with any network: a model file on either back end, or PyTorch while training."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from operator import attrgetter
from typing import TypeAlias

import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.classes import ON_A_BODY, POINT_NAMES
from crabsight.core.detections import CLEAR_SHARE, Detections
from crabsight.core.photos import Photo
from crabsight.runtime.model_info import ModelInfo, PreprocessConfig
from crabsight.runtime.postprocess import MAX_DETECTIONS, box_voting, decode, nms, shapes_at
from crabsight.runtime.preprocess import roi_anchors, roi_crop, whole_views

# One view to its scores (cells, classes) and offsets (cells, slots, 8).
Infer: TypeAlias = Callable[[Pixels], tuple[Array, Array]]

_WORTH_A_LOOK = 0.1  # a part that scores less in the whole view gets no close-up
_WORTH_NOTING = 0.25  # in a glance
# The least score and side, in its pixels, at which a glance is trusted. A part needs less: its close-up follows.
_PLAIN_PART, _PLAIN_OTHER = (0.5, 12), (0.6, 24)
_ANY_BODY = -1  # the label of a body until its class is settled
_SAME_PART_IOU = 0.4
_CLOSE_UP_SAY = 0.8  # times the part's score: the close-up's weight against the whole view's on a body's class
_FULLY_HEARD = 0.25  # a close-up whose body scores add up to less has that much less say


@dataclass(slots=True)
class _Object:
    """In plain Python, which is several times faster than NumPy for the few objects of a frame."""

    shape: list[float]  # in the pixels that were decoded
    score: float
    label: int
    shares: Sequence[float] = ()  # of each body class: a body's own, or what a part's close-up says of its body
    uncertain: bool = False


class Pipeline:
    """Find objects in the whole photo, then measure each part on a close-up.

    The whole view is small, which makes it fast. The close-up spends pixels only where precision counts, and
    shows the flap well enough to tell the sex. A glance, which is smaller still, is all that large crabs need.
    """

    def __init__(self, info: ModelInfo, network: Infer) -> None:
        self.info = info
        self._network = network
        self._names = np.array([object_class.name for object_class in info.classes])
        self._missing_points = np.array(
            [[[0 if name in object_class.points else np.nan] for name in POINT_NAMES] for object_class in info.classes]
        )
        self._bodies = np.flatnonzero([object_class.role == "body" for object_class in info.classes])
        self._undersides = [info.classes[index].side == "underside" for index in self._bodies]
        self._looked_at = [
            at for at, object_class in enumerate(info.classes) if object_class.role == "part" and info.preprocess.roi
        ]
        # Sets of classes that exclude one another, each with its label and its slot.
        sets = {at: np.array([at]) for at, object_class in enumerate(info.classes) if object_class.role != "body"}
        sets[_ANY_BODY] = self._bodies
        self._nms_groups = [
            (label, members, info.slots.item(members[0])) for label, members in sets.items() if len(members)
        ]
        size = info.preprocess.glance_size
        self._glance = replace(info.preprocess, input_size=size) if size else None

    def predict(self, photo: Photo, min_score: float) -> Detections:
        """`min_score` only filters: whatever reaches the model's threshold has its say either way."""
        pixels, floor = photo.pixels, min(min_score, self.info.threshold)
        found = self._look_over(pixels, self._glance, min(floor, _WORTH_NOTING)) if self._glance else []
        if not self._is_plain(found, pixels):
            found = self._look_over(pixels, self.info.preprocess, floor)
        bodies = [candidate for candidate in found if candidate.label == _ANY_BODY]
        others = [
            candidate for candidate in found if candidate.label != _ANY_BODY and candidate.label not in self._looked_at
        ]
        parts = []
        for label in self._looked_at:
            # Below the square of the floor, not even a perfect close-up could lift a part to it.
            parts += self._look_closer(
                pixels, [candidate for candidate in found if candidate.label == label and candidate.score >= floor**2]
            )
        self._name(bodies, [part for part in parts if part.shares])
        return self._detections(
            [candidate for candidate in (*others, *parts, *bodies) if candidate.score >= min_score], photo
        )

    def _look_over(self, pixels: Pixels, preprocess: PreprocessConfig, min_score: float) -> list[_Object]:
        """What the whole photo shows that could end with `min_score`."""
        views, plan = whole_views(pixels, preprocess)
        anchors, chosen = plan.anchors
        if len(views) == 1:
            scores, offsets = self._network(views[0])
        else:
            tiles = ([output[own] for output in self._network(view)] for view, own in zip(views, chosen, strict=True))
            scores, offsets = (np.concatenate(outputs) for outputs in zip(*tiles, strict=True))
        found = []
        for label, group, slot in self._nms_groups:
            floor = min(min_score, _WORTH_A_LOOK) if label in self._looked_at else min_score
            merged = decode(scores.take(group, axis=1), offsets[:, slot], anchors, floor)
            found += [
                _Object(shape, score, label, shares if label == _ANY_BODY else ()) for shape, score, shares in merged
            ]
        return found

    def _is_plain(self, glanced: list[_Object], pixels: Pixels) -> bool:
        """Whether a glance will do: it saw something, nothing doubtful or small, and a part on any underside."""
        noted = [candidate for candidate in glanced if candidate.score >= _WORTH_NOTING]
        scale, missing_parts = (self.info.preprocess.glance_size or 0) / max(pixels.shape), 0
        for candidate in noted:
            (x0, y0, x1, y1), is_part = candidate.shape[:4], candidate.label in self._looked_at
            score, side = _PLAIN_PART if is_part else _PLAIN_OTHER
            if candidate.score < score or (x1 - x0) * (y1 - y0) * scale**2 < side**2:
                return False
            missing_parts += (sum(compress(candidate.shares, self._undersides)) > 1 - CLEAR_SHARE) - is_part
        return bool(noted) and missing_parts <= 0

    def _look_closer(self, pixels: Pixels, parts: list[_Object]) -> list[_Object]:
        """Measure likely parts again. A part's score is the geometric mean of both looks, high only when they agree."""
        for part in parts:
            if part.score < _WORTH_A_LOOK or not self._measure(pixels, part):
                part.score *= _WORTH_A_LOOK
        if len(parts) < 2:
            return parts
        # Two first guesses may lead to one part.
        kept = nms(
            [candidate.shape[:4] for candidate in parts], [candidate.score for candidate in parts], 0, _SAME_PART_IOU
        )
        return [parts[index] for index in kept]

    def _measure(self, pixels: Pixels, part: _Object) -> bool:
        """Correct `part` from its close-up, and say whether that shows it at all."""
        roi = self.info.preprocess.roi
        assert roi
        view, zoom, origin = roi_crop(pixels, part.shape[:4], roi)
        scores, offsets = self._network(view)
        anchors, middle = roi_anchors(roi, self.info.preprocess.strides)
        strength = scores[:, part.label]
        central = strength * middle  # what lies off the middle may be a neighbour's
        leader = central.argmax(0, keepdims=True)
        if (score := central.item(leader.item())) <= _WORTH_A_LOOK:
            return False
        shapes = shapes_at(offsets[:, self.info.slots[part.label]], anchors)
        (votes,) = box_voting(leader, shapes[:, :4], strength)
        part.shape = [at / zoom + start for at, start in zip(votes.dot(shapes).tolist(), origin * 4, strict=True)]
        if part.score >= self.info.threshold**2:  # a weaker guess gets its close-up only at a low minimum score
            heard = votes.dot(scores).take(self._bodies).tolist()
            weight = math.sqrt(part.score * score) / max(sum(heard), _FULLY_HEARD)
            part.shares = [weight * share for share in heard]
        part.score = math.sqrt(part.score * score)
        return True

    def _name(self, bodies: list[_Object], parts: list[_Object]) -> None:
        """Give each body one class, heeding the close-up of the part that lies on it."""
        opinions: list[list[Sequence[float]]] = [[] for _ in bodies]
        for part in parts:
            owners = [index for index, body in enumerate(bodies) if _lies_on(part.shape, body.shape)]
            # Where crabs lie over one another, a part on two bodies speaks for neither.
            if sum(bodies[index].score > self.info.threshold for index in owners) <= 1:
                for index in owners:
                    opinions[index].append(part.shares)
        for body, own in zip(bodies, opinions, strict=True):
            shares, votes = body.shares, [*map(sum, zip(*own, strict=True))]
            if heard := sum(votes):
                say = _CLOSE_UP_SAY * min(heard, 1)
                shares = [(1 - say) * share + say * vote / heard for share, vote in zip(shares, votes, strict=True)]
            share = max(shares)
            body.label, body.uncertain = self._bodies.item(shares.index(share)), share < CLEAR_SHARE
            # The geometric mean of "is a crab" and "is this class": a crab of doubtful sex is still a crab.
            body.score *= math.sqrt(share)

    def _detections(self, objects: list[_Object], photo: Photo) -> Detections:
        """Best first, in pixels of the full-size photo, with boxes cut to it."""
        height, width = photo.pixels.shape[:2]
        shown: list[_Object] = []
        for candidate in sorted(objects, key=attrgetter("score"), reverse=True):
            x0, y0, x1, y1 = candidate.shape[:4]
            candidate.shape[:4] = x0, y0, x1, y1 = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
            if x1 > x0 and y1 > y0 and len(shown) < MAX_DETECTIONS:
                shown.append(candidate)
        shapes = np.array([candidate.shape for candidate in shown], float).reshape(-1, 4, 2)
        if (width, height) != (photo.width, photo.height):
            shapes = shapes * (photo.width, photo.height) / (width, height)
        labels = np.array([candidate.label for candidate in shown], int)
        return Detections(
            boxes=shapes[:, :2].reshape(-1, 4),
            scores=np.array([candidate.score for candidate in shown], float),
            labels=self._names.take(labels),
            points=shapes[:, 2:] + self._missing_points.take(labels, axis=0),
            uncertain=np.array([candidate.uncertain for candidate in shown], bool),
        )


def _lies_on(part: list[float], body: list[float]) -> bool:
    width, height = min(part[2], body[2]) - max(part[0], body[0]), min(part[3], body[3]) - max(part[1], body[1])
    return width > 0 and width * height > ON_A_BODY * (part[2] - part[0]) * (part[3] - part[1])

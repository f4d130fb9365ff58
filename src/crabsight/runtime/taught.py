"""Running a taught model: `general` finds the crabs, and the taught head names each underside."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.classes import ObjectClass
from crabsight.core.detections import CLEAR_SHARE, Detections
from crabsight.core.photos import Photo
from crabsight.runtime.crab_features import FeatureExtractor
from crabsight.runtime.model_info import ModelInfo
from crabsight.runtime.pipeline import Pipeline
from crabsight.runtime.postprocess import Candidate, Infer


def taught_names(classes: Sequence[ObjectClass]) -> list[str]:
    return [known.name for known in classes if known.side == "underside"]


def class_shares(logits: Array, count: int) -> Array:
    """(n, count) from the (n, pairs) logits of each pair's first class: a class's share is that of its worst duel."""
    shares = np.ones((len(logits), count))
    for (first, second), wins in zip(combinations(range(count), 2), 0.5 + 0.5 * np.tanh(logits.T / 2), strict=True):
        shares[:, first], shares[:, second] = (
            np.minimum(shares[:, first], wins),
            np.minimum(shares[:, second], 1 - wins),
        )
    return shares


def undersides(found: Detections) -> dict[int, Array | None]:
    """By row: the box, hinge and tip of each underside's tail, if that shows."""
    rows: dict[int, Array | None] = {
        row: None for row, own in enumerate(found.class_id) if found.classes[own].side == "underside"
    }
    for part in np.flatnonzero(np.isin(found.parent, [*rows]))[::-1].tolist():
        rows[found.parent[part]] = np.append(found.boxes[part], found.points[part])
    return rows


class TaughtPipeline(Pipeline):
    def __init__(self, info: ModelInfo, networks: Sequence[Infer]) -> None:
        assert info.taught
        super().__init__(replace(info, classes=info.taught.base_classes, taught=None), networks)
        self._classes, self._taught = info.classes, taught_names(info.classes)
        self._features = FeatureExtractor(self.info, networks)
        pairs = len(self._taught) * (len(self._taught) - 1) // 2
        self._weights = np.frombuffer(base64.b64decode(info.taught.weights), "<f4").reshape(pairs, -1)

    def _finished(self, found: list[Candidate], photo: Photo, min_score: float) -> Detections:
        """An underside whose tail does not show cannot be turned upright, so it is uncertain."""
        crabs = super()._finished(found, photo, min_score)
        labels, uncertain = crabs.labels.tolist(), crabs.uncertain.copy()
        for row, tail in undersides(crabs).items():
            box = crabs.boxes[row] * np.tile(photo.reduction, 2)
            shape = _guessed_tail(box) if tail is None else tail * np.tile(photo.reduction, 4)
            vector = np.concatenate(
                [*self._features.views(self._features.upright(photo.pixels, box, shape)), [1]], dtype=np.float32
            )
            (shares,) = class_shares((self._weights @ vector)[None], len(self._taught))
            labels[row], uncertain[row] = self._taught[shares.argmax()], tail is None or shares.max() < CLEAR_SHARE
        return replace(crabs, labels=np.array(labels, str), uncertain=uncertain, classes=self._classes)


def _guessed_tail(box: Array) -> Array:
    return (box[:2] + (box[2:] - box[:2]) * np.array([[0.25, 0.4], [0.75, 1], [0.5, 1], [0.5, 0.4]])).ravel()

"""COCO average precision, and its spread when the photos are drawn again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import hotcoco
import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.detections import Detections
from crabsight.runtime.model_info import MAX_DETECTIONS

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_COCO_MAX_DETECTIONS = 100
_RESAMPLES = 500


@dataclass(frozen=True, eq=False)
class Ranking:
    """One class's detections, best first, matched to the truth by COCO's rules."""

    scores: Array  # (n,)
    photos: Array  # (n,) index of each detection's photo
    hits: Array  # (10, n) bool, at each IoU threshold
    misses: Array  # (10, n) bool; a detection in a crowd region is neither
    objects: Array  # (photos,) true objects in each photo

    def average_precision(self, weights: Array | None = None) -> Array:
        """(draws, 10) AP at each IoU threshold, counting photo p `weights[draw, p]` times. NaN without objects."""
        weights = np.ones((1, len(self.objects))) if weights is None else weights
        result = np.empty((len(weights), len(self.hits)))
        total = weights @ self.objects
        for column, (hits, misses) in enumerate(zip(self.hits, self.misses, strict=True)):
            at = np.flatnonzero(hits)
            # Only misses above the last hit lower a precision that counts.
            wrong_at = np.flatnonzero(misses[: at.max(initial=0)])
            right = weights[:, self.photos[at]].cumsum(axis=1)
            wrong = np.pad(weights[:, self.photos[wrong_at]].cumsum(axis=1), ((0, 0), (1, 0)))
            precision = right / np.maximum(right + wrong[:, wrong_at.searchsorted(at)], 1)
            envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            reached = _RECALLS.searchsorted(right / np.maximum(total, 1)[:, None], "right")
            result[:, column] = (envelope * np.diff(reached, axis=1, prepend=0)).sum(axis=1) / len(_RECALLS)
        result[total == 0] = np.nan
        return result

    def curve(self) -> tuple[Array, Array]:
        """Recall and precision at IoU 0.5, after each detection."""
        right, wrong = self.hits[0].cumsum(), self.misses[0].cumsum()
        return right / max(self.objects.sum(), 1), right / np.maximum(right + wrong, 1)


def resampled_photos(count: int) -> Array:
    """(draws, photos) bootstrap weights. They are the same on every call, which pairs any two comparisons."""
    return np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(np.float64)


def mean_over_classes(values: Sequence[Array]) -> Array:
    """The mean of equal-shaped arrays over those that are not NaN at each place."""
    return np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)


def match_coco(truth: dict[str, Any], results: list[dict[str, Any]], limit: int = _COCO_MAX_DETECTIONS) -> Any:
    """A finished `COCOeval` of COCO-format truth and results, with at most `limit` of a class in a photo."""
    known = hotcoco.COCO(truth)
    evaluation = hotcoco.COCOeval(known, known.load_res(results), "bbox")
    evaluation.params.max_dets = [1, 10, limit]
    evaluation.evaluate()
    return evaluation


def rankings_of(evaluation: Any) -> dict[int, Ranking]:
    """The ranking of each category id that has true objects."""
    place = {image: index for index, image in enumerate(sorted(evaluation.params.img_ids))}
    any_size = list(evaluation.params.area_rng[0])
    by_category: dict[int, list[dict[str, Any]]] = {}
    for entry in evaluation.eval_imgs:
        if entry and list(entry["aRng"]) == any_size:
            by_category.setdefault(entry["category_id"], []).append(entry)
    rankings = {}
    for category, entries in by_category.items():
        entries.sort(key=lambda entry: entry["image_id"])
        photos = [place[entry["image_id"]] for entry in entries]
        objects = np.bincount(photos, [entry["gtIgnore"].count(False) for entry in entries], len(place))
        scores = np.concatenate([entry["dtScores"] for entry in entries])
        order = np.argsort(-scores, kind="stable")
        matched, ignored = (
            np.hstack([np.array(entry[key], bool).reshape(len(IOU_THRESHOLDS), -1) for entry in entries])[:, order]
            for key in ("dtMatched", "dtIgnore")
        )
        owners = np.repeat(photos, [len(entry["dtScores"]) for entry in entries])[order]
        if objects.any():
            rankings[category] = Ranking(scores[order], owners, matched & ~ignored, ~matched & ~ignored, objects)
    return rankings


def rank(truths: Sequence[Detections], found: Sequence[Detections]) -> dict[str, Ranking]:
    """The ranking of each class that `truths` holds, in order of name."""
    names = sorted({label for truth in truths for label in truth.labels.tolist()})
    ids = {name: index for index, name in enumerate(names, 1)}

    def entries(photos: Sequence[Detections]) -> list[dict[str, Any]]:
        return [
            {"image_id": image, "category_id": ids[label], "bbox": [x0, y0, x1 - x0, y1 - y0], "score": score}
            for image, detections in enumerate(photos, 1)
            for label, (x0, y0, x1, y1), score in zip(
                detections.labels, detections.boxes.tolist(), detections.scores.tolist(), strict=True
            )
            if label in ids
        ]

    truth = {
        "images": [{"id": image, "width": 1, "height": 1, "file_name": ""} for image in range(1, len(truths) + 1)],
        "categories": [{"id": index, "name": name} for name, index in ids.items()],
        "annotations": [
            entry | {"id": index, "iscrowd": 0, "area": entry["bbox"][2] * entry["bbox"][3]}
            for index, entry in enumerate(entries(truths), 1)
        ],
    }
    # COCO's limit keeps figures comparable with published ones, but would cap recall in a fuller photo.
    limit = _COCO_MAX_DETECTIONS if max(map(len, truths)) <= _COCO_MAX_DETECTIONS else MAX_DETECTIONS
    rankings = rankings_of(match_coco(truth, entries(found), limit))
    return {name: rankings[index] for name, index in ids.items()}


def best_threshold(rankings: Sequence[Ranking]) -> float:
    """The middle of the scores whose F1 is within 0.01 of the best, which is steadier than the best itself."""
    thresholds = np.linspace(0.05, 0.9, 86)
    right = sum((ranking.scores[ranking.hits[0]] >= thresholds[:, None]).sum(axis=1) for ranking in rankings)
    reported = sum((ranking.scores >= thresholds[:, None]).sum(axis=1) for ranking in rankings)
    f1 = 2 * np.asarray(right) / (reported + sum(ranking.objects.sum() for ranking in rankings))
    return round(float(np.median(thresholds[f1 >= f1.max() - 0.01])), 2)

"""A model's figures on labelled photos. Rates and AP are in percent."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.detections import Detections
from crabsight.core.matching import Matching
from crabsight.core.parallel import prefetch_map
from crabsight.core.photos import Photo, read_photo
from crabsight.data.labels import LabelledPhoto
from crabsight.evaluation.average_precision import Ranking, mean_over_classes, rank, resampled_photos
from crabsight.runtime.model_info import ModelInfo

type Predict = Callable[[Photo, float], Detections]  # a photo and a minimum score

MIN_SCORE = 0.001  # AP needs the whole ranking


class Accuracy(TypedDict):
    objects: int
    precision: float
    recall: float
    F1: float
    AP50: float
    AP50_interval: list[float]
    AP75: float
    AP75_interval: list[float]
    AP: float
    AP_interval: list[float]


class PointError(TypedDict):
    count: int
    median: float
    p95: float


class EvaluationSummary(TypedDict):
    split: NotRequired[str]
    precision: NotRequired[str]  # of a run's exported model
    photos: int
    threshold: float
    all: Accuracy
    classes: dict[str, Accuracy]
    unsure_percent: float  # of the bodies that were found
    points: dict[str, PointError]  # by the names that `Matching.point_errors` gives


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Labelled photos and what a model found in each, down to `MIN_SCORE`."""

    photos: Sequence[LabelledPhoto]
    found: Sequence[Detections]
    threshold: float

    @classmethod
    def run(cls, predict: Predict, info: ModelInfo, photos: Sequence[LabelledPhoto]) -> Evaluation:
        return cls.of(predict, photos, info.preprocess.decode_size, info.threshold)

    @classmethod
    def of(
        cls, predict: Predict, photos: Sequence[LabelledPhoto], decode_size: int, threshold: float = 0.5
    ) -> Evaluation:
        decoded = prefetch_map(lambda photo: read_photo(photo.path, decode_size), photos)
        return cls(photos, [predict(photo, MIN_SCORE) for photo in decoded], threshold)

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        return rank([photo.truth for photo in self.photos], self.found)

    @cached_property
    def matchings(self) -> list[Matching]:
        """At the threshold. Classes that nobody labelled in these photos are not held against the model."""
        return [
            Matching.of(photo.truth, found[(found.scores >= self.threshold) & np.isin(found.labels, [*self.rankings])])
            for photo, found in zip(self.photos, self.found, strict=True)
        ]

    @cached_property
    def confusion(self) -> Counter[tuple[str | None, str | None]]:
        return Counter(outcome for matching in self.matchings for outcome in matching.outcomes)

    @cached_property
    def named_bodies(self) -> list[tuple[str, str, bool]]:
        """The true class, the given class and the doubt of each labelled body that was found."""
        return [
            (str(matching.truth.labels[partner]), body.label, body.uncertain)
            for matching in self.matchings
            for body, partner in zip(matching.found, matching.partners, strict=True)
            if partner >= 0 and matching.found.classes[body.class_id].role == "body"
        ]

    @cached_property
    def ap(self) -> Array:
        """(1 + classes, 10): AP at each IoU threshold, for the mean over classes and then for each."""
        return self._ap(None)[:, 0]

    @cached_property
    def resampled_ap(self) -> Array:
        """(1 + classes, draws, 10): the same for each bootstrap draw of the photos."""
        return self._ap(resampled_photos(len(self.photos)))

    def _ap(self, weights: Array | None) -> Array:
        by_class = [ranking.average_precision(weights) for ranking in self.rankings.values()]
        return 100 * np.array([mean_over_classes(by_class), *by_class])

    def summary(self) -> EvaluationSummary:
        """What `crabsight evaluate --json` writes."""
        names = list(self.rankings)
        overall, *by_class = (
            cast(Accuracy, self._counts(chosen) | _ap_figures(values, draws))
            for chosen, values, draws in zip(
                [names, *([name] for name in names)], self.ap, self.resampled_ap, strict=True
            )
        )
        errors: dict[str, list[float]] = defaultdict(list)
        for matching in self.matchings:
            for name, values in matching.point_errors().items():
                errors[name] += values[np.isfinite(values)].tolist()
        return {
            "photos": len(self.photos),
            "threshold": self.threshold,
            "all": overall,
            "classes": dict(zip(names, by_class, strict=True)),
            "unsure_percent": _rounded(
                100 * np.mean([is_unsure for *_, is_unsure in self.named_bodies] or [False]).item()
            ),
            "points": {
                name: {
                    "count": len(known),
                    "median": _rounded(float(np.median(known))),
                    "p95": _rounded(float(np.percentile(known, 95))),
                }
                for name, known in errors.items()
                if known
            },
        }

    def _counts(self, names: Sequence[str]) -> dict[str, Any]:
        right = sum(self.confusion[name, name] for name in names)
        objects = sum(count for (true, _), count in self.confusion.items() if true in names)
        reported = sum(count for (_, found), count in self.confusion.items() if found in names)
        return {
            "objects": objects,
            "precision": _rounded(100 * right / max(reported, 1)),
            "recall": _rounded(100 * right / objects),
            "F1": _rounded(200 * right / (objects + reported)),
        }


def _ap_figures(values: Array, draws: Array) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for name, columns in (("AP50", [0]), ("AP75", [5]), ("AP", slice(None))):
        figures[name] = _rounded(values[columns].mean())
        figures[f"{name}_interval"] = [_rounded(end) for end in interval(draws[:, columns].mean(axis=1))]
    return figures


def interval(draws: Array) -> Array:
    """The central 95 % of bootstrap draws along the last axis."""
    return np.nanpercentile(draws, [2.5, 97.5], axis=-1)


def _rounded(value: float) -> float:
    return round(float(value), 2)

"""One model's figures, by the same evaluator whatever made its detections."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from crabsight.core.detections import DetectionRecord, Detections
from crabsight.core.files import write_file
from crabsight.data.labels import LabelledPhoto
from crabsight.evaluation.average_precision import best_threshold
from crabsight.evaluation.metrics import Evaluation

VALIDATION = "Validation AP"
_SHOWN = 4


@dataclass(frozen=True)
class StudyResult:
    figures: dict[str, float]  # by the name of a table's column; accuracy is the test split's
    shown: list[list[DetectionRecord]]  # detections in each of the `shown_photos`
    history: list[dict[str, Any]] = field(default_factory=list)
    layers: dict[str, Any] | None = None  # this and `info` are enough to time the network
    info: str | None = None

    def save(self, path: Path) -> None:
        write_file(path, json.dumps(asdict(self)))

    @classmethod
    def load(cls, path: Path) -> StudyResult:
        return cls(**json.loads(path.read_bytes()))

    def sized(self, parameters: int, gflops: float | None) -> StudyResult:
        size = {"Parameters": parameters, "MB": 2 * parameters / 2**20}  # in float16, as the paper gives it
        return replace(self, figures=self.figures | size | ({"GFLOPs": gflops} if gflops else {}))


def shown_photos(test: Sequence[LabelledPhoto]) -> list[int]:
    """Indices of a few test photos, evenly spaced among those with objects."""
    labelled = [index for index, photo in enumerate(test) if photo.objects]
    return [labelled[index] for index in np.unique(np.linspace(0, len(labelled) - 1, _SHOWN, dtype=int))]


def judge(validation: Evaluation | None, test: Evaluation) -> StudyResult:
    """Validation chooses the threshold, at which the test split is then scored."""
    figures = {}
    if validation:
        test = replace(test, threshold=best_threshold(list(validation.rankings.values())))
        figures[VALIDATION] = round(float(validation.ap[0].mean()), 2)
    overall: Mapping[str, Any] = test.summary()["all"]
    figures |= {
        "P": overall["precision"],
        "R": overall["recall"],
        **{key: overall[key] for key in ("F1", "AP50", "AP75", "AP")},
    }
    shown: list[Detections] = [test.found[index] for index in shown_photos(test.photos)]
    return StudyResult(figures, [found[found.scores >= test.threshold].as_records() for found in shown])

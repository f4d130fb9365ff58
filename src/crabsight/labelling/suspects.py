"""Rank photos by how surely a model contradicts their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from crabsight.core.errors import CrabsightError
from crabsight.core.i18n import tr
from crabsight.core.matching import Matching
from crabsight.data.labels import LabelledPhoto
from crabsight.labelling.renaming import RenamedDetections
from crabsight.runtime.detector import Detector

_UNSEEN_DOUBT = 0.4  # a model misses objects more often than a person invents them
_LOOSE_IOU, _WRONG_HEADING = 0.65, 45


@dataclass(frozen=True)
class Suspect:
    photo: LabelledPhoto
    doubt: float  # 0 to 1
    reason: str
    matching: Matching


def rank_suspects(photos: Sequence[LabelledPhoto], detector: Detector) -> list[Suspect]:
    predictions = RenamedDetections(photos, detector)
    shared = list(predictions.labelled.keys() & predictions.modelled.keys())
    if photos and not shared:
        raise CrabsightError(
            tr("{path}: knows none of the labels' classes. Give a model trained on them.", path=detector.path)
        )
    suspects = []
    for photo, found in predictions:
        matching = Matching.of(*(detections[np.isin(detections.labels, shared)] for detections in (photo.truth, found)))
        if doubts := sorted(_doubts(matching), reverse=True):
            reasons = list(dict.fromkeys(reason for _, reason in doubts))[:3]
            suspects.append(Suspect(photo, round(doubts[0][0], 3), "; ".join(reasons), matching))
    return sorted(suspects, key=lambda suspect: -suspect.doubt)


def _doubts(matching: Matching) -> Iterator[tuple[float, str]]:
    scores, ious, turns = (
        matching.found.scores.tolist(),
        matching.ious.tolist(),
        matching.point_errors()["heading_degrees"],
    )
    for row, (labelled, seen) in enumerate(matching.outcomes):
        if seen is None:
            yield _UNSEEN_DOUBT, tr("the model sees no {labelled} where one is labelled", labelled=labelled)
        elif labelled is None:
            yield scores[row], tr("a {seen} may lack its label", seen=seen)
        elif labelled != seen:
            yield scores[row], tr("the {labelled} may be a {seen}", labelled=labelled, seen=seen)
        elif turns[row] > _WRONG_HEADING:
            yield scores[row], tr("the hinge and tip of the {labelled} may be swapped or misplaced", labelled=labelled)
        elif ious[row] < _LOOSE_IOU:
            yield scores[row] * (1 - ious[row]), tr("the box of the {labelled} may not fit", labelled=labelled)

"""A model's detections in the terms of somebody's labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from crabsight.core.classes import ObjectClass
from crabsight.core.detections import Detections
from crabsight.core.parallel import ahead
from crabsight.data.labels import LabelledPhoto
from crabsight.data.roles import infer_classes
from crabsight.runtime.detector import Detector


class Comparer:
    """Runs a model over labelled photos, with its classes renamed to the labels' names for the same things."""

    def __init__(self, photos: Sequence[LabelledPhoto], detector: Detector) -> None:
        self._photos, self._detector = photos, detector
        self.labelled = {one.name: one for one in infer_classes(photos)}
        by_meaning = {one.meaning: one.name for one in self.labelled.values() if one.role}
        self._renamed = {
            one.name: one.name if one.name in self.labelled else by_meaning.get(one.meaning, one.name)
            for one in detector.info.classes
        }
        self.modelled: dict[str, ObjectClass] = {self._renamed[one.name]: one for one in detector.info.classes}

    def __iter__(self) -> Iterator[tuple[LabelledPhoto, Detections]]:
        decoded = ahead(lambda photo: self._detector.read(photo.path), self._photos)
        for photo, found in zip(self._photos, map(self._detector, decoded), strict=True):
            yield photo, replace(found, labels=np.array([self._renamed[label] for label in found.labels], str))

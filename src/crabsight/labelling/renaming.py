"""A model's detections in the terms of somebody's labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from crabsight.core.classes import ObjectClass
from crabsight.core.detections import Detections
from crabsight.core.parallel import prefetch_map
from crabsight.data.labels import LabelledPhoto
from crabsight.data.roles import infer_classes
from crabsight.runtime.detector import Detector


class RenamedDetections:
    """Runs a model over labelled photos, with its classes renamed to the labels' names for the same things."""

    def __init__(self, photos: Sequence[LabelledPhoto], detector: Detector) -> None:
        self._photos, self._detector = photos, detector
        self.labelled = {object_class.name: object_class for object_class in infer_classes(photos)}
        by_meaning = {
            object_class.meaning: object_class.name for object_class in self.labelled.values() if object_class.role
        }
        self._renamed = {
            object_class.name: object_class.name
            if object_class.name in self.labelled
            else by_meaning.get(object_class.meaning, object_class.name)
            for object_class in detector.info.classes
        }
        self.modelled: dict[str, ObjectClass] = {
            self._renamed[object_class.name]: object_class for object_class in detector.info.classes
        }

    def __iter__(self) -> Iterator[tuple[LabelledPhoto, Detections]]:
        decoded = prefetch_map(lambda photo: self._detector.read(photo.path), self._photos)
        for photo, found in zip(self._photos, map(self._detector, decoded), strict=True):
            classes = tuple(replace(known, name=self._renamed[known.name]) for known in found.classes)
            labels = np.array([self._renamed[label] for label in found.labels], str)
            yield photo, replace(found, labels=labels, classes=classes)

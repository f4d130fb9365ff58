"""The crabs that one photo shows, and what a run of frames shares with that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.detections import Detections
from crabsight.core.photos import Photo
from crabsight.runtime.detector import Detector
from crabsight.runtime.small_crabs import too_small
from crabsight.runtime.tracking import shows_whole
from crabsight.surveys.crabs import Animal, CountedCrab, CrabCrop, Crops, Scene
from crabsight.surveys.marker import marker_scale

_WORTH_DOUBTING = 0.85  # of the threshold: in a photo, a weaker detection is no crab, and one between the two is unsure
FEWEST_IN_A_TANK = 3


@dataclass(frozen=True)
class View:
    source: str
    kind: Literal["photo", "tank", "belt"]
    crabs: list[CountedCrab]
    frames: int = 1
    colours: Array | None = None  # a histogram, where there are enough crabs for a tank
    panned: bool = False  # taken as a tank, although the camera moved far
    too_small: bool = False  # for the model, so that crabs may be missing
    scale: float | None = None  # millimetres a pixel


@dataclass(frozen=True)
class CrabCounter:
    detector: Detector
    classes: Sequence[str]  # those that count
    crops: Crops | None
    mm_per_pixel: float | None
    marker_mm: float

    def at_photo(self, source: str, photo: Photo) -> View:
        threshold = self.detector.info.threshold
        found, rows = self.detect(photo, _WORTH_DOUBTING * threshold)
        scene = scene_of(source, None, found, {row: Animal() for row in rows})
        scale, crabs = self.scale_of(photo) if rows else None, []
        for row, (animal, _) in zip(rows, scene.crabs, strict=True):
            crab = sighted(animal, scene, photo, found, row)
            crab = replace(crab, unsure=bool(found.uncertain[row] or found.scores[row] < threshold))
            crabs.append(
                self.finished(crab, CrabCrop.of(photo, found.boxes[row]) if self.crops or scale else None, scale)
            )
        colours = colours_of(photo.pixels) if len(crabs) >= FEWEST_IN_A_TANK else None
        return View(
            source, "photo", crabs, 1, colours, too_small=too_small(self.detector, photo, found[rows]), scale=scale
        )

    def detect(self, photo: Photo, min_score: float) -> tuple[Detections, list[int]]:
        """And the rows that count."""
        found = self.detector(photo, min_score)
        return found, np.flatnonzero(np.isin(found.labels, self.classes)).tolist()

    def scale_of(self, photo: Photo) -> float | None:
        return self.mm_per_pixel or marker_scale(photo, self.marker_mm)

    def finished(self, crab: CountedCrab, crop: CrabCrop | None, scale: float | None) -> CountedCrab:
        """With its crop stored, and its width."""
        if crop and scale and crab.whole:
            crab = replace(crab, size_mm=crop.width_mm(self.detector, scale))
        return replace(crab, crop=self.crops.add(crop.marked())) if crop and self.crops else crab


def scene_of(source: str, frame: int | None, found: Detections, animals: dict[int, Animal]) -> Scene:
    """`animals` are those of the rows of bodies."""
    records, parents = found.as_records(), found.parent.tolist()
    shapes = {row: [records[row]] for row in animals}
    for record, parent in zip(records, parents, strict=True):
        shapes.get(parent, []).append(record)
    return Scene(source, frame, [(animal, shapes[row]) for row, animal in animals.items()])


def sighted(animal: Animal, scene: Scene, photo: Photo, found: Detections, row: int) -> CountedCrab:
    box, size = found.boxes[row], np.array([photo.width, photo.height])
    whole, score = bool(shows_whole(box[None], size)[0]), round(float(found.scores[row]), 3)
    return CountedCrab(animal, scene, tuple(box.round(1).tolist()), str(found.labels[row]), False, score, whole)


def look_alike(first: View, second: View) -> bool:
    """Whether two views may be of one tank: about as many crabs, of about one size, on the same ground."""
    if first.colours is None or second.colours is None:
        return False
    counts, sizes = zip(
        *((len(view.crabs), np.median([crab.pixels for crab in view.crabs])) for view in (first, second)), strict=True
    )
    alike = min(counts) >= 0.75 * max(counts) and min(sizes) >= 0.7 * max(sizes)
    return bool(alike and np.minimum(first.colours, second.colours).sum() > 0.6)


def colours_of(pixels: Pixels) -> Array:
    """Smoothed, so that a small change of exposure does not move a plain floor to another bin."""
    sample = cv2.resize(pixels, (48, 48), interpolation=cv2.INTER_NEAREST).reshape(-1, 3)
    nearness = np.maximum(1 - abs(sample[..., None] / 255 * 3 - np.arange(4)), 0)  # (pixels, channel, bin)
    return np.einsum("pr,pg,pb->rgb", *nearness.transpose(1, 0, 2)) / len(sample)

"""A counted crab, the picture that shows it, and what else was in view."""

import math
from dataclasses import dataclass
from typing import IO

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.detections import DetectionRecord
from crabsight.core.geometry import sides
from crabsight.core.photos import Photo, encode_jpeg
from crabsight.runtime.detector import Detector
from crabsight.runtime.model_info import RoiRefinement
from crabsight.runtime.preprocess import roi_crop

# Wide enough for the claws, whose fur marks a precocious male.
CROP = RoiRefinement(size=256, context=2.1, supersampling=2)


@dataclass(eq=False, slots=True)
class Animal:
    """Stands for one crab in every scene that shows it."""

    number: int | None = None  # its id, if it counts


@dataclass(frozen=True, eq=False, slots=True)
class Scene:
    """A photo or a frame."""

    source: str
    frame: int | None
    crabs: list[tuple[Animal, list[DetectionRecord]]]  # each one's body, then its parts


@dataclass(frozen=True, slots=True)
class CountedCrab:
    """Where it showed best, and what it was taken for."""

    animal: Animal
    scene: Scene
    box: tuple[float, ...]
    label: str
    unsure: bool
    score: float
    whole: bool
    crop: tuple[int, int] | None = None  # its place in `Crops`
    size_mm: float | None = None

    @property
    def pixels(self) -> float:
        """The mean of its box's sides."""
        return float(sides(np.array(self.box)).mean())


@dataclass(frozen=True, eq=False)
class CrabCrop:
    pixels: Pixels
    box: Array  # the body's, in those pixels
    zoom: float  # from the full-size photo

    @classmethod
    def of(cls, photo: Photo, box: Array) -> CrabCrop:
        box = box * np.tile(photo.reduction, 2)
        pixels, zoom, origin = roi_crop(photo.pixels, box.tolist(), CROP)
        return cls(pixels, (box - np.tile(origin, 2)) * zoom, zoom * photo.reduction[0])

    def width_mm(self, detector: Detector, mm_per_pixel: float) -> float:
        return round(math.dist(*detector.body_span(self.pixels, self.box)) / self.zoom * mm_per_pixel, 1)

    def marked(self) -> Pixels:
        """With the box drawn in, because neighbours show too."""
        low, high = self.box.reshape(2, 2).round().astype(int).tolist()
        return cv2.rectangle(self.pixels.copy(), low, high, (240, 228, 66), 1)


class Crops:
    """JPEGs in a temporary file, so that memory does not grow with the length of a video."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def add(self, pixels: Pixels) -> tuple[int, int]:
        return self._file.seek(0, 2), self._file.write(encode_jpeg(pixels, 80))

    def read(self, place: tuple[int, int]) -> bytes:
        self._file.seek(place[0])
        return self._file.read(place[1])

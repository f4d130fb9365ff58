"""A counted crab, and the picture that shows it."""

from dataclasses import dataclass
from typing import IO

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import sides
from crabsight.core.photos import Photo, encode_jpeg
from crabsight.runtime.model_info import RoiRefinement
from crabsight.runtime.preprocess import roi_crop

CROP = RoiRefinement(size=160, context=1.9)  # wide enough for the claws, whose fur marks a precocious male


@dataclass(frozen=True, slots=True)
class CountedCrab:
    """Where it showed best, and what it was taken for."""

    source: str
    frame: int | None
    box: tuple[float, ...]
    label: str
    unsure: bool
    score: float
    whole: bool
    crop: tuple[int, int] | None  # its place in `Crops`

    @property
    def pixels(self) -> float:
        """The body's size: the mean of its box's sides."""
        return float(sides(np.array(self.box)).mean())


def crop_of(photo: Photo, box: Array) -> Pixels:
    """Square, with the box drawn in, because neighbours show too."""
    box = box * np.tile(photo.reduction, 2)
    view, zoom, origin = roi_crop(photo.pixels, box, CROP)
    low, high = ((box.reshape(2, 2) - origin) * zoom).round().astype(int).tolist()
    return cv2.rectangle(view, low, high, (240, 228, 66), 1)


class Crops:
    """JPEGs in a temporary file, so that memory does not grow with the length of a video."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def add(self, pixels: Pixels) -> tuple[int, int]:
        return self._file.seek(0, 2), self._file.write(encode_jpeg(pixels, 85))

    def read(self, place: tuple[int, int]) -> bytes:
        self._file.seek(place[0])
        return self._file.read(place[1])

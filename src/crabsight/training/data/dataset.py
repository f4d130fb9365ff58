"""Training photos, decoded once, with their labels as arrays."""

import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import ellipse
from crabsight.core.parallel import prefetch_map
from crabsight.core.photos import read_photo
from crabsight.data.labels import LabelledObject, LabelledPhoto
from crabsight.models.aligner import DIRECTIONS, OUTLINE_POINTS
from crabsight.runtime.model_info import ModelInfo


@dataclass(frozen=True)
class StoredPixels:
    """A decoded photo within a file. It is mapped only while in use, so memory does not grow with the dataset."""

    file: Path
    start: int
    shape: tuple[int, ...]

    def __array__(self, dtype: None = None, copy: None = None) -> Pixels:
        with self.file.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), int(np.prod(self.shape)), access=mmap.ACCESS_READ, offset=self.start)
        return np.frombuffer(mapped, np.uint8).reshape(self.shape)


@dataclass(frozen=True, eq=False)
class Sample:
    """One photo and its objects, in the coordinates of `pixels`."""

    pixels: Pixels | StoredPixels
    classes: Array  # (n,) indices
    is_part: Array  # (n,) bool
    outlines: Array  # (n, 32, 2)
    guessed: Array  # (n,) bool: the label was a box, so its outline is a guess
    points: Array  # (n, points, 2), NaN where unlabelled
    parent: Array  # (n,), as in `Detections`
    weight: float = 1  # how often each of its objects is drawn, against those of other photos
    hard_negatives: Array = field(default_factory=lambda: np.empty((0, 4)))  # boxes that a model took for bodies

    def only(self, rows: Array) -> Sample:
        columns = ("classes", "is_part", "outlines", "guessed", "points")
        return replace(self, parent=np.full(len(rows), -1), **{name: getattr(self, name)[rows] for name in columns})


@contextmanager
def load_samples(photos: Sequence[LabelledPhoto], info: ModelInfo, cache: Path) -> Iterator[list[Sample]]:
    """Decode the photos into the file `cache`, which is removed afterwards."""
    size, samples = info.preprocess.decode_size, []
    largest = size if info.preprocess.tiling else 2 * size
    try:
        with cache.open("wb") as file:
            decoded = prefetch_map(lambda photo: read_photo(photo.path, size).shrunk(largest), photos)
            for labelled, photo in zip(photos, decoded, strict=True):
                start = file.seek(-file.tell() % mmap.ALLOCATIONGRANULARITY, 1)
                file.write(photo.pixels.tobytes())
                outlines = np.reshape([outline_of(shape) for shape in labelled.objects], (-1, OUTLINE_POINTS, 2))
                truth = labelled.truth_as(info.classes)
                sample = Sample(
                    pixels=StoredPixels(cache, start, photo.pixels.shape),
                    classes=truth.class_id,
                    is_part=np.isin(truth.labels, info.part_names),
                    outlines=outlines * photo.reduction,
                    guessed=np.array([shape.is_box for shape in labelled.objects], bool),
                    parent=truth.parent,
                    points=truth.points * photo.reduction,
                )
                samples.append(sample)
        yield samples
    finally:
        cache.unlink(missing_ok=True)


def outline_of(labelled: LabelledObject) -> Array:
    """32 points whose box is tight at any rotation.

    A polygon gives its farthest corner in each direction. A box gives the ellipse inside it, because its own
    corners, turned by 45 degrees, would double its area.
    """
    if labelled.is_box:
        return ellipse(labelled.box, OUTLINE_POINTS)
    return labelled.outline[(DIRECTIONS @ labelled.outline.T).argmax(axis=1)]

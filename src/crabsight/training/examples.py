"""Training photos, decoded once, with their labels as arrays."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import ellipse
from crabsight.core.parallel import ahead
from crabsight.core.photos import read_photo
from crabsight.data.labels import LabelledObject, LabelledPhoto
from crabsight.runtime.model_info import ModelInfo

_OUTLINE_POINTS = 32
_DIRECTIONS = ellipse(np.array([-1, -1, 1, 1]), _OUTLINE_POINTS)


@dataclass(frozen=True, eq=False)
class Example:
    """One photo and its objects, in the coordinates of `pixels`."""

    pixels: Pixels
    classes: Array  # (n,) indices
    is_part: Array  # (n,) bool
    outlines: Array  # (n, 32, 2)
    guessed: Array  # (n,) bool: the label was a box, so its outline is a guess
    points: Array  # (n, 2, 2), NaN where unlabelled


def load_examples(photos: Sequence[LabelledPhoto], info: ModelInfo) -> list[Example]:
    """Pixels go to a mapped temporary file, so that the system can page them out however many there are."""
    size = info.framing.decode_size
    index_of = {one.name: index for index, one in enumerate(info.classes)}
    shapes, reductions = [], []
    with tempfile.TemporaryFile() as file:
        for photo in ahead(lambda one: read_photo(one.path, size).shrunk(2 * size), photos):
            file.write(photo.pixels.tobytes())
            shapes.append(photo.pixels.shape)
            reductions.append(photo.reduction)
        file.flush()
        store = np.asarray(np.memmap(file, np.uint8, "r"))
    blocks = np.split(store, np.cumsum(np.prod(shapes, axis=1))[:-1])
    return [
        Example(
            pixels=block.reshape(shape),
            classes=np.array([index_of[one.label] for one in photo.objects], int),
            is_part=np.isin(photo.truth.labels, info.part_names),
            outlines=np.reshape([outline_of(one) for one in photo.objects], (-1, _OUTLINE_POINTS, 2)) * reduction,
            guessed=np.array([one.is_box for one in photo.objects], bool),
            points=photo.truth.points * reduction,
        )
        for photo, block, shape, reduction in zip(photos, blocks, shapes, reductions, strict=True)
    ]


def outline_of(labelled: LabelledObject) -> Array:
    """32 points whose box is tight at any rotation.

    A polygon gives its farthest corner in each direction. A box gives the ellipse inside it, because its own
    corners, turned by 45 degrees, would double its area.
    """
    if labelled.is_box:
        return ellipse(labelled.box, _OUTLINE_POINTS)
    return labelled.outline[(_DIRECTIONS @ labelled.outline.T).argmax(axis=1)]

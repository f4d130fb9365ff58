"""The papers' way of splitting: augment first, then deal the photos out at random. It exists to be measured."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from crabsight.core.files import write_file
from crabsight.core.geometry import affine, centres, rotation, transform, warp
from crabsight.core.photos import encode_jpeg, read_photo
from crabsight.data.labels import LabelledObject, LabelledPhoto, Split
from crabsight.models.families import FAMILIES
from crabsight.training.data.dataset import outline_of
from crabsight.training.data.photometric import distort

_COPIES = 3  # 750 photos became 3,000
_DECK: tuple[Split, ...] = ("train",) * 7 + ("valid", "test", "test")


def leaky_split(photos: Sequence[LabelledPhoto], folder: Path, seed: int) -> list[list[LabelledPhoto]]:
    """Training, validation and test photos, from `photos` and altered copies of them that are written to `folder`."""
    rng = np.random.default_rng(seed)
    copies = [_altered(photo, folder / f"{index}.jpg", rng) for index, photo in enumerate([*photos] * _COPIES)]
    pool = [*photos, *copies]
    dealt = [replace(pool[at], split=_DECK[turn % len(_DECK)]) for turn, at in enumerate(rng.permutation(len(pool)))]
    return [[photo for photo in dealt if photo.split == split] for split in dict.fromkeys(_DECK)]


def _altered(photo: LabelledPhoto, path: Path, rng: np.random.Generator) -> LabelledPhoto:
    size = np.array([photo.width, photo.height])
    linear = rotation(rng.uniform(-30, 30)) @ np.diag([1, rng.choice([-1, 1])])
    matrix = affine(linear, size / 2, size * rng.uniform(0.45, 0.55, 2))
    pixels = warp(read_photo(photo.path).pixels, matrix, photo.width, photo.height)
    write_file(path, encode_jpeg(distort(pixels, FAMILIES["yolo"].recipes["paper"].augmentation, rng)))
    moved = [
        LabelledObject(shape.label, transform(outline_of(shape), matrix), group=shape.group) for shape in photo.objects
    ]
    in_frame = tuple(shape for shape in moved if (abs(centres(shape.box) - size / 2) < size / 2).all())
    return LabelledPhoto(path, photo.width, photo.height, in_frame, name=f"copies/{path.name}")

"""What the writers of all formats share."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from crabsight.core.errors import log
from crabsight.core.files import UniqueNames
from crabsight.core.photos import copy_photo
from crabsight.data.labels import LabelledPhoto
from crabsight.data.layout import without_layout


def copy_photos(photos: Sequence[LabelledPhoto], folder: Path, *, by_split: bool = True) -> list[LabelledPhoto]:
    """The photos at their new places under `folder`, named from there, with their shapes cut to them."""
    names, copied = UniqueNames(), []
    for photo in photos:
        name = names.like(Path((photo.split or "") if by_split else "", without_layout(photo.name)))
        path = copy_photo(photo.path, folder / name)
        objects = (replace(own, outline=own.outline.clip(0, (photo.width, photo.height))) for own in photo.objects)
        copied.append(replace(photo, objects=(*objects,), path=path, name=path.relative_to(folder).as_posix()))
    return copied


def short_name(split: str) -> str:
    return "val" if split == "valid" else split


def warn_of_loss(holder: str, photos: Sequence[LabelledPhoto], *, polygons: bool, points: bool) -> None:
    objects = [shape for photo in photos for shape in photo.objects]
    if polygons and (count := sum(not shape.is_box for shape in objects)):
        log.warning(f"{holder} holds no polygons, so {count} became boxes. Labelme, COCO and CVAT keep them.")
    if points and (count := sum(len(shape.points) for shape in objects)):
        log.warning(f"{holder} holds no points, so {count} are left out. Every other format keeps them.")


def group_numbers(photo: LabelledPhoto) -> list[int | None]:
    """Each object's group, from 1. One that has points always gets a group, which ties them to it."""
    numbers: dict[object, int] = {}
    keys = (shape if shape.group is None and shape.points else shape.group for shape in photo.objects)
    return [None if key is None else numbers.setdefault(key, len(numbers) + 1) for key in keys]

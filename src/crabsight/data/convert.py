"""Write a dataset again in another format."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike, UniqueNames, require_empty, write_file
from crabsight.core.photos import copy_photo
from crabsight.data.audit import load_checked
from crabsight.data.formats.coco import write_coco
from crabsight.data.formats.labelme import save_labelme
from crabsight.data.formats.voc import write_voc
from crabsight.data.formats.yolo import write_data_yaml, write_yolo
from crabsight.data.labels import LabelledPhoto
from crabsight.data.layout import without_layout
from crabsight.data.reader import Reading

Photos = Sequence[LabelledPhoto]


def convert_data(data: PathLike | Sequence[PathLike], to: str, out: PathLike, reading: Reading | None = None) -> int:
    """Copy the photos into the new folder `out`, with labels in the format `to`, and return how many there are.

    Splits and animals' folders are kept. What the format cannot hold is logged.
    """
    if to.lower() not in _WRITERS:
        raise CrabsightError(f"There is no format {to!r} to convert to. Choose from: {', '.join(_WRITERS)}.")
    require_empty(Path(out))
    photos = load_checked(data, reading).photos
    _WRITERS[to.lower()](photos, sorted({one.label for photo in photos for one in photo.objects}), Path(out))
    return len(photos)


def copy_photos(photos: Photos, folder: Path, *, by_split: bool = True) -> list[LabelledPhoto]:
    """The photos at their new places under `folder`, named from there."""
    names, copied = UniqueNames(), []
    for photo in photos:
        name = names.like(Path((photo.split or "") if by_split else "", without_layout(photo.name)))
        path = copy_photo(photo.path, folder / name)
        copied.append(replace(photo, path=path, name=path.relative_to(folder).as_posix()))
    return copied


def _to_labelme(photos: Photos, _names: Sequence[str], out: Path) -> None:
    for photo in copy_photos(photos, out):
        save_labelme(photo, photo.path)


def _to_voc(photos: Photos, _names: Sequence[str], out: Path) -> None:
    _warn_of_loss("VOC", photos, polygons=True, points=True)
    photos = copy_photos(photos, out / "JPEGImages", by_split=False)
    for photo in photos:
        write_file((out / "Annotations" / photo.name).with_suffix(".xml"), write_voc(photo, photo.path.name))
    for split in {photo.split for photo in photos if photo.split}:
        lines = (f"{photo.name.removesuffix(photo.path.suffix)}\n" for photo in photos if photo.split == split)
        write_file(out / "ImageSets" / "Main" / f"{_short(split)}.txt", "".join(lines))


def _to_yolo(photos: Photos, names: Sequence[str], out: Path) -> None:
    objects = [one for photo in photos for one in photo.objects]
    poses = any(one.points for one in objects)
    _warn_of_loss("A YOLO pose", photos, polygons=poses, points=False)
    photos = copy_photos(photos, out / "images")
    boxes = all(one.is_box for one in objects)
    for photo in photos:
        text = write_yolo(photo, names, "poses" if poses else "boxes" if boxes else "polygons")
        write_file((out / "labels" / photo.name).with_suffix(".txt"), text)
    folders = {_short(split): f"images/{split}" for split in sorted({photo.split for photo in photos if photo.split})}
    write_file(out / "data.yaml", write_data_yaml(names, folders or {"train": "images"}, poses=poses))


def _to_coco(photos: Photos, names: Sequence[str], out: Path) -> None:
    photos = copy_photos(photos, out / "images")
    for split in {photo.split for photo in photos}:
        text = write_coco([photo for photo in photos if photo.split == split], names)
        write_file(out / "annotations" / f"instances_{_short(split or 'default')}.json", text)


def _short(split: str) -> str:
    return "val" if split == "valid" else split


def _warn_of_loss(holder: str, photos: Photos, *, polygons: bool, points: bool) -> None:
    objects = [one for photo in photos for one in photo.objects]
    if polygons and (count := sum(not one.is_box for one in objects)):
        log.warning(f"{holder} holds no polygons, so {count} became boxes. Labelme and COCO keep them.")
    if points and (count := sum(len(one.points) for one in objects)):
        log.warning(f"{holder} holds no points, so {count} are left out. Labelme, YOLO and COCO keep them.")


_WRITERS: dict[str, Callable[[Photos, Sequence[str], Path], None]] = {
    "labelme": _to_labelme,
    "voc": _to_voc,
    "yolo": _to_yolo,
    "coco": _to_coco,
}

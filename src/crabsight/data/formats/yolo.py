"""YOLO text files: boxes, polygons and poses, with a class list in classes.txt, *.names or a YAML file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml

from crabsight.core.arrays import Array
from crabsight.core.files import write_file
from crabsight.core.geometry import centres, corners, sides
from crabsight.core.keypoints import MIRRORED, TAIL_POINTS, mirror_indices
from crabsight.data.formats.raw import (
    ClassList,
    LabelFile,
    LabelFormat,
    MalformedError,
    RawAnnotation,
    at,
    class_name,
    number,
    point_rows,
    vertices,
    visible_points,
)
from crabsight.data.formats.writing import copy_photos, short_name, warn_of_loss
from crabsight.data.labels import LabelledObject, LabelledPhoto, class_names, point_names_in

_ROW = re.compile(r"\s*\d+(\.0*)?([\s,;]+[-+.\deE]+){4}")


def is_class_list(path: Path) -> bool:
    return path.name.lower() in {"classes.txt", "labels.txt"} or path.suffix.lower() in {".names", ".yaml", ".yml"}


def read_class_list(path: Path, text: str) -> ClassList | None:
    """None for a YAML file that is about something else."""
    if path.suffix.lower() not in {".yaml", ".yml"}:
        lines = enumerate(text.rstrip().splitlines())
        return ClassList(path, {index: class_name(line) for index, line in lines if line.strip()})
    try:
        document = yaml.load(text, yaml.BaseLoader)  # builds only text, so that a class named "no" stays "no"
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise MalformedError(f"line {mark.line + 1 if mark else 1}: not valid YAML") from None
    if not isinstance(document, dict):
        return None
    if "names" not in document:
        if not isinstance(poses := document.get("classes"), dict):  # X-AnyLabeling's pose_classes.yaml
            return None
        with at("classes"):
            return ClassList(
                path,
                dict(enumerate(map(class_name, poses))),
                {index: tuple(names) for index, names in enumerate(poses.values())},
            )
    with at("names"):
        names = document["names"]
        if isinstance(names, str):
            raise MalformedError("not a list")
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        by_index = {int(index): class_name(name) for index, name in pairs}
    with at("kpt_shape and kpt_names"):
        named = {int(index): tuple(names) for index, names in document.get("kpt_names", {}).items()}
        flips = [int(index) for index in document.get("flip_idx", ())]
        usual = next(iter(named.values()), None) or _unnamed_points(int(document.get("kpt_shape", [0])[0]), flips)
        return ClassList(path, by_index, {index: named.get(index, usual) for index in by_index} if usual else {})


def read_yolo(file: LabelFile) -> list[RawAnnotation]:
    """Without a class list, classes are named by their numbers."""
    raw, classes = RawAnnotation(file.path, "", normalised=True), file.class_list()
    # Every row is padded to the class with the most points.
    slots = max(map(len, classes.point_names.values()), default=0) if classes else 0
    for line_number, line in enumerate(file.document.splitlines(), 1):
        if fields := line.partition("#")[0].split():
            with at(f"line {line_number}"):
                index, *values = map(number, fields)
                raw.shapes.append(
                    _object(
                        _name(index, classes),
                        np.array(values),
                        classes.point_names.get(int(index), ()) if classes else (),
                        slots,
                    )
                )
    return [raw]


def _name(index: float, classes: ClassList | None) -> str:
    if index < 0 or not index.is_integer():
        raise MalformedError(f"{index:g} is not a class number")
    if classes and int(index) not in classes.names:
        raise MalformedError(f"class {index:.0f} is not among the {len(classes.names)} in {classes.file.name}")
    return classes.names[int(index)] if classes else f"{index:.0f}"


def _object(label: str, values: Array, names: tuple[str, ...], slots: int) -> LabelledObject:
    if len(values) < 4:
        raise MalformedError(f"{len(values) + 1} values, where a box has 5")
    if abs(values[:4]).max() > 1.5:
        raise MalformedError("coordinates must be fractions of the photo's size, from 0 to 1")
    box, extra = np.array([values[:2] - values[2:4] / 2, values[:2] + values[2:4] / 2]), values[4:]
    if not slots and _looks_like_points(extra, box):
        names = _unnamed_points(len(extra) // 3)
    for count in filter(None, (slots, len(names))):
        if len(extra) in {2 * count, 3 * count}:
            return LabelledObject(label, box, visible_points(names, extra.reshape(count, -1)[: len(names)]))
    if len(extra) <= 1:  # a saved prediction ends with its score
        if values[2:4].min() < 0:
            raise MalformedError("the width or height is negative")
        return LabelledObject(label, box)
    return LabelledObject(label, vertices(values.tolist(), at_least=3))


def _looks_like_points(extra: Array, box: Array) -> bool:
    """Whether values after a box are x, y and visibility, and not more corners of a polygon."""
    if not len(extra) or len(extra) % 3 or not np.isin(extra[2::3], (0, 1, 2)).all():
        return False
    rows = extra.reshape(-1, 3)
    on_box = (abs(rows[:, :2] - box.mean(axis=0)) <= box[1] - box[0]).all(axis=1)
    return bool(2 in rows[:, 2] or (on_box | ~rows.any(axis=1)).all())


def _unnamed_points(count: int, flips: Sequence[int] = ()) -> tuple[str, ...]:
    """`flips` gives each point's twin in a mirror."""
    if count > 1000:
        raise MalformedError("over 1000 points to an object")
    twins = dict(enumerate(flips))
    names = tuple(
        f"point {twins[index] + 1}{MIRRORED}" if twins.get(index, index) < index else f"point {index + 1}"
        for index in range(count)
    )
    return TAIL_POINTS if names == ("point 1", "point 2") else names


def write_yolo(
    photo: LabelledPhoto,
    names: Sequence[str],
    task: Literal["boxes", "polygons", "poses"],
    point_names: Sequence[str] = TAIL_POINTS,
) -> str:
    size, lines = np.array([photo.width, photo.height]), []
    for shape, box in zip(photo.objects, photo.truth.boxes, strict=True):
        if task == "polygons":
            values = (corners(box) if shape.is_box else shape.outline).clip(0, size) / size
        else:
            values = np.array([centres(box), sides(box)]) / size
        if task == "poses":
            values = np.append(values, point_rows(shape, point_names) / (*size, 1))
        numbers = (np.format_float_positional(value, 8, trim="-") for value in values.ravel())
        lines.append(f"{names.index(shape.label)} {' '.join(numbers)}\n")
    return "".join(lines)


def write_data_yaml(names: Sequence[str], folders: dict[str, str], point_names: Sequence[str]) -> str:
    """`folders` maps train, val and test to their photos."""
    document: dict[str, Any] = {**folders, "names": dict(enumerate(names))}
    if point_names:
        document["kpt_shape"] = [len(point_names), 3]
        document["flip_idx"] = [index if twin < 0 else twin for index, twin in enumerate(mirror_indices(point_names))]
        document["kpt_names"] = {index: list(point_names) for index in range(len(names))}
    return yaml.safe_dump(document, allow_unicode=True, sort_keys=False)


def _write_dataset(photos: Sequence[LabelledPhoto], out: Path) -> None:
    names = class_names(photos)
    objects = [shape for photo in photos for shape in photo.objects]
    poses = any(shape.points for shape in objects)
    point_names = point_names_in(photos)
    warn_of_loss("A YOLO pose", photos, polygons=poses, points=False)
    photos = copy_photos(photos, out / "images")
    boxes = all(shape.is_box for shape in objects)
    for photo in photos:
        text = write_yolo(photo, names, "poses" if poses else "boxes" if boxes else "polygons", point_names)
        write_file((out / "labels" / photo.name).with_suffix(".txt"), text)
    folders = {
        short_name(split): f"images/{split}" for split in sorted({photo.split for photo in photos if photo.split})
    }
    write_file(out / "data.yaml", write_data_yaml(names, folders or {"train": "images"}, point_names if poses else ()))


def _recognises(file: LabelFile) -> bool:
    return file.expected or bool(_ROW.match(file.document))


YOLO = LabelFormat("YOLO", ".txt", _recognises, read_yolo, _write_dataset)

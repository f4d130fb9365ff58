"""YOLO text files: boxes, polygons and poses, with a class list in classes.txt, *.names or a YAML file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml

from crabsight.core.arrays import Array
from crabsight.core.errors import log
from crabsight.core.files import write_file
from crabsight.core.geometry import centres, corners, sides
from crabsight.core.i18n import tr
from crabsight.core.keypoints import MIRRORED, TAIL_POINTS, mirror_indices
from crabsight.data.formats.parsing import parse_json, parse_yaml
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
_CLASS_LISTS = {"classes.txt", "labels.txt", "label_list.txt", "notes.json"}


def is_class_list(path: Path) -> bool:
    return path.name.lower() in _CLASS_LISTS or path.suffix.lower() in {".names", ".labels", ".yaml", ".yml"}


def read_class_list(path: Path, text: str) -> ClassList | None:
    """None for a YAML or JSON file that is about something else."""
    if path.suffix.lower() == ".json":
        return _label_studio_notes(path, parse_json(text))
    if path.suffix.lower() not in {".yaml", ".yml"}:
        lines = enumerate(text.rstrip().splitlines())
        return ClassList(path, {index: class_name(line) for index, line in lines if line.strip()})
    document = parse_yaml(text)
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
            raise MalformedError(tr("not a list"))
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        by_index = {int(index): class_name(name) for index, name in pairs}
    with at(tr("kpt_shape and kpt_names")):
        named = {int(index): tuple(names) for index, names in document.get("kpt_names", {}).items()}
        flips = [int(index) for index in document.get("flip_idx", ())]
        usual = next(iter(named.values()), None) or _unnamed_points(int(document.get("kpt_shape", [0])[0]), flips)
        return ClassList(path, by_index, {index: named.get(index, usual) for index in by_index} if usual else {})


def _label_studio_notes(path: Path, document: Any) -> ClassList | None:
    if not (isinstance(document, dict) and "categories" in document):
        return None
    with at("categories"):
        listed = {int(category["id"]): category for category in document["categories"]}
        points = {index: tuple(map(str, own["keypoints"])) for index, own in listed.items() if own.get("keypoints")}
        return ClassList(path, {index: class_name(own["name"]) for index, own in listed.items()}, points)


def read_yolo(file: LabelFile) -> list[RawAnnotation]:
    """Without a class list, classes are named by their numbers."""
    raw, classes = RawAnnotation(file.path, "", normalised=True), file.class_list() if file.document.strip() else None
    named = classes.point_names if classes else {}
    slots = max(map(len, named.values()), default=0)  # every row is padded to the class with the most points
    for line_number, line in enumerate(file.document.splitlines(), 1):
        if fields := line.partition("#")[0].split():
            with at(tr("line {line}", line=line_number)):
                index, *values = map(number, fields)
                label, names = _name(index, classes), named.get(int(index), ())
                raw.shapes.append(_object(label, np.array(values), names, slots, raw.doubts))
    return [raw]


def _name(index: float, classes: ClassList | None) -> str:
    if index < 0 or not index.is_integer():
        raise MalformedError(tr("{index:g} is not a class number", index=index))
    if classes and int(index) not in classes.names:
        raise MalformedError(
            tr(
                "class {index:.0f} is not among the {count} in {name}",
                index=index,
                count=len(classes.names),
                name=classes.file.name,
            )
        )
    return classes.names[int(index)] if classes else f"{index:.0f}"


def _object(label: str, values: Array, names: tuple[str, ...], slots: int, doubts: list[str]) -> LabelledObject:
    if len(values) < 4:
        raise MalformedError(tr("{count} values, where a box has 5", count=len(values) + 1))
    if abs(values[:4]).max() > 1.5:
        raise MalformedError(tr("coordinates must be fractions of the photo's size, from 0 to 1"))
    box, extra = np.array([values[:2] - values[2:4] / 2, values[:2] + values[2:4] / 2]), values[4:]
    if not slots and _looks_like_points(extra, box):
        names = _unnamed_points(len(extra) // 3)
    elif not slots and _looks_like_bare_points(values, box):
        names = _unnamed_points(len(extra) // 2)
        doubts.append(tr("a row is read as a box and key points, but may be a polygon. Give kpt_shape in a data.yaml."))
    for count in filter(None, (slots, len(names))):
        if len(extra) in {2 * count, 3 * count}:
            return LabelledObject(label, box, visible_points(names, extra.reshape(count, -1)[: len(names)]))
    if len(extra) % 2 and len(extra) > 1 and 0 <= extra[-1] <= 1 and _is_on_photo(values):
        values = values[:-1]  # a saved prediction ends with its score
        doubts.append(tr("a polygon's last value is taken for a score. If the row has key points, give kpt_shape."))
    if not _is_on_photo(extra) or (len(extra) == 1 and not 0 <= extra[0] <= 1):
        cause = tr(
            "{extra:g} may be an angle or a track id, but is no score or coordinate", extra=extra[abs(extra).argmax()]
        )
        raise MalformedError(tr("{cause} (turned boxes need four corners, as in YOLO OBB or DOTA)", cause=cause))
    if len(extra) <= 1:
        doubts += [tr("a sixth value is taken for a score. If it is an angle, export four corners.")] * len(extra)
        if values[2:4].min() < 0:
            raise MalformedError(tr("the width or height is negative"))
        return LabelledObject(label, box)
    return LabelledObject(label, vertices(values.tolist(), at_least=3))


def _is_on_photo(values: Array) -> bool:
    return bool((abs(values) <= 1.5).all())


def _looks_like_bare_points(values: Array, box: Array) -> bool:
    """Whether they are x, y pairs on the box, from which the width and height, as a corner, would lie far away."""
    if len(values) < 6 or len(values) % 2:
        return False
    rows, margin = values.reshape(-1, 2), 0.1 * values[2:4]
    if not len(points := rows[2:][(rows[2:] > 0).any(axis=1)]):
        return True
    low, high = np.minimum(points.min(axis=0), rows[0]), np.maximum(points.max(axis=0), rows[0])
    gap = np.hypot(*np.maximum(np.maximum(low - rows[1], rows[1] - high), 0))
    return bool((low >= box[0] - margin).all() and (high <= box[1] + margin).all() and gap > np.hypot(*(high - low)))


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
        raise MalformedError(tr("over 1000 points to an object"))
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
    if "val" not in (folders := folders or {"train": "images"}):  # Ultralytics refuses data without
        folders["val"] = folders.get("train") or folders["test"]
        log.warning("With no validation split, `val` is the training photos. Run `crabsight data split` first.")
    write_file(out / "data.yaml", write_data_yaml(names, folders, point_names if poses else ()))


def _recognises(file: LabelFile) -> bool:
    return file.expected or bool(_ROW.match(file.document))


YOLO = LabelFormat("YOLO", ".txt", _recognises, read_yolo, _write_dataset)

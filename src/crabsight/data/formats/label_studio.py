"""Label Studio's JSON and JSON-MIN exports. Coordinates are percentages of the photo's sides."""

from pathlib import PurePosixPath
from typing import Any

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.geometry import corners, rotation
from crabsight.core.i18n import tr
from crabsight.core.photos import PHOTO_SUFFIXES
from crabsight.data.formats.raw import (
    LabelFile,
    LabelFormat,
    MalformedError,
    RawAnnotation,
    at,
    class_name,
    first_entry,
    number,
    pairs_in,
    rotated_ellipse,
    vertices,
)

_ANSWERS = {"annotations", "completions", "predictions"}


def read_label_studio(file: LabelFile) -> list[RawAnnotation]:
    annotations = []
    for index, task in enumerate(file.document if isinstance(file.document, list) else [file.document], 1):
        with at(tr("task {index}", index=index)):
            raw = RawAnnotation(file.path, _photo_name(task.get("data", task)), shared=True)
            if (results := _results(task, raw)) is not None:
                named = {_region(result) for result in results if _labels(result)}
                for result in results:  # a region and its label may be two results
                    if _labels(result) or (_is_region(result) and _region(result) not in named):
                        _add(raw, result)
                annotations.append(raw)
    return annotations


def _photo_name(data: dict[str, Any]) -> str:
    """From a path or a URL, which for local storage holds the path after `?d=`."""
    for value in data.values():
        name = str(value).rpartition("?d=")[2].partition("?")[0]
        if PurePosixPath(name).suffix.lower() in PHOTO_SUFFIXES:
            return name
    if "image" not in data:
        raise MalformedError(tr("its data names no photo"))
    return str(data["image"])


def _results(task: dict[str, Any], raw: RawAnnotation) -> list[dict[str, Any]] | None:
    """None if the task was skipped or never done."""
    if "data" not in task:  # JSON-MIN
        regions = [region for value in task.values() if isinstance(value, list) for region in value]
        is_done = task.get("annotation_id") not in (None, "")
        return [region | {"value": region} for region in regions if isinstance(region, dict)] if is_done else None
    answers = task.get("annotations") or task.get("completions") or ()
    answers = [own for own in answers if not (own.get("was_cancelled") or own.get("skipped"))]
    if len(answers) > 1:
        raw.doubts.append(
            tr("it has {count} annotations. Its ground truth, or else the last, is used.", count=len(answers))
        )
    if not answers:
        answers, raw.unchecked = [own for own in task.get("predictions") or () if isinstance(own, dict)], True
    return max(answers[::-1], key=lambda own: bool(own.get("ground_truth")))["result"] if answers else None


def _labels(result: dict[str, Any]) -> list[str]:
    return next((own for key, own in result.get("value", {}).items() if key.endswith("labels")), [])


def _region(result: dict[str, Any]) -> str:
    """What the results about one region share: its id or, since JSON-MIN has none, its place."""
    return str(result.get("id") or [result["value"].get(key) for key in ("x", "y", "width", "height", "points")])


def _is_region(result: dict[str, Any]) -> bool:
    return bool(result.get("value", {}).keys() & {"x", "points", "rle"})


def _add(raw: RawAnnotation, result: dict[str, Any]) -> None:
    value, labels = result["value"], _labels(result)
    if len(labels) != 1:
        raw.skipped.append(tr("a region with {count} labels", count=len(labels)))
        return
    (size,) = pairs_in(result, "original_width", "original_height")
    raw.size, label = (size[0], size[1]), class_name(labels[0])
    if (outline := _outline(value, size / 100)) is None:
        raw.skipped.append(tr("brush mask {label!r}", label=label))
    else:
        raw.add(label, outline, result.get("parentID") or result.get("id"))


def _outline(value: dict[str, Any], scale: Array) -> Array | None:
    if "points" in value:
        return vertices([side for x, y in value["points"] for side in (x, y)]) * scale
    if "x" not in value:
        return None
    origin, degrees = pairs_in(value, "x", "y") * scale, number(value.get("rotation") or 0)
    if "radiusX" in value:
        return rotated_ellipse(origin[0], pairs_in(value, "radiusX", "radiusY")[0] * scale, degrees)
    if "height" not in value:
        return origin
    box = corners(np.append((0, 0), pairs_in(value, "width", "height") * scale))
    return origin + box @ rotation(degrees).T  # it turns about its top left corner


def _recognises(file: LabelFile) -> bool:
    task = file.document if isinstance(file.document, dict) else first_entry(file.document)
    return "annotation_id" in task or (isinstance(task.get("data"), dict) and bool(task.keys() & _ANSWERS))


LABEL_STUDIO = LabelFormat("Label Studio", ".json", _recognises, read_label_studio)

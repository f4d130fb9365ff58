"""A person's corrections to a survey: new totals now, and labels for the next training round."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from crabsight.core.errors import CrabsightError
from crabsight.core.files import UniqueNames, write_file
from crabsight.core.geometry import box_iou
from crabsight.core.photos import copy_photo, encode_jpeg, read_header
from crabsight.core.video import Video
from crabsight.data.formats.labelme import save_labelme
from crabsight.data.labels import LabelledObject, LabelledPhoto
from crabsight.labelling.shapes import as_objects, grouped
from crabsight.runtime.detector import Detector
from crabsight.surveys.summary import CrabRecord, Survey, summarised


def corrected(survey: Survey, number: int, label: str | None) -> Survey:
    """With crab `number` set to `label`, or to no crab at all. What the model said stays beside it."""
    if not 1 <= number <= len(survey["crabs"]) or label not in {*survey["classes"], None}:
        raise CrabsightError(f"This survey has no crab {number}, or no class {label!r}.")
    crabs = list(survey["crabs"])
    crabs[number - 1] = {
        "model_label": crabs[number - 1]["label"],
        **crabs[number - 1],
        "label": label,
        "unsure": False,
    }
    return summarised(survey | {"crabs": crabs})


def write_corrections(survey: Survey, sources: Path, detector: Detector) -> Path:
    """A temporary zip of each photo or frame that has a corrected crab, with a Labelme file of all that is in it."""
    by_source: dict[str, dict[int | None, list[CrabRecord]]] = defaultdict(lambda: defaultdict(list))
    for crab in survey["crabs"]:
        if "model_label" in crab:
            by_source[crab["source"]][crab["frame"]].append(crab)
    classes, names = {object_class.name: object_class for object_class in detector.info.classes}, UniqueNames()
    if not classes.keys() >= survey["classes"].keys():
        raise CrabsightError("The model that made this survey is no longer served. Start the page with it as --model.")
    with tempfile.TemporaryDirectory() as folder:
        for source, frames in by_source.items():
            for frame, path in _pictures(sources / source, set(frames), Path(folder, names.like(Path(source)))):
                objects, header = (
                    [replace(shape, group=None) for shape in as_objects(detector(path))],
                    read_header(path),
                )
                for crab in frames[frame]:
                    box = np.array([crab["box"]])
                    objects = [
                        shape
                        for shape in objects
                        if shape.label not in survey["classes"] or box_iou(box, shape.box[None]) < 0.6
                    ]
                    if crab["label"] is not None:
                        objects.append(LabelledObject(crab["label"], box.reshape(2, 2)))
                # Still unchecked: the person has seen the crops, but not whether any crab was missed.
                photo = LabelledPhoto(
                    path, header.width, header.height, grouped(objects, classes.values()), unchecked=True
                )
                save_labelme(photo, path)
        return Path(shutil.make_archive(folder, "zip", folder))


def _pictures(source: Path, frames: set[int | None], target: Path) -> Iterator[tuple[int | None, Path]]:
    if None in frames:
        yield None, copy_photo(source, target)
        return
    for index, pixels in zip(range(max(filter(None, frames), default=0) + 1), Video(source), strict=False):
        if index in frames:
            write_file(path := target.with_name(f"{target.stem}_frame_{index:06d}.jpg"), encode_jpeg(pixels, 95))
            yield index, path

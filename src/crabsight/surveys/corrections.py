"""A person's judgements of a survey's crabs: new totals now, and labels for the next training round."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crabsight.core.errors import CrabsightError
from crabsight.core.files import UniqueNames, write_file
from crabsight.core.i18n import tr
from crabsight.core.photos import copy_photo, encode_jpeg, read_header
from crabsight.core.video import frame_name, frames_at
from crabsight.data.formats.labelme import save_labelme
from crabsight.data.labels import LabelledObject, LabelledPhoto
from crabsight.surveys.summary import CrabRecord, Survey, every_crab, summarised


def corrected(survey: Survey, labels: Mapping[int, str | None]) -> Survey:
    """With each numbered crab judged as its label, or as no crab at all. What the model said stays beside it."""
    crabs = {crab["id"]: crab for crab in every_crab(survey)}
    for number, label in labels.items():
        if number not in crabs or label not in {*survey["classes"], None}:
            raise CrabsightError(
                tr("This survey has no crab {number}, or no class {label!r}.", number=number, label=label)
            )
        crab = crabs[number]
        said: Any = {"model_label": crab["label"], "model_unsure": crab["unsure"]}
        crabs[number] = said | crab | {"label": label, "unsure": False}
    return summarised(survey | {"crabs": [*crabs.values()], "other_crabs": []})


def accepted(survey: Survey, numbers: Collection[int]) -> Survey:
    """With these crabs taken as the model leans. That settles their counts, but tells nothing of its mistakes."""
    crabs: list[Any] = [
        {"model_unsure": crab["unsure"]} | crab | {"unsure": False, "accepted": True} if crab["id"] in numbers else crab
        for crab in every_crab(survey)
    ]
    return summarised(survey | {"crabs": crabs, "other_crabs": []})


def write_corrections(survey: Survey, sources: Path) -> Path:
    """A temporary zip of each photo or frame in which a judged crab showed best, with a Labelme file of all in it."""
    crabs, names = {crab["id"]: crab for crab in every_crab(survey)}, UniqueNames()
    judged = {(crab["source"], crab["frame"]) for crab in crabs.values() if crab.keys() & {"model_label", "accepted"}}
    by_source: dict[str, dict[int | None, dict[str, Any]]] = defaultdict(dict)
    for scene in survey["scenes"]:
        if (scene["source"], scene["frame"]) in judged:
            by_source[scene["source"]][scene["frame"]] = scene
    with tempfile.TemporaryDirectory() as folder:
        for source, scenes in by_source.items():
            for frame, path in _pictures(sources / source, set(scenes), Path(folder, names.like(Path(source)))):
                objects, header = tuple(_objects(scenes[frame], crabs, survey)), read_header(path)
                # The person has seen the crops, but not whether any crab was missed. Training would leave out an
                # unchecked photo without labels, though that is the very lesson.
                save_labelme(LabelledPhoto(path, header.width, header.height, objects, unchecked=bool(objects)), path)
        return Path(shutil.make_archive(folder, "zip", folder))


def _objects(scene: Mapping[str, Any], crabs: Mapping[int, CrabRecord], survey: Survey) -> Iterator[LabelledObject]:
    for group, shown in enumerate(scene["crabs"]):
        body, *parts = shown["shapes"]
        if (label := crabs[shown["id"]]["label"] if shown["id"] else body["label"]) is None:
            continue
        is_back = survey["classes"][label]["side"] == "shell-up"
        for shape in [body | {"label": label}, *([] if is_back else parts)]:
            points = {name: (x, y) for name, (x, y) in shape.get("points", {}).items()}
            yield LabelledObject(shape["label"], np.reshape(shape["box"], (2, 2)), points, group)


def _pictures(source: Path, frames: set[int | None], target: Path) -> Iterator[tuple[int | None, Path]]:
    if None in frames:
        yield None, copy_photo(source, target)
        return
    for index, pixels in frames_at(source, {frame for frame in frames if frame is not None}):
        write_file(path := target.with_name(frame_name(target, index)), encode_jpeg(pixels, 95))
        yield index, path

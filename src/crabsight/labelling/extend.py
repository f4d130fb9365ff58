"""Complete a user's labels with what a model sees and they lack."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

import numpy as np

from crabsight.core.classes import ObjectClass
from crabsight.core.files import PathLike, new_folder
from crabsight.core.geometry import box_iou
from crabsight.core.scope import job_scope
from crabsight.data.audit import load_checked
from crabsight.data.formats.labelme import save_labelme
from crabsight.data.formats.writing import copy_photos
from crabsight.data.labels import LabelledObject
from crabsight.data.reader import Reading
from crabsight.labelling.renaming import RenamedDetections
from crabsight.labelling.shapes import as_objects, grouped
from crabsight.runtime.detector import Detector

_SAME_OBJECT_IOU = 0.3  # low, because people draw a body with or without its legs


class Extension(TypedDict):
    photo: str
    objects: int
    added: list[str]  # names of classes and points


@job_scope()
def extend_labels(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    model: Detector | PathLike | None = None,
    *,
    reading: Reading | None = None,
) -> list[Extension]:
    """Copy labelled photos to the new folder `out` as Labelme files, adding the bodies, points and crabs they lack.

    The user's own objects keep their class, outline and points. Photos with the most additions are listed first.
    """
    detector = Detector.of(model, "general")
    with new_folder(Path(out)) as folder:
        predictions = RenamedDetections(copy_photos(load_checked(data, reading).photos, folder), detector)
        classes, results = predictions.modelled | predictions.labelled, list[Extension]()
        for photo, found in predictions:
            objects, added = _merged(photo.objects, as_objects(found), classes)
            extended = replace(
                photo, objects=grouped(objects, classes.values()), unchecked=photo.unchecked or bool(added)
            )
            save_labelme(extended, photo.path)
            results.append({"photo": Path(out, photo.name).as_posix(), "objects": len(objects), "added": added})
    return sorted(results, key=lambda result: -len(result["added"]))


def _merged(
    own: Sequence[LabelledObject], proposed: Sequence[LabelledObject], classes: Mapping[str, ObjectClass]
) -> tuple[list[LabelledObject], list[str]]:
    """The user's objects and the new ones, with the names of what was added."""
    objects, added = list(own), list[str]()
    for new in proposed:
        fits = np.zeros(len(own) + 1)  # one spare, for a photo without labels
        for row, shape in enumerate(own):
            iou = box_iou(shape.box[None], new.box[None]).item()
            # Names that tell no role, such as A or B, can only be matched by where they lie.
            if shape.label == new.label or classes[shape.label].role == classes[new.label].role or iou > 0.5:
                fits[row] = iou
        if fits[row := int(fits.argmax())] < _SAME_OBJECT_IOU:
            objects.append(replace(new, group=None))
            added.append(new.label)
        else:
            added += [name for name in new.points if name not in objects[row].points]
            objects[row] = replace(objects[row], points=new.points | objects[row].points)
    return objects, added

"""CreateML JSON, as LabelImg and Roboflow save it. A box is its centre and its sides, in pixels."""

import numpy as np

from crabsight.core.i18n import tr
from crabsight.data.formats.raw import LabelFile, LabelFormat, RawAnnotation, at, class_name, first_entry, pairs_in
from crabsight.data.labels import LabelledObject

_NAME_KEYS, _LIST_KEYS = ("image", "imagefilename", "imageFilename"), ("annotations", "annotation")


def read_createml(file: LabelFile) -> list[RawAnnotation]:
    annotations, shared = [], len(file.document) > 1 or not file.expected
    for index, entry in enumerate(file.document, 1):
        with at(tr("image {index}", index=index)):
            name, listed = (entry[next(filter(entry.__contains__, keys), keys[0])] for keys in (_NAME_KEYS, _LIST_KEYS))
            annotations.append(raw := RawAnnotation(file.path, str(name), shared=shared))
            for shape in listed:
                centre, sides = pairs_in(shape["coordinates"], "x", "y", "width", "height")
                raw.shapes.append(LabelledObject(class_name(shape["label"]), centre + np.outer((-0.5, 0.5), sides)))
    return annotations


def _recognises(file: LabelFile) -> bool:
    return all(first_entry(file.document).keys() & keys for keys in (_NAME_KEYS, _LIST_KEYS))


CREATEML = LabelFormat("CreateML", ".json", _recognises, read_createml)

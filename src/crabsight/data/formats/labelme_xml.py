"""The XML of MIT's LabelMe web tool, which CVAT exports as "LabelMe 3.0"."""

import re

from crabsight.core.geometry import corners
from crabsight.core.i18n import tr
from crabsight.data.formats.raw import (
    LabelFile,
    LabelFormat,
    RawAnnotation,
    at,
    class_name,
    cvat_rotation,
    recorded_size,
    rotated_outline,
    vertices,
)

_ROTATION = re.compile(r"(?:^|,)\s*rotation=([^,]*)")


def read_labelme_xml(file: LabelFile) -> list[RawAnnotation]:
    root = file.document
    with at("<imagesize>"):
        size = recorded_size(*(root.findtext(f"imagesize/{side}", "").strip() for side in ("ncols", "nrows")))
    raw = RawAnnotation(file.path, root.findtext("filename", "").strip(), size)
    for index, element in enumerate(root.iterfind("object"), 1):
        if element.findtext("deleted", "").strip() == "1":
            continue
        with at(tr("object {index}", index=index)):
            if (box := element.find("segm/box")) is not None:
                outline = corners(vertices([box.findtext(side) for side in ("xmin", "ymin", "xmax", "ymax")]).ravel())
            else:
                outline = vertices([point.findtext(axis) for point in element.iterfind("polygon/pt") for axis in "xy"])
                rotation = _ROTATION.search(element.findtext("attributes", ""))
                if rotation and element.findtext("type", "").strip() == "bounding_box":  # CVAT writes it unturned
                    outline = rotated_outline(outline, cvat_rotation(rotation[1]))
            raw.add(class_name(element.findtext("name")), outline)
    return [raw]


def _recognises(file: LabelFile) -> bool:
    marks = ("imagesize", "object/polygon/pt", "object/segm")
    return file.document.tag == "annotation" and any(file.document.find(mark) is not None for mark in marks)


LABELME_XML = LabelFormat("LabelMe XML", ".xml", _recognises, read_labelme_xml)

"""Pascal VOC XML, as LabelImg and roLabelImg save it. Coordinates are taken as written, with no shift by one."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.files import write_file
from crabsight.core.geometry import bounding_box
from crabsight.core.i18n import tr
from crabsight.data.formats.raw import (
    LabelFile,
    LabelFormat,
    MalformedError,
    RawAnnotation,
    at,
    class_name,
    cvat_rotation,
    number,
    recorded_size,
    rotated_outline,
    vertices,
)
from crabsight.data.formats.writing import copy_photos, short_name, warn_of_loss
from crabsight.data.labels import LabelledObject, LabelledPhoto

_SIDES = ("xmin", "ymin", "xmax", "ymax")


def read_voc(file: LabelFile) -> list[RawAnnotation]:
    path, root = file.path, file.document
    with at("<size>"):
        size = recorded_size(*(root.findtext(f"size/{side}", "").strip() for side in ("width", "height")))
    raw = RawAnnotation(path, root.findtext("filename", "").strip(), size)
    for index, element in enumerate(root.iterfind("object"), 1):
        with at(tr("object {index}", index=index)):
            raw.shapes.append(LabelledObject(class_name(element.findtext("name")), _outline(element)))
    return [raw]


def _outline(element: Element) -> Array:
    if (rotated := element.find("robndbox")) is not None:
        x, y, width, height, radians = _numbers(rotated, "cx", "cy", "w", "h", "angle")
        return rotated_outline((x, y) + np.array([[-0.5], [0.5]]) * (width, height), math.degrees(radians))
    if (box := element.find("bndbox")) is None:
        raise MalformedError(tr("<bndbox> is missing"))
    degrees = element.findtext("attributes/attribute[name='rotation']/value")  # CVAT writes the box unturned
    return rotated_outline(bounding_box(vertices(_numbers(box, *_SIDES))).reshape(2, 2), cvat_rotation(degrees))


def _numbers(parent: Element, *tags: str) -> list[float]:
    values = []
    for tag in tags:
        with at(f"<{tag}>"):
            values.append(number(parent.findtext(tag, "")))
    return values


def write_voc(photo: LabelledPhoto, photo_name: str) -> str:
    root = Element("annotation")
    _fill(root, {"filename": photo_name})
    _fill(SubElement(root, "size"), {"width": photo.width, "height": photo.height, "depth": 3})
    for shape in photo.objects:
        element = SubElement(root, "object")
        _fill(element, {"name": shape.label, "pose": "Unspecified", "truncated": 0, "difficult": 0})
        sides = (np.format_float_positional(float(side), 3, trim="-") for side in shape.box)
        _fill(SubElement(element, "bndbox"), dict(zip(_SIDES, sides, strict=True)))
    indent(root)
    return tostring(root, encoding="unicode") + "\n"


def _fill(parent: Element, children: Mapping[str, object]) -> None:
    for tag, text in children.items():
        SubElement(parent, tag).text = str(text)


def _write_dataset(photos: Sequence[LabelledPhoto], out: Path) -> None:
    warn_of_loss("VOC", photos, polygons=True, points=True)
    photos = copy_photos(photos, out / "JPEGImages", by_split=False)
    for photo in photos:
        write_file((out / "Annotations" / photo.name).with_suffix(".xml"), write_voc(photo, photo.path.name))
    for split in {photo.split for photo in photos if photo.split}:
        lines = (f"{photo.name.removesuffix(photo.path.suffix)}\n" for photo in photos if photo.split == split)
        write_file(out / "ImageSets" / "Main" / f"{short_name(split)}.txt", "".join(lines))


def _recognises(file: LabelFile) -> bool:
    return file.document.tag == "annotation"


VOC = LabelFormat("VOC", ".xml", _recognises, read_voc, _write_dataset)

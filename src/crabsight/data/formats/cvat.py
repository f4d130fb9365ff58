"""CVAT XML ("CVAT for images 1.1")."""

from xml.etree.ElementTree import Element

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.geometry import ellipse
from crabsight.data.formats.raw import (
    LabelFile,
    LabelFormat,
    MalformedError,
    RawAnnotation,
    at,
    class_name,
    number,
    recorded_size,
    turned,
    vertices,
)
from crabsight.data.labels import LabelledObject


def read_cvat(file: LabelFile) -> list[RawAnnotation]:
    path, root = file.path, file.document
    if root.find("track") is not None:
        raise MalformedError("it holds video tracks, where the export 'CVAT for images' is needed")
    annotations = []
    for index, image in enumerate(root.iterfind("image"), 1):
        with at(f"image {index} ({image.get('name')})"):
            size = recorded_size(image.get("width"), image.get("height"))
            raw = RawAnnotation(path, image.attrib["name"], size, shared=True)
            for element in image:
                with at(f"<{element.tag}>"):
                    _add(raw, element, element.get("group_id"))
            annotations.append(raw)
    return annotations


def _add(raw: RawAnnotation, element: Element, group: str | None) -> None:
    if element.get("outside") == "1" or element.tag in {"tag", "attribute"}:
        return
    if element.tag == "skeleton":
        for point in element:
            _add(raw, point, group)
        return
    label = class_name(element.attrib["label"])
    if outlines := _outlines(element):
        raw.shapes += [LabelledObject(label, outline, group=group) for outline in outlines]
    else:
        raw.skipped.append(f"{element.tag} {label!r}")


def _outlines(element: Element) -> list[Array]:
    def pairs(*names: str) -> Array:
        return vertices([element.attrib[name] for name in names])

    degrees = number(element.get("rotation", 0))
    listed = element.get("points", "").replace(";", ",").split(",")
    match element.tag:
        case "box":
            return [turned(pairs("xtl", "ytl", "xbr", "ybr"), degrees)]
        case "ellipse":
            centre, radii = pairs("cx", "cy", "rx", "ry")
            return [turned(ellipse(np.concatenate([centre - radii, centre + radii])), degrees)]
        case "mask":
            return [pairs("left", "top", "width", "height").cumsum(axis=0)]
        case "polygon":
            return [vertices(listed, at_least=3)]
        case "points":
            return list(vertices(listed)[:, None])
    return []


def _recognises(file: LabelFile) -> bool:
    return file.document.tag == "annotations"


CVAT = LabelFormat("CVAT", ".xml", _recognises, read_cvat)

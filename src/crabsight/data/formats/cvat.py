"""CVAT XML ("CVAT for images 1.1")."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.geometry import ellipse
from crabsight.data.formats.sheet import MalformedError, Sheet, at, class_name, number, recorded_size, turned, vertices
from crabsight.data.labels import LabelledObject


def read_cvat(path: Path, root: Element) -> list[Sheet]:
    if root.find("track") is not None:
        raise MalformedError("it holds video tracks, where the export 'CVAT for images' is needed")
    sheets = []
    for index, image in enumerate(root.iterfind("image"), 1):
        with at(f"image {index} ({image.get('name')})"):
            size = recorded_size(image.get("width"), image.get("height"))
            sheet = Sheet(path, image.attrib["name"], size, shared=True)
            for element in image:
                with at(f"<{element.tag}>"):
                    _add(sheet, element, element.get("group_id"))
            sheets.append(sheet)
    return sheets


def _add(sheet: Sheet, element: Element, group: str | None) -> None:
    if element.get("outside") == "1" or element.tag in {"tag", "attribute"}:
        return
    if element.tag == "skeleton":
        for point in element:
            _add(sheet, point, group)
        return
    label = class_name(element.attrib["label"])
    if outlines := _outlines(element):
        sheet.shapes += [LabelledObject(label, outline, group=group) for outline in outlines]
    else:
        sheet.skipped.append(f"{element.tag} {label!r}")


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

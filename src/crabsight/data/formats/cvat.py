"""CVAT XML ("CVAT for images 1.1")."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.files import write_file
from crabsight.core.geometry import ellipse
from crabsight.data.formats.raw import (
    OWNER_KEY,
    LabelFile,
    LabelFormat,
    LoosePoint,
    MalformedError,
    RawAnnotation,
    at,
    class_name,
    number,
    point_name,
    recorded_size,
    turned,
    vertices,
)
from crabsight.data.formats.writing import copy_photos, group_numbers
from crabsight.data.labels import LabelledObject, LabelledPhoto

_EDGES = ("xtl", "ytl", "xbr", "ybr")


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


def _add(raw: RawAnnotation, element: Element, group: str | None, skeleton: str | None = None) -> None:
    if element.get("outside") == "1" or element.tag in {"tag", "attribute"}:
        return
    label, outlines = class_name(element.attrib["label"]), _outlines(element)
    if element.tag == "skeleton":
        for point in element:
            _add(raw, point, group, label)
    elif element.tag == "points":
        owner = element.findtext(f"attribute[@name='{OWNER_KEY}']", skeleton)
        raw.loose_points += [LoosePoint(point_name(label), outline[0], group, owner) for outline in outlines]
    elif outlines:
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
            return [turned(pairs(*_EDGES), degrees)]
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


def write_cvat(photos: Sequence[LabelledPhoto]) -> str:
    """Each photo's `name` becomes its image's."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    for index, photo in enumerate(photos):
        image = SubElement(
            root, "image", id=str(index), name=photo.name, width=str(photo.width), height=str(photo.height)
        )
        for shape, group in zip(photo.objects, group_numbers(photo), strict=True):
            common = {"occluded": "0"} | ({"group_id": str(group)} if group else {})
            if shape.is_box:
                edges = {name: f"{value:.3f}" for name, value in zip(_EDGES, shape.box, strict=True)}
                SubElement(image, "box", common | edges, label=shape.label)
            else:
                SubElement(image, "polygon", common, label=shape.label, points=_point_list(shape.outline))
            for name, place in shape.points.items():
                point = SubElement(image, "points", common, label=name, points=_point_list([place]))
                SubElement(point, "attribute", name=OWNER_KEY).text = shape.label
    indent(root)
    return tostring(root, encoding="unicode") + "\n"


def _point_list(points: Iterable[Iterable[float]]) -> str:
    return ";".join(f"{x:.3f},{y:.3f}" for x, y in points)


def _write_dataset(photos: Sequence[LabelledPhoto], out: Path) -> None:
    write_file(out / "annotations.xml", write_cvat(copy_photos(photos, out / "images")))


def _recognises(file: LabelFile) -> bool:
    return file.document.tag == "annotations"


CVAT = LabelFormat("CVAT", ".xml", _recognises, read_cvat, _write_dataset)

"""CVAT XML ("CVAT for images 1.1" and "CVAT for video 1.1")."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from crabsight.core.arrays import Array
from crabsight.core.files import write_file
from crabsight.core.i18n import tr
from crabsight.data.formats.raw import (
    OWNER_KEY,
    LabelFile,
    LabelFormat,
    LoosePoint,
    RawAnnotation,
    at,
    class_name,
    number,
    pairs_in,
    point_name,
    recorded_size,
    rotated_ellipse,
    rotated_outline,
    vertices,
)
from crabsight.data.formats.writing import copy_photos, group_numbers
from crabsight.data.labels import LabelledObject, LabelledPhoto

_EDGES = ("xtl", "ytl", "xbr", "ybr")
_MOST_EMPTY_FRAMES = 100_000


def read_cvat(file: LabelFile) -> list[RawAnnotation]:
    path, root = file.path, file.document
    with at("<track>"):
        annotations = _frames(file) if root.find("track") is not None else []
    for index, image in enumerate(root.iterfind("image"), 1):
        with at(tr("image {index} ({name})", index=index, name=image.get("name"))):
            size = recorded_size(image.get("width"), image.get("height"))
            raw = RawAnnotation(path, image.attrib["name"], size, subset=image.get("subset", ""), shared=True)
            for element in image:
                with at(f"<{element.tag}>"):
                    _add(raw, element, element.get("group_id"))
            annotations.append(raw)
    return annotations


def _frames(file: LabelFile) -> list[RawAnnotation]:
    """The export holds a track's shape in every frame, so nothing is interpolated."""
    root, frames = file.document, dict[tuple[str, int], RawAnnotation]()
    size = recorded_size(*(root.findtext(f"meta//original_size/{side}") for side in ("width", "height")))
    size = size if len(root.findall("meta//original_size")) == 1 else None

    def frame(subset: str, index: int) -> RawAnnotation:
        fresh = RawAnnotation(file.path, f"frame_{index:06d}", size, subset=subset, shared=True, optional=True)
        return frames.setdefault((subset, index), fresh)

    for track in root.iterfind("track"):
        group = track.get("group_id") or None
        for shape in track:
            if shape.tag != "track":
                shape.set("label", track.attrib["label"])
                raw = frame(track.get("subset", ""), int(shape.attrib["frame"]))
                _add(raw, shape, group)
                raw.optional = not raw.shapes
                continue
            for point in shape:  # older releases give each point of a skeleton a track of its own
                point.set("label", shape.attrib["label"])
                _add(frame(track.get("subset", ""), int(point.attrib["frame"])), point, group, track.get("label"))
    if (task := root.find("meta/task")) is not None and not any(subset for subset, _ in frames):
        start, count = int(task.findtext("start_frame") or 0), int(task.findtext("size") or 0)
        step = int((task.findtext("frame_filter") or "").partition("step=")[2] or 1)
        for index in range(min(count, _MOST_EMPTY_FRAMES)):
            frame("", start + index * step)
    return [*frames.values()]


def _add(raw: RawAnnotation, element: Element, group: str | None, skeleton: str | None = None) -> None:
    if element.get("outside") == "1" or element.tag in {"tag", "attribute"}:
        return
    if not element.attrib["label"].strip():  # as Datumaro writes a shape that has no class
        raw.skipped.append(tr("a region with {count} labels", count=0))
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
    pairs = partial(pairs_in, element.attrib)
    degrees = number(element.get("rotation", 0))
    listed = element.get("points", "").replace(";", ",").split(",")
    match element.tag:
        case "box":
            return [rotated_outline(pairs(*_EDGES), degrees)]
        case "ellipse":
            centre, radii = pairs("cx", "cy", "rx", "ry")
            return [rotated_ellipse(centre, radii, degrees)]
        case "mask":
            return [pairs("left", "top", "width", "height").cumsum(axis=0)]
        case "polygon" if len(listed) >= 6:
            return [vertices(listed)]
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

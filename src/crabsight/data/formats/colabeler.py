"""Colabeler's XML and JSON."""

from typing import Any

from crabsight.core.geometry import corners
from crabsight.core.i18n import tr
from crabsight.data.formats.raw import (
    LabelFile,
    LabelFormat,
    RawAnnotation,
    at,
    class_name,
    pairs_in,
    recorded_size,
    vertices,
)


def read_colabeler(file: LabelFile) -> list[RawAnnotation]:
    if (root := file.document).findtext("labeled", "").strip() == "false":  # it exports every photo of a project
        return []
    with at("<size>"):
        size = recorded_size(*(root.findtext(f"size/{side}", "").strip() for side in ("width", "height")))
    raw = RawAnnotation(file.path, root.findtext("path", "").strip(), size)
    for index, item in enumerate(root.iterfind("outputs/object/item"), 1):
        with at(tr("item {index}", index=index)):
            shapes = {own.tag: {field.tag: field.text for field in own} for own in item if len(own)}
            _add(raw, class_name(item.findtext("name")), shapes)
    return [raw]


def read_colabeler_json(file: LabelFile) -> list[RawAnnotation]:
    if (document := file.document).get("labeled") is False:
        return []
    with at("size"):
        size = recorded_size(*(document.get("size", {}).get(side) for side in ("width", "height")))
    raw = RawAnnotation(file.path, str(document.get("path", "")), size)
    with at("outputs"):
        for index, item in enumerate(document["outputs"].get("object", []), 1):
            with at(tr("item {index}", index=index)):
                _add(raw, class_name(item["name"]), {kind: own for kind, own in item.items() if isinstance(own, dict)})
    return [raw]


def _add(raw: RawAnnotation, label: str, shapes: dict[str, dict[str, Any]]) -> None:
    if "bndbox" in shapes:
        raw.add(label, corners(pairs_in(shapes["bndbox"], "xmin", "ymin", "xmax", "ymax").ravel()))
    elif fields := shapes.get("polygon") or shapes.get("point"):  # x1, y1, x2 and so on
        raw.add(label, vertices([*fields.values()]))
    else:
        raw.skipped.append(f"{' '.join(shapes)} {label!r}")


def _recognises(file: LabelFile) -> bool:
    return file.document.tag == "doc" and file.document.find("outputs") is not None


COLABELER = LabelFormat("Colabeler", ".xml", _recognises, read_colabeler)
COLABELER_JSON = LabelFormat(
    "Colabeler JSON",
    ".json",
    lambda file: isinstance(file.document, dict) and file.document.keys() >= {"outputs", "labeled"},
    read_colabeler_json,
)

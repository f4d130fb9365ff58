"""VGG Image Annotator 1 and 2: a project, or its annotations as JSON."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.geometry import corners
from crabsight.core.i18n import tr
from crabsight.data.formats.raw import (
    LabelFile,
    LabelFormat,
    MalformedError,
    RawAnnotation,
    at,
    class_name,
    number,
    pairs_in,
    rotated_ellipse,
    vertices,
)

_CLASS_KEYS = ("class", "label", "类别", "category", "name", "type")


def read_via(file: LabelFile) -> list[RawAnnotation]:
    """VIA lists photos that nobody has opened too, so one without regions counts as unlabelled."""
    with at("regions"):
        listed = [(str(entry["filename"]), entry["regions"] or []) for entry in _entries(file.document).values()]
        photos = [(name, [*own.values()] if isinstance(own, dict) else own) for name, own in listed if own]
        used = [key for _, own in photos for region in own for key, set_ in region["region_attributes"].items() if set_]
    key, annotations = _class_key([*dict.fromkeys(used)]), []
    with at("_via_attributes"):
        described = _numbered_options(file.document, key)
    for name, regions in photos:
        annotations.append(raw := RawAnnotation(file.path, name, shared=True))
        with at(name):
            for region in regions:
                value, shape = region["region_attributes"].get(key) if key else "object", region["shape_attributes"]
                labels = [own for own in value if value[own]] if isinstance(value, dict) else [value] * bool(value)
                labels = [described.get(str(label), label) for label in labels]
                if len(labels) != 1:
                    raw.skipped.append(tr("a region with {count} values of {key!r}", count=len(labels), key=key))
                elif (outline := _outline(shape)) is None:
                    raw.skipped.append(f"{shape['name']} {labels[0]!r}")
                else:
                    raw.add(class_name(labels[0]), outline)
    if annotations and len({*used}) > 1:
        annotations[0].doubts.append(
            tr("classes are taken from {key!r}. To use another attribute, rename it 'class'.", key=key)
        )
    return annotations


def _class_key(keys: Sequence[str]) -> str | None:
    if len(keys) < 2:
        return next(iter(keys), None)
    if key := next((key for wanted in _CLASS_KEYS for key in keys if key.casefold() == wanted), None):
        return key
    raise MalformedError(
        tr("any of the attributes {names} may be the class, unless one is named 'class'", names=", ".join(keys[:5]))
    )


def _numbered_options(document: dict[str, Any], key: str | None) -> dict[str, str]:
    """A region holds the id of its option. Where that is only a number, a project has the name beside it."""
    options = document.get("_via_attributes", {}).get("region", {}).get(key, {}).get("options") or {}
    return {option: name for option, name in options.items() if option.isdigit() and name.strip()}


def _outline(shape: dict[str, Any]) -> Array | None:
    match shape["name"]:
        case "rect":
            return corners(pairs_in(shape, "x", "y", "width", "height").cumsum(axis=0).ravel())
        case "polygon":
            return vertices(np.ravel([shape["all_points_x"], shape["all_points_y"]], "F").tolist())
        case "circle" | "ellipse":
            centre, radii = pairs_in(shape, "cx", "cy", *(("r", "r") if "r" in shape else ("rx", "ry")))
            return rotated_ellipse(centre, radii, math.degrees(number(shape.get("theta", 0))))
        case "point":
            return pairs_in(shape, "cx", "cy")
    return None


def _entries(document: Any) -> Any:
    return document.get("_via_img_metadata", document) if isinstance(document, dict) else None


def _recognises(file: LabelFile) -> bool:
    first = next(iter(entries.values()), None) if isinstance(entries := _entries(file.document), dict) else None
    return isinstance(first, dict) and first.keys() >= {"filename", "regions"}


VIA = LabelFormat("VIA", ".json", _recognises, read_via)

"""Colabeler's XML."""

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
            label, shapes = class_name(item.findtext("name")), {own.tag: own for own in item if len(own)}
            fields = {field.tag: field.text for shape in shapes.values() for field in shape}
            if "bndbox" in shapes:
                raw.add(label, corners(pairs_in(fields, "xmin", "ymin", "xmax", "ymax").ravel()))
            elif shapes.keys() & {"polygon", "point"}:  # x1, y1, x2 and so on
                raw.add(label, vertices([*fields.values()]))
            else:
                raw.skipped.append(f"{' '.join(shapes)} {label!r}")
    return [raw]


def _recognises(file: LabelFile) -> bool:
    return file.document.tag == "doc" and file.document.find("outputs") is not None


COLABELER = LabelFormat("Colabeler", ".xml", _recognises, read_colabeler)

"""The JSON that ISAT (Interactive Semi-automatic Annotation Tool) saves beside each photo."""

from crabsight.core.i18n import tr
from crabsight.data.formats.raw import LabelFile, LabelFormat, RawAnnotation, at, class_name, recorded_size, vertices


def read_isat(file: LabelFile) -> list[RawAnnotation]:
    with at("info"):
        info, objects = file.document["info"], list(file.document.get("objects") or ())
        raw = RawAnnotation(file.path, str(info.get("name", "")), recorded_size(info.get("width"), info.get("height")))
    for index, shape in enumerate(objects, 1):
        with at(tr("object {index}", index=index)):
            label = class_name(shape["category"])
            if shape.get("iscrowd"):
                raw.skipped.append(tr("crowd region {label!r}", label=label))
            else:
                raw.add(
                    label,
                    vertices([side for x, y in shape["segmentation"] for side in (x, y)]),
                    shape.get("group") or None,
                )
    return [raw]


def _recognises(file: LabelFile) -> bool:
    info = file.document.get("info") if isinstance(file.document, dict) else None
    return isinstance(info, dict) and info.get("description") == "ISAT" and "images" not in file.document


ISAT = LabelFormat("ISAT", ".json", _recognises, read_isat)

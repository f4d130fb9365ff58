"""DOTA text files: a turned box's four corners in pixels, its class, and whether it is difficult."""

import re

from crabsight.core.i18n import tr
from crabsight.data.formats.raw import LabelFile, LabelFormat, RawAnnotation, at, class_name, vertices

_HEADERS = ("imagesource:", "gsd:")
_ROW = re.compile(r"\s*([-+.\deE]+[ \t]+){8}[^-+.\d\s]")


def read_dota(file: LabelFile) -> list[RawAnnotation]:
    raw = RawAnnotation(file.path, "")
    for line_number, line in enumerate(file.document.splitlines(), 1):
        if (fields := line.split()) and not line.startswith(_HEADERS):
            with at(tr("line {line}", line=line_number)):
                words = fields[8:-1] if len(fields) > 9 and fields[-1].isdigit() else fields[8:]
                raw.add(class_name(" ".join(words)), vertices(fields[:8], at_least=4))
    return [raw]


def _recognises(file: LabelFile) -> bool:
    return file.document.startswith(_HEADERS) or bool(_ROW.match(file.document))


DOTA = LabelFormat("DOTA", ".txt", _recognises, read_dota)

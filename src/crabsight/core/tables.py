"""Tables as files, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from crabsight.core.files import write_file


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """With the byte order mark that makes Excel read UTF-8, and an apostrophe before text that could be a formula."""
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    write_file(path, "\ufeff" + text.getvalue())


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """The first row heads the columns."""
    lines = [
        "| " + " | ".join(re.sub(r"[\\|<>*_`\[\]]", r"\\\g<0>", " ".join(cell.split())) for cell in row) + " |"
        for row in rows
    ]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:], ""])


def _inert(cell: str) -> str:
    # Excel in Chinese also starts a formula at the full-width forms.
    return f"'{cell}" if re.match(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]", cell) else cell

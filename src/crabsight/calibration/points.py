"""The spreadsheet of points that the robot has touched."""

import csv
import io
import unicodedata
from pathlib import Path

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.errors import CrabsightError
from crabsight.data.folder import read_text
from crabsight.data.formats.raw import MalformedError

COLUMNS = ("u", "v", "x_mm", "y_mm")
MOST_POINTS = 2000


def read_points(path: Path) -> tuple[list[int], Array, Array]:
    """Line numbers, pixels and millimetres. Rows without millimetres are corners that were not touched."""
    try:
        text = unicodedata.normalize("NFKC", read_text(path)).replace("\u2212", "-")  # full-width digits, a true minus
    except MalformedError as error:
        raise CrabsightError(f"{path}: {error}. Save it as CSV.") from None
    # Excel separates with semicolons where decimals have commas.
    separator = max(",;\t", key=next((line for line in text.lower().splitlines() if "x_mm" in line), "").count)
    rows = (
        (line, [cell.strip() for cell in row])
        for line, row in enumerate(csv.reader(io.StringIO(text, newline=None), delimiter=separator), 1)
    )
    rows = (numbered_row for numbered_row in rows if any(numbered_row[1]))
    lines, numbers = [], []
    try:
        header = next((names for _, row in rows if "x_mm" in (names := [name.lower() for name in row])), [])
        if any(header.count(name) != 1 for name in COLUMNS):
            raise CrabsightError(
                f"{path}: a line above the numbers must name the columns {','.join(COLUMNS)}, each once."
            )
        for line, row in rows:
            cells = [dict(zip(header, row, strict=False)).get(name, "") for name in COLUMNS]
            if any(cells[2:]):
                lines.append(line)
                numbers.append(_numbers(cells, separator, any(row[len(header) :]), f"{path}, line {line}"))
            if len(lines) > MOST_POINTS:
                raise CrabsightError(f"{path}: over {MOST_POINTS} points. A few dozen are plenty.")
    except csv.Error as error:
        raise CrabsightError(f"{path}: not a CSV file ({error}). Save it as CSV.") from None
    table = np.array(numbers).reshape(-1, 4)
    return lines, table[:, :2], table[:, 2:]


def _numbers(cells: list[str], separator: str, too_long: bool, where: str) -> Array:
    try:
        if not too_long:
            return np.asarray_chkfinite([float(cell if separator == "," else cell.replace(",", ".")) for cell in cells])
    except ValueError:
        pass
    found = f"{[cell[:20] for cell in cells]}{' and more' if too_long else ''}"
    raise CrabsightError(f"{where}: needs one plain number in each of {', '.join(COLUMNS)}, but has {found}.")

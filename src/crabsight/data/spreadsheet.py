"""A user's spreadsheet with named columns, as CSV or as Excel saves it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from crabsight.core.errors import CrabsightError
from crabsight.data.folder import read_text
from crabsight.data.formats.raw import MalformedError

_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
_MOST_BYTES = 20_000_000
_DECIMAL_COMMA, _GROUPED = re.compile(r"-?\d+,\d+"), re.compile(r"-?\d{1,3}\.\d{3}")


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]  # by column; empty where the row or the sheet has none
    is_too_long: bool  # as when a decimal comma was taken for a separator

    def numbers(self, names: Sequence[str]) -> list[float]:
        cells = [self.cells[name] for name in names]
        try:
            if not self.is_too_long and all(map(math.isfinite, numbers := [*map(float, cells)])):
                return numbers
        except ValueError:
            pass
        found = f"{[cell[:20] for cell in cells]}{' and more' if self.is_too_long else ''}"
        raise CrabsightError(
            f"{self.path}, line {self.line}: needs one plain number in each of {', '.join(names)}, but has {found}."
        )


def read_rows(path: Path, columns: Mapping[str, Sequence[str]], optional: Sequence[str] = ()) -> Iterator[Row]:
    """The rows below the line that names the `columns`, each of which is given with its other names."""
    names = {_key(alias): name for name, aliases in columns.items() for alias in (name, *aliases)}
    required = [name for name in columns if name not in optional]
    for rows in _readings(path):
        numbered = ((line, row) for line, row in enumerate(rows, 1) if any(row))
        headers = ([names.get(_key(cell)) for cell in row] for _, row in numbered)
        header = next((header for header in headers if sum(name in required for name in header) > 1), [])
        if all(header.count(name) == 1 for name in required):
            for line, row in numbered:
                named = dict(zip(header, row, strict=False))
                yield Row(path, line, {name: named.get(name, "") for name in columns}, any(row[len(header) :]))
            return
    raise CrabsightError(f"{path}: a line above the numbers must name the columns {','.join(required)}, each once.")


def _readings(path: Path) -> Iterator[Iterator[list[str]]]:
    """Each sheet of a workbook, or a CSV file under each separator."""
    try:
        if path.is_file() and path.stat().st_size > _MOST_BYTES:
            raise MalformedError("it is over 20 MB")
        if path.suffix.lower() in _WORKBOOKS:
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
            for name in workbook.sheet_names:
                rows = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
                yield ([_plain(str(cell)) for cell in row] for row in rows)
            return
        text = _plain(read_text(path).rstrip(), strip=False)
        for separator in ",;\t":
            table = list(csv.reader(io.StringIO(text, newline=None), delimiter=separator))
            cells = [cell.strip() for row in table for cell in row if separator != ","]
            if any(map(_DECIMAL_COMMA.fullmatch, cells)) and (cell := next(filter(_GROUPED.fullmatch, cells), None)):
                raise MalformedError(f"{cell} may hold decimals or thousands, as other numbers have decimal commas")
            # Excel separates with semicolons where decimals have commas.
            yield ([cell.strip().replace(",", "," if separator == "," else ".") for cell in row] for row in table)
    except (MalformedError, csv.Error, CalamineError) as error:
        raise CrabsightError(f"{path}: not a readable spreadsheet ({error}). Save it as CSV or .xlsx.") from None
    except OSError as error:
        raise CrabsightError(f"{path}: it cannot be opened ({error.strerror}). Check the path.") from None


def _plain(text: str, *, strip: bool = True) -> str:
    """Without full-width digits or a true minus."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    return text.strip() if strip else text


def _key(name: str) -> str:
    """Equal for "x_mm", "X (mm)" and "x/毫米"."""
    return re.sub(r"[\W_]", "", name.casefold()).replace("毫米", "mm")

"""Write a dataset again in another format."""

from collections.abc import Sequence
from pathlib import Path

from crabsight.core.errors import CrabsightError
from crabsight.core.files import PathLike, require_empty
from crabsight.data.audit import load_checked
from crabsight.data.formats.registry import FORMATS
from crabsight.data.reader import Reading


def convert_data(data: PathLike | Sequence[PathLike], to: str, out: PathLike, reading: Reading | None = None) -> int:
    """Copy the photos into the new folder `out`, with labels in the format `to`, and return how many there are.

    Splits and animals' folders are kept. What the format cannot hold is logged.
    """
    writers = {kind.name.lower(): kind.write for kind in FORMATS if kind.write}
    if to.lower() not in writers:
        raise CrabsightError(f"There is no format {to!r} to convert to. Choose from: {', '.join(writers)}.")
    require_empty(Path(out))
    photos = load_checked(data, reading).photos
    writers[to.lower()](photos, Path(out))
    return len(photos)

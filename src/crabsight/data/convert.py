"""Write a dataset again in another format."""

from collections.abc import Sequence
from pathlib import Path

from crabsight.core.errors import CrabsightError
from crabsight.core.files import PathLike, new_folder
from crabsight.core.scope import job_scope
from crabsight.data.audit import load_checked
from crabsight.data.formats.registry import FORMATS
from crabsight.data.reader import Reading


@job_scope()
def convert_data(data: PathLike | Sequence[PathLike], to: str, out: PathLike, reading: Reading | None = None) -> int:
    """Copy the photos into the new folder `out`, with labels in the format `to`, and return how many there are.

    Splits and animals' folders are kept. What the format cannot hold is logged.
    """
    writers = {kind.name.lower(): kind.write for kind in FORMATS if kind.write}
    if to.lower() not in writers:
        raise CrabsightError(f"There is no format {to!r} to convert to. Choose from: {', '.join(writers)}.")
    with new_folder(Path(out)) as folder:
        writers[to.lower()](photos := load_checked(data, reading).photos, folder)
    return len(photos)

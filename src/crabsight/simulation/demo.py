"""The bundled model on drawn crabs."""

import json
from pathlib import Path

from crabsight.core.files import PathLike, write_file
from crabsight.runtime.detect import PhotoRecord, detect
from crabsight.simulation.scenes import write_scenes

_CRABS_A_PHOTO = (1, 1, 2, 3, 2, 4)


def demo(out: PathLike = "crabsight-demo") -> list[PhotoRecord]:
    """Draw crabs into `out`/drawn, detect them, and write annotated pictures and detections.jsonl."""
    folder = Path(out)
    photos = write_scenes(folder / "drawn", _CRABS_A_PHOTO, seed=7)
    records = list(detect([photo.path for photo in photos], out=folder))
    write_file(folder / "detections.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    return records

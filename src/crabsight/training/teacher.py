"""Labels from a slower model, so that the fast one can learn without a drawn shape."""

from collections.abc import Sequence
from pathlib import Path

from crabsight.core.errors import CrabsightError, log
from crabsight.labelling.propose import label
from crabsight.runs.folder import RunFolder
from crabsight.training import distributed

_VIDEO_FRAMES = 100


def label_by_teacher(sources: Sequence[Path], teacher: Path, run: RunFolder) -> Path:
    """A folder of labelled copies, beside the run's so that it can be corrected and used again."""
    if distributed.world_size() > 1:
        raise CrabsightError("--teacher needs one process. Run `crabsight label --out` first, and train on its folder.")
    folder = run.path.resolve().with_name(f"{run.path.resolve().name}-labels")
    log.info(f"{teacher} labels copies of the photos in {folder}.")
    label(sources, teacher, out=folder, frames=_VIDEO_FRAMES, relabel=True)
    return folder

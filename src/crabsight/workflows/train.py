"""From labelled photos to a checked model file and its report."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from crabsight.compression.export import Export, export_checked
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike, as_paths
from crabsight.core.report import Section
from crabsight.data.audit import load_checked
from crabsight.data.reader import Reading
from crabsight.data.split import set_validation_aside
from crabsight.runtime.model_info import Precision
from crabsight.training import team
from crabsight.training.budget import CALIBRATION_PHOTOS, spread
from crabsight.training.loop import Progress
from crabsight.training.run import train_weights
from crabsight.training.run_folder import RunFolder
from crabsight.training.run_photos import RunPhotos
from crabsight.training.settings import Settings
from crabsight.training.weights import Model
from crabsight.workflows.run_report import report_run


def train(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    reading: Reading | None = None,
    started: float | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train into the folder `out`, or resume there, and return the validation figures of its model.onnx.

    `options` are the fields of `Settings`. `started` is the `time.monotonic()` from which its minutes count.
    Under torchrun, only the first process returns the figures.
    """
    started, settings, reading = started or time.monotonic(), Settings(**options), reading or Reading()
    run, parent = RunFolder(Path(out)), RunFolder(Path(settings.origin))
    with team.joined():
        if leads := team.leads():
            run.refuse_if_taken()
        checked = load_checked(data, reading).only(settings.classes)
        earlier_split = parent.read()["split"] if parent.description.exists() else {}
        photos = RunPhotos(*set_validation_aside(checked, earlier_split), as_paths(data), reading)
        model, budget = train_weights(run, photos, settings, started, on_progress)
    if not leads:
        return {}

    log.info("Exporting, and checking each precision against the trained network.")
    exported = export_checked(model, budget.calibration, budget.validation, run.model)
    notes = []
    if not all(checked.groups.identified):
        notes.append(Section("Split", "Animal identity is unknown for some photos, so an animal may be on both sides."))
    if kinds := Counter(problem.kind for problem in checked.problems):
        notes.append(Section("Problems in the data", "`crabsight data check` lists them.", facts=dict(kinds)))
    summary = report_run(run, exported, after=notes)
    run.checkpoint.unlink()  # which marks the run as finished
    return summary


def export(
    run: PathLike,
    out: PathLike,
    *,
    precision: Precision | None = None,
    data: PathLike | Sequence[PathLike] | None = None,
    images: PathLike | None = None,
) -> Export:
    """Export a run again, say on the computer that will use it. `data` and `images` find photos that have moved."""
    if Path(out).suffix.lower() != ".onnx":
        raise CrabsightError(f"{out}: the model's name must end in .onnx.")
    folder = RunFolder(Path(run))
    model = Model.load(folder.weights)
    photos = RunPhotos.of_run(folder, model.info, data, images)
    return export_checked(model, spread(photos.training, CALIBRATION_PHOTOS), photos.validation, Path(out), precision)

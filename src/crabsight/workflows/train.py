"""From labelled photos to a checked model file and its report."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from crabsight.compression.export import ALLOWED_LOSS, CALIBRATION_PHOTOS, Export, export_checked
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike, as_paths, write_file
from crabsight.core.report import Section, write_report
from crabsight.data.audit import Audit, load_checked
from crabsight.data.labels import LabelledPhoto, keep_classes
from crabsight.data.reader import Reading
from crabsight.data.roles import infer_classes
from crabsight.data.split import set_validation_aside
from crabsight.data.split_file import recall
from crabsight.evaluation.metrics import Evaluation
from crabsight.evaluation.report import model_sections, result_sections
from crabsight.runtime.model_info import ModelInfo, Precision
from crabsight.training.examples import load_examples
from crabsight.training.framing import choose_framing
from crabsight.training.hardware import choose_device
from crabsight.training.loop import Progress, fit
from crabsight.training.run_folder import RunFolder, fingerprint
from crabsight.training.settings import Settings
from crabsight.training.start import first_model
from crabsight.training.trainer import Trainer
from crabsight.training.views import Views
from crabsight.training.weights import Model

_STEPS_A_PHOTO, _FEWEST_STEPS = 100, 3000  # a few photos have taught all they can long before 30 minutes
_VALIDATIONS = 10


def train(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    reading: Reading | None = None,
    started: float | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train into the folder `out`, or resume there, and return the validation figures of its model.onnx.

    `options` are the fields of `Settings`. `started` is the `time.monotonic()` from which its minutes count.
    """
    started, settings, reading = started or time.monotonic(), Settings(**options), reading or Reading()
    run = RunFolder(Path(out))
    run.refuse_if_taken()
    checked = _only_classes(load_checked(data, reading), settings.classes)
    parent = RunFolder(Path(settings.origin))
    training, validation = set_validation_aside(checked, parent.read()["split"] if parent.description.exists() else {})
    classes = infer_classes(training, settings.roles)
    model = first_model(ModelInfo(classes, choose_framing(training, classes, settings.input_size)), settings)
    run.begin(
        {
            "settings": asdict(settings),
            "data": [str(path.resolve()) for path in as_paths(data)],
            "images": reading.images and str(Path(reading.images).resolve()),
            "encoding": reading.encoding,
            "labels": fingerprint([*training, *validation]),
            "split": {photo.name: photo.split for photo in [*training, *validation]},
        }
    )

    device = choose_device()
    trainer = Trainer(model, settings, device)
    counts = Counter(one.label for photo in training for one in photo.objects)
    for one in classes:
        log.info(f"{one.name}: {counts[one.name]} objects; {one.describe()}")
    arithmetic = f"{device.type.upper()} in {'bfloat16' if trainer.bfloat16 else 'float32'}"
    log.info(f"Training on {len(training)} photos and validating on {len(validation)}.")
    log.info(f"Starting from {settings.origin}, at {model.info.framing.input_size} px, on {arithmetic}.")
    views = Views(load_examples(training, model.info), model.info)
    plan = _plan(settings, trainer.average, len(training), validation, started)
    progress = fit(trainer, views, settings, plan, lambda current: _validate(current, validation), run.checkpoint)

    trained_on = {
        "data": ", ".join(path.resolve().name for path in as_paths(data)),
        "training_photos": len(training),
        "validation_photos": len(validation),
        "started_from": parent.path.resolve().name if parent.description.exists() else settings.origin,
        "backbone": model.network.config.backbone,
        "steps": progress.step,
        "history": progress.history,
    }
    model = Model(trainer.average.network, replace(model.info, trained_on=trained_on))
    model.save(run.weights)
    log.info("Exporting, and checking each precision against the trained network.")
    exported = export_checked(model, training, validation, run.model)
    summary = _report(run, exported, checked)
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
    folder = RunFolder(Path(run))
    stored, model = folder.read(), Model.load(folder.weights)
    reading = Reading(images or (None if data else stored["images"]), stored["encoding"])
    photos = load_checked(data or stored["data"], reading).photos
    photos = keep_classes(photos, {one.name for one in model.info.classes})
    places = list(zip(photos, recall(stored["split"], [photo.name for photo in photos]), strict=True))
    training, validation = ([photo for photo, place in places if place == split] for split in ("train", "valid"))
    if not training or not any(photo.objects for photo in validation):
        raise CrabsightError(f"{run}: its photos are not in that data. Give the folder it was trained on as --data.")
    return export_checked(model, training, validation, Path(out), precision)


def _only_classes(checked: Audit, names: Sequence[str]) -> Audit:
    present = sorted({one.label for photo in checked.photos for one in photo.objects})
    if unknown := set(names) - set(present):
        raise CrabsightError(f"No class is named {min(unknown)!r}. The labels have: {', '.join(present)}.")
    return replace(checked, photos=keep_classes(checked.photos, names or present))


def _validate(model: Model, photos: Sequence[LabelledPhoto]) -> dict[str, float]:
    by_threshold = Evaluation.run(model.pipeline().find, model.info, photos).precisions[0]
    return {"AP50": round(by_threshold[0], 2), "AP": round(by_threshold.mean(), 2)}


def _plan(
    settings: Settings, model: Model, photo_count: int, validation: Sequence[LabelledPhoto], started: float
) -> Progress:
    """Leave the end of the user's minutes for export and the report, judged by timing a few photos on this machine."""
    steps = settings.steps or max(_FEWEST_STEPS, _STEPS_A_PHOTO * photo_count)
    if settings.seconds is None:
        return Progress(steps, None, min(_VALIDATIONS, steps // 100 + 1))
    sample, before = validation[:8], time.monotonic()
    Evaluation.run(model.pipeline().find, model.info, sample)
    a_photo = (time.monotonic() - before) / len(sample)
    closing = 8 + 0.01 * settings.seconds + a_photo * (5 * len(validation) + 3 * CALIBRATION_PHOTOS)
    seconds = settings.seconds - (time.monotonic() - started) - closing
    if seconds < 0.1 * settings.seconds:
        seconds = 0.1 * settings.seconds
        log.warning("Reading and exporting alone will take about all of these minutes, so the run may overrun them.")
    affordable = int(0.04 * seconds / (a_photo * len(validation)))
    return Progress(steps, seconds, max(1, min(_VALIDATIONS, affordable)))


def _report(run: RunFolder, exported: Export, checked: Audit) -> dict[str, Any]:
    evaluation = replace(exported.kept.evaluation, threshold=exported.info.threshold)
    summary = {"split": "valid", "precision": exported.info.precision, **evaluation.summary()}
    about = (
        f"model.onnx on {len(evaluation.photos)} validation photos. They also chose its threshold and precision, "
        "so judge it on new animals with `crabsight evaluate`."
    )
    if not all(checked.groups.identified):
        about += " Animal identity is unknown for some photos, so an animal may be among the training photos too."
    rule = (
        f"The fastest precision is kept that loses at most {ALLOWED_LOSS:g} AP beyond the noise of a paired bootstrap."
    )
    sections = [
        *result_sections(evaluation, summary, about),
        *model_sections(exported.info),
        Section("Export", rule, exported.table),
    ]
    if checked.problems:
        kinds = Counter(problem.kind for problem in checked.problems)
        sections.append(Section("Problems in the data", "`crabsight data check` lists them.", facts=dict(kinds)))
    write_report(run.report, f"Training run {run.path.resolve().name}", sections)
    write_file(run.path / "metrics.json", json.dumps(summary, indent=1))
    return summary

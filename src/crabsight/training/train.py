"""From labelled photos to a checked model file and its report."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from crabsight.core.errors import log
from crabsight.core.files import PathLike, as_paths
from crabsight.core.i18n import tr
from crabsight.core.locks import locked_folder
from crabsight.core.naming import why_no_verdict
from crabsight.core.photos import photo_hash
from crabsight.core.report import Section
from crabsight.core.scope import hold, job_scope
from crabsight.data.audit import load_checked
from crabsight.data.reader import Reading
from crabsight.data.stratify import set_validation_aside
from crabsight.evaluation.metrics import EvaluationSummary
from crabsight.exporting.export import export_checked
from crabsight.exporting.report import report_run
from crabsight.models.edge import EdgeConfig
from crabsight.models.families import build_described, describe
from crabsight.runs.folder import RunFolder
from crabsight.runs.photos import RunPhotos
from crabsight.runs.weights import Model
from crabsight.runtime.model_info import SHIPPED_RUNS, ModelInfo
from crabsight.surveys.wording import say
from crabsight.training import distributed
from crabsight.training.budget import Budget
from crabsight.training.data.cascade import build_augmenter
from crabsight.training.data.dataset import load_samples
from crabsight.training.initialise import initial_model
from crabsight.training.input_size import seen_sizes
from crabsight.training.loop import Progress, TrainLoop
from crabsight.training.settings import FRESH_STARTS, Settings, as_names
from crabsight.training.teacher import label_by_teacher


@job_scope()
def train(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    model: str | None = None,
    switches: Mapping[str, str] | None = None,
    preset: str = "default",
    start: PathLike | None = None,
    teacher: PathLike | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    classes: str | Sequence[str] = (),
    roles: Mapping[str, str] | None = None,
    input_size: int | None = None,
    backbone: str | None = None,
    backbone_file: PathLike | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    mixed_precision: bool = True,
    flip: bool | None = None,
    rotation: float | None = None,
    scale: float | Sequence[float] | None = None,
    colour: float | None = None,
    reading: Reading | None = None,
    started: float | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> EvaluationSummary | None:
    """Train into the folder `out`, or resume there, and return the validation figures of its model.onnx.

    The options are those of docs/training.md, with `start` for --from.
    `started` is the `time.monotonic()` from which its minutes count.
    Under torchrun, only the first process returns the figures.
    """
    started, reading = started or time.monotonic(), reading or Reading()
    settings = Settings(
        model=model,
        switches=dict(switches or {}),
        preset=preset,
        start=None if start is None else str(start),
        minutes=minutes,
        steps=steps,
        seed=seed,
        classes=as_names(classes),
        roles=dict(roles or {}),
        input_size=input_size,
        backbone=backbone,
        backbone_file=None if backbone_file is None else str(backbone_file),
        batch_size=batch_size,
        learning_rate=learning_rate,
        mixed_precision=mixed_precision,
        flip=flip,
        rotation=rotation,
        scale=(scale, scale) if isinstance(scale, int | float) else scale,
        colour=colour,
    )
    run, parent = RunFolder(Path(out)), RunFolder(Path(settings.origin))
    with distributed.process_group():
        if is_main := distributed.is_main_process():
            hold(locked_folder(run.path))
            run.refuse_if_taken()
        if teacher is not None:
            data = label_by_teacher(as_paths(data), Path(teacher), run)
        checked = load_checked(data, reading).only(settings.classes)
        earlier_split = parent.read()["split"] if parent.description.exists() else {}
        photos = RunPhotos(*set_validation_aside(checked, earlier_split), as_paths(data), reading)
        trained, budget = train_weights(run, photos, settings, started, on_progress)
    if not is_main:
        return None

    log.info("Exporting, and checking each precision against the trained network.")
    exported = export_checked(trained, budget.calibration, budget.validation, run.model)
    notes = []
    if not all(checked.groups.identified):
        notes.append(
            Section(tr("Split"), tr("Animal identity is unknown for some photos, so an animal may be on both sides."))
        )
    if checked.problems:
        notes.append(
            Section(tr("Problems in the data"), tr("The data check lists {count}.", count=len(checked.problems)))
        )
    if teacher is not None:
        notes.append(
            Section(
                tr("Labels"),
                tr("They are those of {name}, so these figures compare with that.", name=Path(teacher).name),
            )
        )
    info = exported.info
    if any(known.maturity for known in info.classes) and (reason := why_no_verdict(info.classes, info.trained_on)):
        log.warning(caution := say(f"no verdict: {reason}", "en"))
        notes.insert(0, Section(tr("Surveys"), caution))
    summary = report_run(run, exported, after=notes)
    run.checkpoint.unlink()  # which marks the run as finished
    return summary


def train_weights(
    run: RunFolder,
    photos: RunPhotos,
    settings: Settings,
    started: float,
    on_progress: Callable[[Progress], None] | None = None,
) -> tuple[Model, Budget]:
    """Train or resume. The run counts as unfinished until the caller removes its checkpoint."""
    model = _begun_model(run, photos, settings) or initial_model(photos.training, settings)
    if distributed.is_main_process():
        run.begin({"settings": asdict(settings), "network": describe(model.network), **photos.description()})
    counts = Counter(shape.label for photo in photos.training for shape in photo.objects)
    for object_class in model.info.classes:
        log.info(f"{object_class.name}: {counts[object_class.name]} objects; {object_class.describe()}")
    log.info(f"{len(photos.training)} photos train and {len(photos.validation)} validate.")
    log.info(f"Starting from {settings.origin}. Input: {model.info.preprocess.describe()}.")

    named = settings.origin in {*FRESH_STARTS, *SHIPPED_RUNS}
    earlier = (
        "" if named else Model.load(RunFolder(Path(settings.origin)).weights).info.trained_on.get("photo_hashes", "")
    )
    trained_on = {
        "model": settings.model_name,
        **{name: getattr(settings.config, name) for name in settings.config.switches},
        "backbone": settings.config.backbone,
        "preset": settings.preset,
        "started_from": settings.origin if named else Path(settings.origin).resolve().name,
        "data": ", ".join(path.resolve().name for path in photos.data),
        "training_photos": len(photos.training),
        "validation_photos": len(photos.validation),
        "photo_hashes": " ".join(sorted({*earlier.split(), *(photo_hash(photo.path) for photo in photos.training)})),
        "sizes": seen_sizes(photos.training, settings.recipe.augmentation.scales),
    }
    model = Model(model.network, replace(model.info, trained_on=trained_on | model.info.trained_on))
    budget = Budget.of(model, photos, settings.seconds, started)
    with open_loop(run, photos, budget, model.info, settings) as loop:
        model = replace(loop, on_progress=on_progress).fit(
            model, budget.progress(settings.steps_for(len(photos.training))), run.checkpoint
        )
    if distributed.is_main_process():
        model.save(run.weights)
    return model, budget


def _begun_model(run: RunFolder, photos: RunPhotos, settings: Settings) -> Model | None:
    """That of an unfinished run, which keeps its layers although a later release may choose others."""
    stored = run.read() if distributed.is_main_process() and run.checkpoint.exists() else None
    if not (stored := json.loads(distributed.broadcast(json.dumps(stored).encode()))):
        return None
    model = initial_model(photos.training, settings, stored.get("network", {}))
    # A run.json that names no layers is from when the bundled network had those of a fresh one.
    fresh: dict[str, object] = describe(model.network) | {"widths": {}}
    if settings.origin == "bundled":
        fresh["width"] = EdgeConfig.width
    return Model(build_described(stored.get("network", fresh)), model.info)


@contextmanager
def open_loop(
    run: RunFolder, photos: RunPhotos, budget: Budget, info: ModelInfo, settings: Settings
) -> Iterator[TrainLoop]:
    with (
        TemporaryDirectory() as scratch,
        load_samples(
            photos.training, info, run.cache if distributed.is_main_process() else Path(scratch, "photos")
        ) as samples,
    ):
        yield TrainLoop(build_augmenter(samples, info, settings.recipe.augmentation), budget.validation, settings)

"""One training run, from photos to the weights in its folder."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from crabsight.core.errors import log
from crabsight.models.families import build_described, describe
from crabsight.runtime.model_info import ModelInfo
from crabsight.training import team
from crabsight.training.budget import Budget
from crabsight.training.examples import loaded_examples
from crabsight.training.framing import seen_sizes
from crabsight.training.loop import Course, Progress
from crabsight.training.run_folder import RunFolder
from crabsight.training.run_photos import RunPhotos
from crabsight.training.settings import FRESH_STARTS, Settings
from crabsight.training.start import first_model
from crabsight.training.views import Views
from crabsight.training.weights import Model


def train_weights(
    run: RunFolder,
    photos: RunPhotos,
    settings: Settings,
    started: float,
    on_progress: Callable[[Progress], None] | None = None,
) -> tuple[Model, Budget]:
    """Train or resume. The run counts as unfinished until the caller removes its checkpoint."""
    model = first_model(photos.training, settings)
    if settings.origin == "bundled":
        model = _as_begun(model, run)
    if team.leads():
        run.begin({"settings": asdict(settings), "network": describe(model.network), **photos.description()})
    counts = Counter(one.label for photo in photos.training for one in photo.objects)
    for one in model.info.classes:
        log.info(f"{one.name}: {counts[one.name]} objects; {one.describe()}")
    log.info(f"{len(photos.training)} photos train and {len(photos.validation)} validate.")
    log.info(f"Starting from {settings.origin}. Input: {model.info.framing.describe()}.")

    named = settings.origin in {*FRESH_STARTS, "bundled"}
    trained_on = {
        "model": settings.model_name,
        **{name: getattr(settings.config, name) for name in settings.config.switches},
        "backbone": settings.config.backbone,
        "preset": settings.preset,
        "started_from": settings.origin if named else Path(settings.origin).resolve().name,
        "data": ", ".join(path.resolve().name for path in photos.data),
        "training_photos": len(photos.training),
        "validation_photos": len(photos.validation),
        "sizes": seen_sizes(photos.training, settings.recipe.augmentation.scales),
    }
    model = Model(model.network, replace(model.info, trained_on=trained_on | model.info.trained_on))
    budget = Budget.of(model, photos, settings.seconds, started)
    with open_course(run, photos, budget, model.info, settings) as course:
        model = replace(course, on_progress=on_progress).fit(
            model, budget.progress(settings.steps_for(len(photos.training))), run.checkpoint
        )
    if team.leads():
        model.save(run.weights)
    return model, budget


def _as_begun(model: Model, run: RunFolder) -> Model:
    """An unfinished run keeps its layers, although a later release may bundle others."""
    layers = None
    if team.leads() and run.checkpoint.exists():
        # A run.json that names no layers is from when the bundled network had its full widths.
        layers = run.read().get("network", describe(model.network) | {"widths": {}})
    layers = json.loads(team.leaders(json.dumps(layers).encode()))
    return Model(build_described(layers), model.info) if layers else model


@contextmanager
def open_course(
    run: RunFolder, photos: RunPhotos, budget: Budget, info: ModelInfo, settings: Settings
) -> Iterator[Course]:
    with (
        TemporaryDirectory() as scratch,
        loaded_examples(photos.training, info, run.cache if team.leads() else Path(scratch, "photos")) as examples,
    ):
        yield Course(Views(examples, info, settings.recipe.augmentation), budget.validation, settings)

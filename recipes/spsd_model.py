"""The shipped `spsd`: YOLOv7-SPSD from nothing, pruned by DepGraph as its paper does, and trained on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from training_set import TrainingSet

from crabsight.core.geometry import sides
from crabsight.data.labels import keep_classes
from crabsight.data.roles import infer_classes
from crabsight.exporting.export import export_checked
from crabsight.models.families import MODELS, build
from crabsight.models.recipes import Augmentation
from crabsight.pruning.stages import Pruning
from crabsight.runs.weights import WEIGHTS_NAME, Model
from crabsight.runtime.model_info import ModelInfo, PreprocessConfig
from crabsight.training.data.augment import Augmenter
from crabsight.training.loop import Progress, TrainLoop
from crabsight.training.settings import Settings

RATIO = 2.7
CANVAS, INPUT_SIZE = 192, 320  # it trains on smaller views than it detects in, zoomed to match
AUGMENTATION = Augmentation(scales=(0.75, 2.2), mosaic=0.4, mosaic_until=1)
LAST_CANVAS, LAST_SIDES = 256, (200, 500)  # of the last stage: more of each crab shows, in photos of about INPUT_SIZE
_BACK_REPEATS = 8  # a real crab that lies shell up is the likeliest to be given a tail


def untrained(data: TrainingSet) -> Model:
    tails = [
        sides(photo.truth.boxes[photo.truth.labels == "tail"]) * INPUT_SIZE / max(photo.width, photo.height)
        for photo in [*data.real(), *data.groups["composite"][:20]]
    ]
    config = MODELS["spsd"].fitted_to(np.concatenate(tails))
    classes = tuple(replace(known, points=()) for known in infer_classes(data.real()) if known.name == "tail")
    torch.manual_seed(0)
    return Model(build(config), ModelInfo(classes, PreprocessConfig(CANVAS, 480, config.strides, square=True)))


@contextmanager
def _loop(
    data: TrainingSet,
    info: ModelInfo,
    seed: int,
    augmentation: Augmentation = AUGMENTATION,
    learning_rate: float | None = None,
) -> Iterator[TrainLoop]:
    every_class = replace(info, classes=infer_classes(data.real()))
    with data.samples(every_class, sharp_first=True, real_weight=2) as samples:
        tails = [sample.only(np.flatnonzero(sample.is_part)) for sample in samples]
        tails = [replace(sample, classes=0 * sample.classes, points=sample.points[:, :0]) for sample in tails]
        backs = [sample for sample in tails[: len(data.real())] if not len(sample.classes)]
        validation = keep_classes(data.validation, ["tail"])
        settings = Settings(
            model="spsd", start="scratch", preset="muon", batch_size=16, seed=seed, learning_rate=learning_rate
        )
        yield TrainLoop(Augmenter(tails + _BACK_REPEATS * backs, info, augmentation), validation, settings)


def train_dense(data: TrainingSet, out: Path, steps: int) -> None:
    model = untrained(data)
    with _loop(data, model.info, 0) as loop:
        loop.fit(model, Progress(steps, None, 4), out.with_suffix(".checkpoint")).save(out)


def train_pruned(data: TrainingSet, dense: Path, out: Path, sparse_steps: int, steps: int) -> None:
    """Without the dense network as a teacher: the narrow one trains for longer, and overtakes it."""
    model = Model.load(dense)
    with _loop(data, model.info, 1) as loop:
        pruning = Pruning(model, loop, "depgraph", uniform=True)
        sparse = pruning.prepare(lambda: Progress(sparse_steps, None, 1), out.with_name("sparse-spsd"))
        loop.fit(pruning.cut(sparse, RATIO), Progress(steps, None, 8), out.with_suffix(".checkpoint")).save(out)


def fine_tune(data: TrainingSet, pruned: Path, out: Path, steps: int) -> None:
    model = Model.load(pruned)
    info = replace(model.info, preprocess=replace(model.info.preprocess, input_size=LAST_CANVAS))
    augmentation = replace(AUGMENTATION, scales=tuple(side / LAST_CANVAS for side in LAST_SIDES))
    with _loop(data, info, 2, augmentation, learning_rate=0.001) as loop:
        loop.fit(replace(model, info=info), Progress(steps, None, 8), out.with_suffix(".checkpoint")).save(out)


def ship(data: TrainingSet, weights: Path, folder: Path) -> None:
    """Its threshold and precision are chosen on validation photos, as `train` chooses them."""
    model = Model.load(weights)
    trained_on = {"model": "spsd", "pruned": model.info.trained_on["pruned"], "training_photos": len(data.photos)}
    trained_on["data"] = "greencrab, composites, drawn crabs, crab-free photos"
    preprocess = replace(model.info.preprocess, input_size=INPUT_SIZE)
    model = Model(model.network, replace(model.info, preprocess=preprocess, trained_on=trained_on))
    calibration = keep_classes([*data.real()[::4], *data.groups["composite"][:30]], ["tail"])
    validation = keep_classes([*data.validation, *data.crab_free(validation=True)], ["tail"])
    exported = export_checked(model, calibration, validation, folder / "model.onnx")
    Model(model.network, replace(exported.info, precision="float32")).save(folder / WEIGHTS_NAME)

"""The networks of `bundled` that train: the proposer, and the reader and aligner, which `general` shares."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from narrowing import narrow
from training_set import TrainingSet

from crabsight.core.files import write_file
from crabsight.core.geometry import box_iou
from crabsight.core.photos import read_photo
from crabsight.data.roles import infer_classes
from crabsight.models.aligner import Aligner
from crabsight.models.edge import Edge, EdgeConfig
from crabsight.models.losses.edge import edge_loss
from crabsight.models.network import Network
from crabsight.models.proposer import STRIDES
from crabsight.models.recipes import Augmentation
from crabsight.runs.weights import Model, read_tensors, write_tensors
from crabsight.runtime.detector import Detector
from crabsight.runtime.model_info import ModelInfo, PreprocessConfig, RoiRefinement
from crabsight.training.data.alignment import TailAugmenter
from crabsight.training.data.augment import Batch
from crabsight.training.data.cascade import CascadeAugmenter
from crabsight.training.hub import imagenet_weights
from crabsight.training.input_size import ALIGNMENT
from crabsight.training.loop import Progress, TrainLoop
from crabsight.training.settings import Settings

CONFIG = EdgeConfig(classes=4, slots=2, width=128, cascade=True)
# A body of 1/12 of the frame has 16 px in the view, and 53 px in a JPEG that is decoded no larger than it must be.
PREPROCESS = PreprocessConfig(192, 640, STRIDES, RoiRefinement(112, 1.25, CONFIG.strides), supersampling=2)
AUGMENTATION = Augmentation(scales=(0.65, 1.5), mosaic=0.25)

# The layers that make some channels, the convolution that reads them, its batch norm, and how many stay. These two
# cost much and lose little. Narrowing or dropping later blocks loses 2 to 6 AP on other animals.
NARROWINGS = [
    (["conv_stem", "bn1"], "blocks.0.0.conv", "blocks.0.0.bn1", 16),
    (["blocks.1.0.conv", "blocks.1.0.bn1"], "blocks.1.1.conv", "blocks.1.1.bn1", 64),
]


@dataclass(frozen=True)
class _OneStage:
    """Stands in for an augmenter, so that the two networks can train apart."""

    draw: Callable[[int, np.random.Generator, bool], Batch]

    def batches(self, size: int, rng: np.random.Generator, *, mosaic: bool) -> list[Batch]:
        return [self.draw(size, rng, mosaic)]


def untrained(data: TrainingSet) -> Model:
    torch.manual_seed(0)
    return Model(
        Edge(CONFIG, imagenet_weights(CONFIG.backbone, None)), ModelInfo(infer_classes(data.real()), PREPROCESS)
    )


def train_reader(
    data: TrainingSet, out: Path, steps: int, start: Path | None = None, mistakes: Path | None = None
) -> None:
    model = Model.load(start) if start else untrained(data)
    with data.samples(model.info, mistakes, sharp_first=True) as samples:
        augmenter = CascadeAugmenter(samples, model.info, AUGMENTATION, negative_share=0.4 if mistakes else 0.3)
        crops = _OneStage(lambda size, rng, _: augmenter.crops(size, rng))
        if not start:
            _narrow(model.network, crops, 256)
        settings = Settings(start="imagenet", preset="muon", batch_size=32, learning_rate=0.003, seed=steps)
        _fit(model, crops, settings, steps, out).save(out)


def train_proposer(data: TrainingSet, out: Path, steps: int, start: Path | None = None) -> None:
    """Writes a model whose reader is untrained."""
    model = Model.load(start) if start else untrained(data)
    smooth = replace(model.info, preprocess=replace(PREPROCESS, decode_size=224))  # as supersampled views are
    with data.samples(smooth, least_size=1 / 16, real_weight=0.6) as samples:
        augmenter = CascadeAugmenter(samples, model.info, AUGMENTATION)
        views = _OneStage(lambda size, rng, mosaic: augmenter.views(size, rng, mosaic=mosaic))
        if not start:
            _narrow(model.network.proposer, views, 96)
        settings = Settings(start="imagenet", preset="muon", batch_size=16, learning_rate=0.004, seed=steps)
        model.network.proposer = _fit(
            replace(model, network=model.network.proposer), views, settings, steps, out
        ).network
    model.save(out)


def train_aligner(data: TrainingSet, out: Path, steps: int) -> None:
    """Mostly on real photos: a composite's outline has been warped, and is less exact."""
    info = untrained(data).info
    with data.samples(info, sharp_first=True, real_weight=4) as samples:
        augmenter = TailAugmenter(samples, ALIGNMENT, replace(AUGMENTATION, glare=0.12, blur=0.15))
        tails = _OneStage(lambda size, rng, _: augmenter.batch(size, rng))
        settings = Settings(start="imagenet", preset="muon", batch_size=32, learning_rate=0.006)
        aligner = Aligner(imagenet_weights(CONFIG.backbone, None))
        write_tensors(out, _fit(Model(aligner, info), tails, settings, steps, out).network.state_dict(), {})


def _narrow(network: Network, augmenter: _OneStage, count: int) -> None:
    images = torch.from_numpy(augmenter.draw(count, np.random.default_rng(0), False).images)
    for narrowing in NARROWINGS:
        lost = narrow(network.backbone.model, *narrowing, partial(network.eval(), images))
        logging.info(f"{narrowing[1]} loses {lost:.1%} of its variance.")


def _fit(model: Model, augmenter: _OneStage, settings: Settings, steps: int, out: Path) -> Model:
    return TrainLoop(augmenter, (), settings).fit(
        model, Progress(steps, None, 0), out.with_suffix(".checkpoint"), [edge_loss]
    )


def joined(proposer: Path, reader: Path, aligner: Path | None = None) -> Model:
    network = (model := Model.load(reader)).network
    network.proposer = Model.load(proposer).network.proposer
    if not aligner:
        return model
    network.config, network.aligner = replace(network.config, aligns=True), Aligner().eval()
    network.aligner.load_state_dict(read_tensors(aligner)[0])
    return Model(network, replace(model.info, preprocess=replace(model.info.preprocess, alignment=ALIGNMENT)))


def mine_mistakes(data: TrainingSet, detector: Detector, out: Path) -> None:
    """The boxes that `detector` takes for bodies, however faintly, in crab-free photos and a third of the rest."""
    mistakes = {}
    for photo in (photo for index, photo in enumerate(data.photos) if not photo.objects or index % 3 == 0):
        found, pixels = [], read_photo(photo.path).pixels
        truth = photo.truth.boxes[photo.truth.labels != "tail"]
        # A photo without crabs is searched at twice the scale too.
        half = np.array([photo.width, photo.height]) // 2
        windows = [] if len(truth) else [(x, y, *half) for x in (0, half[0]) for y in (0, half[1])]
        for x, y, width, height in [(0, 0, photo.width, photo.height), *windows]:
            detections = detector(pixels[y : y + height, x : x + width], 0.2)
            boxes = detections.boxes[detections.labels != "tail"] + (x, y, x, y)
            found += boxes[box_iou(boxes, truth).max(axis=1, initial=0) < 0.15].round(1).tolist()
        mistakes[str(photo.path)] = found
    logging.info(f"{sum(map(len, mistakes.values()))} mistakes.")
    write_file(out, json.dumps(mistakes))

"""The three stages of pruning: sparse training, cutting, and recovery with the dense network as teacher."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor

from crabsight.compression.channels import Channels
from crabsight.compression.cutting import cut
from crabsight.compression.importance import METHODS
from crabsight.core.errors import log
from crabsight.models.network import Network
from crabsight.models.size import gflops
from crabsight.training.hardware import choose_device
from crabsight.training.loop import Course, Progress
from crabsight.training.losses import LOSSES, Loss
from crabsight.training.losses.distil import distillation_loss
from crabsight.training.losses.lesson import Lesson
from crabsight.training.weights import Model

PRUNABLE = ("edge", "yolo")
_SPARSE_SHARE = 1 / 3  # of the training, for a method that has a sparse stage
_GRADIENT_BATCHES, _GRADIENT_BATCH_SIZE = 3, 8


def sparse_share(method: str) -> float:
    return _SPARSE_SHARE if METHODS[method].sparsity else 0


@dataclass(frozen=True)
class Pruning:
    """Each stage keeps its result in the file that it is given, and is skipped when that exists.

    `plan` is called just before a stage trains, so that it can count the time that is left by then.
    """

    dense: Model
    course: Course
    method: str
    uniform: bool

    def prepare(self, plan: Callable[[], Progress], file: Path) -> Model:
        (network := copy.deepcopy(self.dense.network).cpu()).fold()
        model = Model(network, replace(self.dense.info, trained_on=self.dense.info.trained_on | {"pruned": "not yet"}))
        if not (sparsity := METHODS[self.method].sparsity):
            return model

        def train() -> Model:
            log.info(f"Sparse training, for {self.method}.")
            losses: list[Loss] = [LOSSES[network.config.family], sparsity(network, choose_device())]
            return self.course.fit(model, plan(), _checkpoint_of(file), losses)

        return _kept_in(file, train)

    def cut(self, prepared: Model, ratio: float) -> Model:
        network = cut(prepared.network, ratio, self._scores, uniform=self.uniform)
        step = f"{gflops(prepared.network, 64) / gflops(network, 64):.2f}x by {self.method}"
        earlier = self.dense.info.trained_on.get("pruned")
        trained_on = self.dense.info.trained_on | {"pruned": f"{earlier}, then {step}" if earlier else step}
        return Model(network, replace(self.dense.info, trained_on=trained_on))

    def recover(self, prepared: Model, ratio: float, plan: Callable[[], Progress], file: Path) -> Model:
        def train() -> Model:
            narrow = _kept_in(file.with_suffix(".cut"), lambda: self.cut(prepared, ratio))
            log.info(f"Cut {narrow.info.trained_on['pruned']}. Fine-tuning.")
            teacher = copy.deepcopy(self.dense.network)
            losses: list[Loss] = [LOSSES[teacher.config.family], partial(distillation_loss, teacher)]
            return self.course.fit(narrow, plan(), _checkpoint_of(file), losses)

        recovered = _kept_in(file, train)
        file.with_suffix(".cut").unlink(missing_ok=True)
        return recovered

    def _scores(self, channels: Channels, network: Network) -> Tensor:
        method, rng = METHODS[self.method], np.random.default_rng(self.course.settings.seed)
        network.eval().requires_grad_(True).zero_grad()
        for _ in range(_GRADIENT_BATCHES * method.needs_gradients):
            batch = self.course.views.batch(_GRADIENT_BATCH_SIZE, rng, mosaic=True)
            lesson = Lesson.of(network, self.dense.info, 1, *batch)
            sum(LOSSES[network.config.family](lesson, *network(lesson.images)).values()).backward()  # type: ignore[union-attr]
        return method.score(channels, network)


def _checkpoint_of(file: Path) -> Path:
    return file.with_suffix(".checkpoint")


def _kept_in(file: Path, make: Callable[[], Model]) -> Model:
    if not file.exists():
        make().save(file)
        _checkpoint_of(file).unlink(missing_ok=True)
    return Model.load(file)

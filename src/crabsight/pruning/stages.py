"""The three stages of pruning: sparse training, cutting, and recovery with the dense network as teacher."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor

from crabsight.core.errors import log
from crabsight.models.families import FAMILIES
from crabsight.models.losses.distillation import distillation_loss
from crabsight.models.losses.inputs import Loss
from crabsight.models.network import Network
from crabsight.models.size import gflops
from crabsight.pruning.channels import Channels
from crabsight.pruning.cutting import cut
from crabsight.pruning.importance import METHODS
from crabsight.runs.weights import Model
from crabsight.training.data.loader import loss_inputs
from crabsight.training.hardware import choose_device
from crabsight.training.loop import Progress, TrainLoop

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
    loop: TrainLoop
    method: str
    uniform: bool

    def prepare(self, plan: Callable[[], Progress], file: Path) -> Model:
        (network := copy.deepcopy(self.dense.network).cpu()).fold()
        model = Model(network, replace(self.dense.info, trained_on=self.dense.info.trained_on | {"pruned": "not yet"}))
        if not (sparsity := METHODS[self.method].sparsity):
            return model

        def train() -> Model:
            log.info(f"Sparse training, for {self.method}.")
            losses: list[Loss] = [FAMILIES[network.config.family].loss, sparsity(network, choose_device())]
            return self.loop.fit(model, plan(), _checkpoint_of(file), losses)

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
            losses: list[Loss] = [FAMILIES[teacher.config.family].loss, partial(distillation_loss, teacher)]
            return self.loop.fit(narrow, plan(), _checkpoint_of(file), losses)

        recovered = _kept_in(file, train)
        file.with_suffix(".cut").unlink(missing_ok=True)
        return recovered

    def _scores(self, channels: Channels, network: Network) -> Tensor:
        method, rng = METHODS[self.method], np.random.default_rng(self.loop.settings.seed)
        network.eval().requires_grad_(True).zero_grad()
        for _ in range(_GRADIENT_BATCHES if method.needs_gradients else 0):
            batches = self.loop.augmenter.batches(_GRADIENT_BATCH_SIZE, rng, mosaic=True)
            (batch,) = (own for own in batches if own.stage is None)
            inputs = loss_inputs(network, self.dense.info, 1, batch)
            sum(FAMILIES[network.config.family].loss(inputs, *network(inputs.images)).values()).backward()  # type: ignore[union-attr]
        return method.score(channels, network)


def _checkpoint_of(file: Path) -> Path:
    return file.with_suffix(".checkpoint")


def _kept_in(file: Path, make: Callable[[], Model]) -> Model:
    if not file.exists():
        make().save(file)
        _checkpoint_of(file).unlink(missing_ok=True)
    return Model.load(file)

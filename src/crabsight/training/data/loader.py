"""The data loader: a run's batches, made in line on a CPU and by worker processes for a GPU."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from crabsight.models.losses.inputs import LossInputs
from crabsight.models.network import Network
from crabsight.models.recipes import Recipe
from crabsight.runtime.model_info import ModelInfo
from crabsight.runtime.preprocess import cell_grid
from crabsight.training import distributed
from crabsight.training.data.augment import Augmenter, Batch

_MOST_WORKERS = 12


@dataclass(frozen=True)
class _StepDataset(Dataset[list[tuple[Any, ...]]]):
    augmenter: Augmenter
    recipe: Recipe
    seed: int
    rank: int

    def __getitem__(self, key: tuple[int, float]) -> list[tuple[Any, ...]]:
        # A batch depends on the seed, the step and the process alone, so there is no random state to save.
        (step, fraction), recipe = key, self.recipe
        rng, mosaic = np.random.default_rng([self.seed, step, self.rank]), fraction < recipe.augmentation.mosaic_until
        batches = (
            batch
            for _ in range(recipe.batches_a_step)
            for batch in self.augmenter.batches(recipe.batch_size, rng, mosaic=mosaic)
        )
        return [(torch.from_numpy(images), *rest) for images, *rest in batches]  # tensors travel by shared memory


def workers_for(device: torch.device) -> int:
    # torchrun leaves each process one thread, so the cores are shared out here.
    cores = (
        torch.get_num_threads()
        if distributed.world_size() == 1
        else (os.cpu_count() or 1) // max(1, torch.cuda.device_count())
    )
    return min(_MOST_WORKERS, max(1, cores - 1)) if device.type == "cuda" else 0


def build_dataloader(
    augmenter: Augmenter, recipe: Recipe, seed: int, steps: Iterable[tuple[int, float]], workers: int
) -> Iterator[list[Batch]]:
    """The batches for each of `steps`, which come with the fraction of the run that is done by then."""
    loader = DataLoader(
        _StepDataset(
            augmenter,
            replace(recipe, batch_size=distributed.local_batch_size(recipe.batch_size)),
            seed,
            distributed.rank(),
        ),
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        worker_init_fn=_use_one_core,
        # A spawned worker imports PyTorch afresh, which takes seconds.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
    )
    return ([Batch(images.numpy(), *rest) for images, *rest in batches] for batches in loader)


def _use_one_core(_worker: int) -> None:
    cv2.setNumThreads(0)


def loss_inputs(network: Network, info: ModelInfo, fraction: float, batch: Batch) -> LossInputs:
    """`batch` on the device of the stage that it is for, when `fraction` of the run is done."""
    images, targets, stage = batch
    network, slots = network.stage(stage), np.zeros(1, int) if stage else info.slots
    arrays = vars(targets) | {
        "images": images,
        "cells": cell_grid(*images.shape[1:3], network.config.strides),
        "present": targets.classes >= 0,
        "classes": targets.classes.clip(0),
    }
    device = network.mean.device
    tensors = {name: torch.as_tensor(array).to(device, non_blocking=True) for name, array in arrays.items()}
    return LossInputs(network, slots, distributed.world_size(), fraction, **tensors)

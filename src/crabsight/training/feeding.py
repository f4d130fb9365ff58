"""The batches of a run, made in line on a CPU and by worker processes for a GPU."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from crabsight.training import team
from crabsight.training.recipes import Recipe
from crabsight.training.views import Batch, Targets, Views

_MOST_WORKERS = 12


@dataclass(frozen=True)
class _Steps(Dataset[list[tuple[Tensor, Targets]]]):
    views: Views
    recipe: Recipe
    seed: int
    rank: int

    def __getitem__(self, key: tuple[int, float]) -> list[tuple[Tensor, Targets]]:
        # A batch depends on the seed, the step and the process alone, so there is no random state to save.
        (step, fraction), recipe = key, self.recipe
        rng, mosaic = np.random.default_rng([self.seed, step, self.rank]), fraction < recipe.augmentation.mosaic_until
        batches = (self.views.batch(recipe.batch_size, rng, mosaic=mosaic) for _ in range(recipe.batches_a_step))
        return [(torch.from_numpy(images), targets) for images, targets in batches]  # tensors travel by shared memory


def workers_for(device: torch.device) -> int:
    # torchrun leaves each process one thread, so a team shares out the cores itself.
    cores = torch.get_num_threads() if team.size() == 1 else (os.cpu_count() or 1) // max(1, torch.cuda.device_count())
    return min(_MOST_WORKERS, max(1, cores - 1)) if device.type == "cuda" else 0


def feed(
    views: Views, recipe: Recipe, seed: int, steps: Iterable[tuple[int, float]], workers: int
) -> Iterator[list[Batch]]:
    """The batches for each of `steps`, which come with the fraction of the run that is done by then."""
    loader = DataLoader(
        _Steps(views, replace(recipe, batch_size=team.own_batch_size(recipe.batch_size)), seed, team.rank()),
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        worker_init_fn=_use_one_core,
        # A spawned worker imports PyTorch afresh, which takes seconds.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
    )
    return ([(images.numpy(), targets) for images, targets in batches] for batches in loader)


def _use_one_core(_worker: int) -> None:
    cv2.setNumThreads(0)

"""The batches of a run, made in line on a CPU and by worker processes for a GPU."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from crabsight.training.recipes import Recipe
from crabsight.training.views import Batch, Targets, Views

_MOST_WORKERS = 12


@dataclass(frozen=True)
class _Steps(Dataset[list[tuple[Tensor, Targets]]]):
    views: Views
    recipe: Recipe
    seed: int

    def __getitem__(self, key: tuple[int, float]) -> list[tuple[Tensor, Targets]]:
        # A batch depends on the seed and the step alone, so there is no random state to save.
        (step, fraction), recipe = key, self.recipe
        rng, mosaic = np.random.default_rng([self.seed, step]), fraction < recipe.augmentation.mosaic_until
        batches = (self.views.batch(recipe.batch_size, rng, mosaic=mosaic) for _ in range(recipe.batches_a_step))
        return [(torch.from_numpy(images), targets) for images, targets in batches]  # tensors travel by shared memory


def workers_for(device: torch.device) -> int:
    return min(_MOST_WORKERS, max(1, torch.get_num_threads() - 1)) if device.type == "cuda" else 0


def feed(
    views: Views, recipe: Recipe, seed: int, steps: Iterable[tuple[int, float]], workers: int
) -> Iterator[list[Batch]]:
    """The batches for each of `steps`, which come with the fraction of the run that is done by then."""
    loader = DataLoader(
        _Steps(views, recipe, seed),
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

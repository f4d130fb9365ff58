"""The learning-rate scheduler: a linear warmup, then the recipe's decay."""

import math

import torch

from crabsight.models.recipes import Recipe

_DECAYS = {  # of the fraction of the run that is done
    "linear": lambda fraction: min(1, (1.01 - fraction) / 0.7),
    "cosine": lambda fraction: 0.01 + 0.99 * (1 + math.cos(math.pi * fraction)) / 2,
    "drops": lambda fraction: 0.1 ** ((fraction >= 8 / 12) + (fraction >= 11 / 12)),
}


def learning_rate_at(recipe: Recipe, step: int, fraction: float) -> float:
    """The decay follows the `fraction` of the run that is done, and not steps, because a clock may end the run."""
    return recipe.learning_rate * min((step + 1) / recipe.warmup_steps, _DECAYS[recipe.schedule](fraction))


def apply_schedule(optimizer: torch.optim.Optimizer, recipe: Recipe, step: int, fraction: float) -> None:
    rate, warmup_left = learning_rate_at(recipe, step, fraction), max(0, 1 - (step + 1) / recipe.warmup_steps)
    for group in optimizer.param_groups:
        group["lr"] = rate * group["lr_scale"]
        if recipe.yolo_warmup:
            group["lr"] += 0.1 * warmup_left * group["biases"]
            group["momentum"] = recipe.momentum + warmup_left * (0.8 - recipe.momentum)

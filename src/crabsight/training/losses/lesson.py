"""One batch on the device, with all that a loss may ask about it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from crabsight.core.arrays import Array
from crabsight.models.network import Network
from crabsight.runtime.model_info import ModelInfo
from crabsight.runtime.preprocess import cell_grid
from crabsight.training.views import Targets


@dataclass(frozen=True, eq=False)
class Lesson:
    network: Network
    info: ModelInfo
    fraction: float  # of the run that is done
    images: Tensor
    cells: Tensor  # (cells, 3), as `cell_grid` gives them
    present: Tensor  # (batch, objects): False on padding. The rest are the fields of `Targets`.
    classes: Tensor
    boxes: Tensor
    points: Tensor
    trust: Tensor
    slack: Tensor
    ignored: Tensor

    @classmethod
    def of(cls, network: Network, info: ModelInfo, fraction: float, images: Array, targets: Targets) -> "Lesson":
        arrays = vars(targets) | {
            "images": images,
            "cells": cell_grid(*images.shape[1:3], info.framing.strides),
            "present": targets.classes >= 0,
            "classes": targets.classes.clip(0),
        }
        tensors = {
            name: torch.as_tensor(one).to(network.mean.device, non_blocking=True) for name, one in arrays.items()
        }
        return cls(network, info, fraction, **tensors)

    @property
    def one_hot(self) -> Tensor:
        """(batch, objects, classes)."""
        return F.one_hot(self.classes, len(self.info.classes)).float()

    def boxes_at(self, offsets: Tensor) -> Tensor:
        """Each cell's first box in pixels, as (batch, cells, 4)."""
        return self.cells[:, :2].repeat(1, 2) + offsets[:, :, 0, :4] * self.cells[:, 2:]

    def unsure(self, near: Tensor) -> Tensor:
        """(batch, cells, classes): where a barely visible object of that class is `near` (batch, objects, cells)."""
        return (near & self.ignored[..., None]).transpose(1, 2).float() @ self.one_hot > 0


def cross_entropy(scores: Tensor, wanted: Tensor) -> Tensor:
    """Of probabilities, element by element. Unlike PyTorch's, it lets a NaN through to the trainer's guard."""
    return -wanted * torch.log(scores + 1e-9) - (1 - wanted) * torch.log(1 - scores + 1e-7)

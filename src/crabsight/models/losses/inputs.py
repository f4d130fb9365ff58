"""One batch on the device, with all that a loss may ask about it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from crabsight.core.arrays import Array
from crabsight.models.network import Network


@dataclass(frozen=True, eq=False)
class LossInputs:
    network: Network
    slots: Array  # (classes,): which of a cell's boxes each class uses
    world_size: int  # the processes that share the step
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

    @property
    def one_hot(self) -> Tensor:
        """(batch, objects, classes)."""
        return F.one_hot(self.classes, len(self.slots)).float()

    def boxes_at(self, offsets: Tensor) -> Tensor:
        """Each cell's first box in pixels, as (batch, cells, 4)."""
        return self.cells[:, :2].repeat(1, 2) + offsets[:, :, 0, :4] * self.cells[:, 2:]

    def ignore_mask(self, near: Tensor) -> Tensor:
        """(batch, cells, classes): where a barely visible object of that class is `near` (batch, objects, cells)."""
        return (near & self.ignored[..., None]).transpose(1, 2).float() @ self.one_hot > 0


def cross_entropy(scores: Tensor, wanted: Tensor) -> Tensor:
    """Of probabilities, element by element. Unlike PyTorch's, it lets a NaN through to the trainer's guard."""
    return -wanted * torch.log(scores + 1e-9) - (1 - wanted) * torch.log(1 - scores + 1e-7)


type Loss = Callable[[LossInputs, Tensor, Tensor], dict[str, Tensor]]  # of a network's logits and offsets

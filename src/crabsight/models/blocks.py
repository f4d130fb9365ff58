"""Layers that model families share."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from crabsight.models.network import in_float32


def conv_norm(inputs: int, outputs: int) -> nn.Sequential:
    """A pointwise convolution, batch norm and ReLU."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def separable(inputs: int, outputs: int, kernel: int = 5, stride: int = 1) -> nn.Sequential:
    """A depthwise convolution, then a pointwise one. ReLU, because CPU runtimes fuse it into INT8 kernels."""
    depthwise = nn.Conv2d(inputs, inputs, kernel, stride, kernel // 2, groups=inputs, bias=False)
    return nn.Sequential(depthwise, nn.BatchNorm2d(inputs), *conv_norm(inputs, outputs))


class Level(nn.Module):
    """An anchor-free head for one stride: a tower, and the layers that read scores and shapes off it."""

    def __init__(self, tower: nn.Module, width: int, classes: int = 1, slots: int = 1, points: int = 0) -> None:
        super().__init__()
        self.tower, self._shape_size = tower, 4 + 2 * points
        self.scores = nn.Conv2d(width, classes, 1)
        self.offsets = nn.Conv2d(width, slots * self._shape_size, 1)
        # Start with rare objects, each a box of three cells, so that assignment has overlaps to rank.
        first_shape = torch.tensor([-1.5, -1.5, 1.5, 1.5, *[0, 0] * points]).repeat(slots)
        for layer, bias in ((self.scores, torch.full([classes], -math.log(99))), (self.offsets, first_shape)):
            nn.init.normal_(layer.weight, std=0.01)
            layer.bias = nn.Parameter(bias)

    def read(self, features: Tensor) -> tuple[Tensor, Tensor]:
        scores, offsets = (in_float32(layer, features).permute(0, 2, 3, 1) for layer in (self.scores, self.offsets))
        batch, slots = features.shape[0], self.offsets.out_channels // self._shape_size
        return scores.reshape(batch, -1, self.scores.out_channels), offsets.reshape(batch, -1, slots, self._shape_size)


def read_levels(levels: Iterable[Level], features: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """The logits and offsets of all levels, from their towers' outputs."""
    logits, offsets = zip(*(level.read(own) for level, own in zip(levels, features, strict=True)), strict=True)
    return torch.cat(logits, dim=1), torch.cat(offsets, dim=1)

"""`edge`: crabsight's own detector, shaped by measured CPU latency.

An ImageNet backbone is cut after its stride-16 stage, because the next stage holds most of the weights and little
of the detail. A small anchor-free head reads it there. Levels at stride 8 and 32 exist only when the data has
objects that need them.
"""

import math
from dataclasses import dataclass

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from crabsight.models.blocks import conv_norm, separable

DEFAULT_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"


@dataclass(frozen=True)
class EdgeConfig:
    classes: int
    slots: int  # boxes that one cell predicts
    strides: tuple[int, ...]  # ascending: 16, with or without 8 and 32
    backbone: str = DEFAULT_BACKBONE  # a timm name
    width: int = 64


class Level(nn.Module):
    """Features of one stride, and the layers that read scores and shapes off them."""

    def __init__(self, tower: nn.Module, config: EdgeConfig) -> None:
        super().__init__()
        self.tower = tower
        self.scores = nn.Conv2d(config.width, config.classes, 1)
        self.offsets = nn.Conv2d(config.width, config.slots * 8, 1)
        # Start with rare objects, each a box of three cells, so that assignment has overlaps to rank.
        first_shape = torch.tensor([-1.5, -1.5, 1.5, 1.5, 0, 0, 0, 0]).repeat(config.slots)
        for layer, bias in ((self.scores, torch.full([config.classes], -math.log(99))), (self.offsets, first_shape)):
            nn.init.normal_(layer.weight, std=0.01)
            layer.bias = nn.Parameter(bias)

    def read(self, features: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(features.device.type, enabled=False):  # bfloat16 is too coarse for coordinates
            features = features.float()
            scores, offsets = (layer(features).permute(0, 2, 3, 1) for layer in (self.scores, self.offsets))
        return scores.flatten(1, 2), offsets.flatten(1, 2)


class Edge(nn.Module):
    mean: Tensor
    gain: Tensor

    def __init__(self, config: EdgeConfig) -> None:
        super().__init__()
        self.config = config
        self.backbone = timm.create_model(
            config.backbone, features_only=True, out_indices=(-3, -2), feature_cls="getter"
        )
        if self.backbone.feature_info.reduction() != [8, 16]:
            raise ValueError("it has no stages at strides 8 and 16")
        recipe = self.backbone.model.pretrained_cfg
        self.register_buffer("mean", 255 * torch.tensor(recipe["mean"]).view(1, 3, 1, 1))
        self.register_buffer("gain", 1 / (255 * torch.tensor(recipe["std"]).view(1, 3, 1, 1)))

        (fine, coarse), width = self.backbone.feature_info.channels(), config.width
        towers = {
            8: nn.Sequential(separable(width, width), separable(width, width, kernel=3)),
            16: nn.Sequential(separable(coarse, width), separable(width, width)),
            32: nn.Sequential(separable(coarse, width, stride=2), separable(width, width)),
        }
        self.levels = nn.ModuleDict({str(stride): Level(towers[stride], config) for stride in config.strides})
        self.lateral = conv_norm(fine, width) if 8 in config.strides else None

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, height, width, 3) uint8 RGB to logits (batch, cells, classes) and offsets (batch, cells, slots, 8).

        Offsets run from a cell's centre to a box's two corners, the hinge and the tip, in strides.
        """
        fine, coarse = self.backbone((images.permute(0, 3, 1, 2).float() - self.mean) * self.gain)
        levels = {int(stride): level for stride, level in self.levels.items() if isinstance(level, Level)}
        features = {stride: level.tower(coarse) for stride, level in levels.items() if stride != 8}
        if self.lateral is not None:
            features[8] = levels[8].tower(self.lateral(fine) + F.interpolate(features[16], scale_factor=2.0))
        logits, offsets = zip(*(level.read(features[stride]) for stride, level in levels.items()), strict=True)
        return torch.cat(logits, dim=1), torch.cat(offsets, dim=1).unflatten(2, (self.config.slots, 8))

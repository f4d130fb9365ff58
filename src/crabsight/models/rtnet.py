"""TOOD (Feng et al., 2021), and R-TNET from "One-Year-Old Precocious Chinese Mitten Crab Identification Algorithm
Based on Task Alignment".

R-TNET is TOOD with a ResNeXt backbone, CBAM, deformable convolution, ASFF and another alignment exponent.
docs/rtnet.md lists what the paper leaves open, and each departure from it.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from timm.models.resnet import Bottleneck
from torch import Tensor, nn
from torch.nn import functional as F

from crabsight.models.necks import FUSIONS, FeaturePyramid
from crabsight.models.network import Config, Network, feature_extractor, in_float32
from crabsight.models.recipes import Augmentation, Recipe
from crabsight.models.sampling import DeformableConv, pixel_grid, sample

_HEAD_DEPTH = 6


@dataclass(frozen=True, kw_only=True)
class ToodConfig(Config):
    family = "tood"
    switches = ("cbam", "deformable", "neck", "p", "q", "exposure")

    strides: tuple[int, ...] = (8, 16, 32, 64, 128)
    backbone: str = "resnet50.a1_in1k"
    cbam: bool = False
    deformable: Literal["none", "unit", "stage"] = "none"  # the backbone's last unit, or its whole last stage
    neck: Literal["fpn", "pafpn", "bifpn", "asff"] = "fpn"
    width: int = 256  # of the neck and the head
    p: float = 1  # a cell's alignment with an object is score^p x IoU^q
    q: float = 6
    exposure: float = 1  # a gain on every pixel, which is part of the network and so of the exported file


class Cbam(nn.Module):
    """CBAM (Woo et al., 2018): a gate on each channel, then one on each pixel. Both start at exactly a half."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.channel = nn.Sequential(nn.Linear(width, width // 16), nn.ReLU(), last := nn.Linear(width // 16, width))
        self.spatial = nn.Sequential(nn.Conv2d(2, 1, 7, padding=3, bias=False), norm := nn.BatchNorm2d(1))
        for parameter in (last.weight, last.bias, norm.weight):
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        x = x * torch.sigmoid(self.channel(x.mean((2, 3))) + self.channel(x.amax((2, 3))))[..., None, None]
        return x * torch.sigmoid(self.spatial(torch.cat([x.amax(1, keepdim=True), x.mean(1, keepdim=True)], 1)))


def _normed(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(32, outputs), nn.ReLU(inplace=True))


class LayerAttention(nn.Module):
    """One task's features: the head's six layers, each weighted by how much it serves that task in this image."""

    def __init__(self, width: int) -> None:
        super().__init__()
        stacked = _HEAD_DEPTH * width
        self.weights = nn.Sequential(nn.Linear(stacked, width // 8), nn.ReLU(), nn.Linear(width // 8, _HEAD_DEPTH))
        self.reduce = _normed(stacked, width, 1)
        self._width = width

    def forward(self, stack: Tensor, means: Tensor) -> Tensor:
        weights = self.weights(means).sigmoid()[..., None].expand(-1, -1, self._width).flatten(1)
        return self.reduce(stack * weights[..., None, None])


class TaskAlignedHead(nn.Module):
    """The T-head. Every level shares it, but for one scale each."""

    def __init__(self, config: ToodConfig) -> None:
        super().__init__()
        width, stacked = config.width, _HEAD_DEPTH * config.width
        self.layers = nn.ModuleList(_normed(width, width, 3) for _ in range(_HEAD_DEPTH))
        self.for_class, self.for_box = LayerAttention(width), LayerAttention(width)
        self.classes = nn.Conv2d(width, config.classes, 3, padding=1)
        self.distances = nn.Conv2d(width, 4, 3, padding=1)
        self.before_alignment, self.alignment = (
            nn.Conv2d(stacked, width // 4, 1),
            nn.Conv2d(width // 4, 1, 3, padding=1),
        )
        self.before_shifts, self.shifts = nn.Conv2d(stacked, width // 4, 1), nn.Conv2d(width // 4, 8, 3, padding=1)
        self.scales = nn.Parameter(torch.ones(len(config.strides)))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                faint = isinstance(layer, nn.Linear) or layer in (self.before_shifts, self.shifts)
                nn.init.normal_(layer.weight, std=0.001 if faint else 0.01)
                if layer.bias is not None:
                    nn.init.constant_(layer.bias, -math.log(99) if layer in (self.classes, self.alignment) else 0)

    def forward(self, x: Tensor, level: int) -> tuple[Tensor, Tensor]:
        """Maps of 1 + classes logits, the alignment map's first, and of a box's four sides."""
        kind = x.dtype  # group norm leaves mixed precision, and the stack is large
        stack = torch.cat([x := layer(x).to(kind) for layer in self.layers], 1)
        means = stack.mean((2, 3))
        alignment = in_float32(self.alignment, self.before_alignment(stack).relu())
        logits = torch.cat([alignment, in_float32(self.classes, self.for_class(stack, means))], 1)
        distances = in_float32(self.distances, self.for_box(stack, means)).exp() * self.scales[level]
        return logits, aligned_boxes(distances, in_float32(self.shifts, self.before_shifts(stack).relu()))


def aligned_boxes(distances: Tensor, shifts: Tensor) -> Tensor:
    """Each side of a cell's box, taken from the place nearby that sees it best, in strides from the cell's point.

    `distances` is (batch, 4, height, width), to the left, top, right and bottom. `shifts` holds (dy, dx) for each.
    """
    height, width = int(distances.shape[2]), int(distances.shape[3])
    sides = distances * distances.new_tensor([-1, -1, 1, 1]).view(4, 1, 1)
    rows, columns = pixel_grid(height, width, distances)
    # Clamped, because reading zero outside the map would drag a border box's sides to the corner.
    y, x = (rows + shifts[:, 0::2]).clamp(0, height - 1), (columns + shifts[:, 1::2]).clamp(0, width - 1)
    there = sample(sides.reshape(-1, 1, height, width), x.flatten(0, 1), y.flatten(0, 1)).view(-1, 4, height, width)
    dx, dy = x - columns, y - rows
    moved = there + torch.stack([dx[:, 0], dy[:, 1], dx[:, 2], dy[:, 3]], 1)
    inside_out = (moved[:, 0:1] > moved[:, 2:3]) | (moved[:, 1:2] > moved[:, 3:4])
    return torch.where(inside_out, sides, moved)


class Tood(Network):
    config: ToodConfig

    def __init__(self, config: ToodConfig, imagenet: Mapping[str, Tensor] | None = None) -> None:
        backbone = feature_extractor(config.backbone, (8, 16, 32), imagenet)
        super().__init__(config, backbone.model.pretrained_cfg["mean"], backbone.model.pretrained_cfg["std"])
        self.backbone = backbone
        self._original = [layer for layer in backbone.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
        self._extend_backbone()
        self.pyramid = FeaturePyramid(backbone.feature_info.channels(), config.width)
        self.fusion = FUSIONS[config.neck](config.width)
        self.head = TaskAlignedHead(config)

    @torch.no_grad()
    def _extend_backbone(self) -> None:
        """Add CBAM and deformable convolution in such a way that the backbone still computes what it did."""
        units = [unit for unit in self.backbone.modules() if isinstance(unit, Bottleneck)]
        if not units:
            raise ValueError("it is not a ResNet or ResNeXt of bottleneck units")
        for unit in units if self.config.cbam else ():
            unit.se = Cbam(unit.conv3.out_channels)
            for parameter in unit.bn3.parameters():
                parameter.mul_(4)  # makes up for the two gates
        for unit in {"none": [], "unit": units[-1:], "stage": self.backbone.model.layer4}[self.config.deformable]:
            place = self._original.index(unit.conv2)
            unit.conv2 = self._original[place] = DeformableConv(unit.conv2)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's first logit is that of the class alignment map."""
        if self.config.exposure != 1:
            images = (images.to(self.mean.dtype) * self.config.exposure).clamp(max=255)
        levels = self.fusion(self.pyramid(self.backbone(self.normalised(images))))
        outputs = zip(*(self.head(x, level) for level, x in enumerate(levels)), strict=True)
        logits, boxes = (torch.cat([level_map.flatten(2) for level_map in maps], 2).transpose(1, 2) for maps in outputs)
        return logits, F.pad(boxes - 0.5, (0, 4)).unsqueeze(2)  # a cell's point is its top left corner

    def scores(self, logits: Tensor) -> Tensor:
        # The geometric mean of the two, by logarithms, because a root's gradient is unbounded at zero.
        return torch.exp(-0.5 * (F.softplus(-logits[..., :1]) + F.softplus(-logits[..., 1:])))

    def prediction_layers(
        self, classes: Sequence[Hashable], slots: Sequence[Hashable], points: Sequence[Hashable]
    ) -> dict[nn.Module, list[Hashable]]:
        return {self.head.classes: [*classes]}

    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        return [parameter for layer in self._original for parameter in layer.parameters(recurse=False)]

    def freeze(self) -> None:
        """As TOOD does: ImageNet's batch statistics, stem and first stage are fixed. New layers always learn."""
        resnet = self.backbone.model
        early = {*resnet.conv1.modules(), resnet.bn1, *resnet.layer1.modules()}
        for layer in self._original:
            layer.training = False
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad_(layer not in early)


RECIPES = {
    "default": Recipe(learning_rate=0.0002, start="imagenet"),
    "paper": Recipe(
        learning_rate=0.01,
        start="imagenet",
        batch_size=16,
        optimizer="sgd",
        weight_decay=0.0001,
        backbone_lr_scale=1,
        max_gradient_norm=math.inf,
        schedule="drops",
        warmup_steps=500,
        ema="none",
        augmentation=Augmentation(
            scales=(0.75, 1.25), mosaic=0, hue_and_saturation=0, glare=0, blur=0, gaussian_noise=0, impulse_noise=0
        ),
        input_size=1056,  # TOOD shows a 4:3 photo at 1067x800
        steps=5000,
    ),
}

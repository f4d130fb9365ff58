"""YOLOv7-tiny, and YOLOv7-SPSD from "Detection of Critical Parts of River Crab Based on Lightweight YOLOv7-SPSD".

SPSD is YOLOv7-tiny with a Slim-neck, partial convolutions in the backbone, and SimAM. Its blocks are written here
without channel shuffles or splits, which pruning tools trace wrongly. The function is the same up to the order of
the weights. docs/spsd.md lists each departure from the paper.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from crabsight.core.arrays import Array
from crabsight.models.anchors import refitted
from crabsight.models.network import Config, Network, in_float32
from crabsight.models.recipes import Augmentation, Recipe

COCO_ANCHORS = ((10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326))


@dataclass(frozen=True, kw_only=True)
class YoloConfig(Config):
    family = "yolo"
    switches = ("slim_neck", "pconv", "simam")

    strides: tuple[int, ...] = (8, 8, 8, 16, 16, 16, 32, 32, 32)  # one plane for each anchor
    slim_neck: bool = False
    pconv: bool = False
    simam: bool = False
    anchors: tuple[tuple[float, float], ...] = COCO_ANCHORS  # width and height in pixels
    implicit: bool = True  # the heads' learned vectors, until they are folded

    def fitted_to(self, box_sizes: Array) -> Self:
        return replace(self, anchors=refitted(box_sizes, self.anchors))


def conv(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1, *, linear: bool = False
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs, eps=0.001, momentum=0.03),
        nn.Identity() if linear else nn.LeakyReLU(0.1, inplace=True),
    )


class Elan(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        hidden = outputs // 2
        self.a, self.b = conv(inputs, hidden), conv(inputs, hidden)
        self.c, self.d = conv(hidden, hidden, 3), conv(hidden, hidden, 3)
        self.out = conv(4 * hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        b = self.b(x)
        c = self.c(b)
        return self.out(torch.cat([self.d(c), c, b, self.a(x)], 1))


class FeedPartial(nn.Module):
    """A 1x1 convolution and the PConv after it (Chen et al., FasterNet, 2023): a bare 3x3 on a quarter of the width."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.quarter, self.rest = conv(inputs, width // 4), conv(inputs, width - width // 4)
        self.spatial = nn.Conv2d(width // 4, width // 4, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        """The 1x1's output in two pieces, and the PConv's."""
        quarter, rest = self.quarter(x), self.rest(x)
        return [quarter, rest], torch.cat([self.spatial(quarter), rest], 1)


class PartialElan(nn.Module):
    """ELAN-P: each 3x3 of an ELAN becomes a PConv and a 1x1."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        hidden = outputs // 2
        self.a, self.b = conv(inputs, hidden), FeedPartial(inputs, hidden)
        self.c, self.d = FeedPartial(hidden, hidden), conv(hidden, hidden)
        self.out = conv(4 * hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        b, mixed = self.b(x)
        c, mixed = self.c(mixed)
        return self.out(torch.cat([self.d(mixed), *c, *b, self.a(x)], 1))


class SpatialPyramid(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.a, self.b = conv(inputs, outputs), conv(inputs, outputs)
        self.c, self.out = conv(4 * outputs, outputs), conv(2 * outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        pooled = [self.b(x)]
        for _ in range(3):  # 5, 9 and 13 wide
            pooled.insert(0, F.max_pool2d(pooled[0], 5, 1, 2))
        return self.out(torch.cat([self.c(torch.cat(pooled, 1)), self.a(x)], 1))


class GsConv(nn.Module):
    """GSConv (Li et al., Slim-neck, 2022): half the width from a dense convolution, half from a depthwise one on it."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, *, linear: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.dense = conv(inputs, half, kernel, linear=linear)
        self.depthwise = conv(half, half, 5, groups=half, linear=linear)

    def halves(self, x: Tensor) -> tuple[Tensor, Tensor]:
        dense = self.dense(x)
        return dense, self.depthwise(dense)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat(self.halves(x), 1)


class VovGscsp(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        hidden = outputs // 2
        self.a, self.b = conv(inputs, hidden), conv(inputs, hidden)
        self.first, self.second = GsConv(hidden, hidden), GsConv(hidden, hidden, 3, linear=True)
        self.shortcuts = nn.ModuleList(conv(hidden, hidden // 2, linear=True) for _ in range(2))  # one for each half
        self.out = conv(2 * hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        a = self.a(x)
        sums = [half + skip(a) for half, skip in zip(self.second.halves(self.first(a)), self.shortcuts, strict=True)]
        return self.out(torch.cat([self.b(x), *sums], 1))


class SimAm(nn.Module):
    """SimAM (Yang et al., 2021): a pixel is weighted by how far it stands from its channel's mean."""

    def forward(self, x: Tensor) -> Tensor:
        pixels = int(x.shape[2]) * int(x.shape[3])
        deviation = x - x.mean((2, 3), keepdim=True)
        squares = deviation * deviation
        variance = squares.mean((2, 3), keepdim=True) * (pixels / (pixels - 1))
        return x * torch.sigmoid(squares * (0.25 / (variance + 0.0001)) + 0.5)


class Head(nn.Module):
    """Three anchors a cell, each with x, y, width, height, objectness and classes."""

    anchors: Tensor

    def __init__(self, inputs: int, level: int, config: YoloConfig) -> None:
        super().__init__()
        stride, numbers = 8 << level, 5 + config.classes
        self.features = conv(inputs, 2 * inputs, 3)
        self.read = nn.Conv2d(2 * inputs, 3 * numbers, 1)
        with torch.no_grad():
            bias = self.read.get_parameter("bias").view(3, numbers)
            bias[:, 4] += math.log(8 / (640 / stride) ** 2)
            bias[:, 5:] += math.log(0.6 / (config.classes - 0.99))
        self.added = nn.Parameter(0.02 * torch.randn(2 * inputs, 1, 1)) if config.implicit else None
        self.factor = nn.Parameter(1 + 0.02 * torch.randn(3 * numbers, 1, 1)) if config.implicit else None
        anchors = torch.tensor(config.anchors[3 * level : 3 * level + 3]) / stride
        self.register_buffer("anchors", anchors.view(3, 1, 2), persistent=False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.features(x)
        if self.added is None or self.factor is None:
            x = in_float32(self.read, x)
        else:
            x = in_float32(self.read, x + self.added) * self.factor
        x = x.flatten(2).unflatten(1, (3, -1)).transpose(2, 3)  # (batch, anchors, cells, numbers)
        doubled = 2 * x[..., :4].sigmoid()
        centre, half_size = doubled[..., :2] - 1, doubled[..., 2:].square() * (self.anchors / 2)
        return x[..., 4:].flatten(1, 2), torch.cat([centre - half_size, centre + half_size], -1).flatten(1, 2)

    @torch.no_grad()
    def fold(self) -> None:
        if self.added is not None and self.factor is not None:
            self.read.get_parameter("bias").copy_((self.read(self.added) * self.factor).flatten())
            self.read.weight.mul_(self.factor[..., None])
            self.added = self.factor = None


class Yolo(Network):
    config: YoloConfig

    def __init__(self, config: YoloConfig) -> None:
        super().__init__(config, (0.0, 0.0, 0.0), (1.0, 1.0, 1.0))
        stage = PartialElan if config.pconv else Elan
        narrow, fuse = (GsConv, VovGscsp) if config.slim_neck else (conv, Elan)
        self.stem = nn.Sequential(conv(3, 32, 3, 2), conv(32, 64, 3, 2), stage(64, 64))
        self.stages = nn.ModuleList(nn.Sequential(nn.MaxPool2d(2), stage(width, 2 * width)) for width in (64, 128, 256))
        self.pyramid = SpatialPyramid(512, 256)
        self.attend = SimAm() if config.simam else nn.Identity()
        # Top-down from stride 32 to 8, then bottom-up again. The numbers are the strides that they produce.
        self.from_32, self.beside_16, self.down_16 = narrow(256, 128), narrow(256, 128), fuse(256, 128)
        self.from_16, self.beside_8, self.out_8 = narrow(128, 64), narrow(128, 64), fuse(128, 64)
        self.to_16, self.out_16 = conv(64, 128, 3, 2), fuse(256, 128)
        self.to_32, self.out_32 = conv(128, 256, 3, 2), fuse(512, 256)
        self._heads = [Head(64 << level, level, config) for level in range(3)]
        self.heads = nn.ModuleList(self._heads)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's first logit is its objectness."""

        def joined(first: Tensor, second: Tensor) -> Tensor:
            return self.attend(torch.cat([first, second], 1))

        c8 = self.stages[0](self.stem(self.normalised(images)))
        c16 = self.stages[1](c8)
        p32 = self.attend(self.pyramid(self.stages[2](c16)))
        p16 = self.down_16(joined(self.beside_16(c16), F.interpolate(self.from_32(p32), scale_factor=2.0)))
        n8 = self.out_8(joined(self.beside_8(c8), F.interpolate(self.from_16(p16), scale_factor=2.0)))
        n16 = self.out_16(joined(self.to_16(n8), p16))
        n32 = self.out_32(joined(self.to_32(n16), p32))
        logits, boxes = zip(*(head(x) for head, x in zip(self.heads, (n8, n16, n32), strict=True)), strict=True)
        return torch.cat(logits, 1), F.pad(torch.cat(boxes, 1), (0, 4)).unsqueeze(2)  # it predicts no points

    def scores(self, logits: Tensor) -> Tensor:
        objectness = logits[..., :1].sigmoid()
        return objectness if self.config.classes == 1 else objectness * logits[..., 1:].sigmoid()

    def prediction_layers(
        self, classes: Sequence[Hashable], slots: Sequence[Hashable], points: Sequence[Hashable]
    ) -> dict[nn.Module, list[Hashable]]:
        return {head.read: [*product(range(3), ["x", "y", "w", "h", "object", *classes])] for head in self._heads}

    def fold(self) -> None:
        for head in self._heads:
            head.fold()
        self.config = replace(self.config, implicit=False)


RECIPES = {
    "default": Recipe(learning_rate=0.003, start="scratch"),
    "muon": Recipe(learning_rate=0.003, start="scratch", optimizer="muon"),
    "paper": Recipe(
        learning_rate=0.01,
        start="scratch",
        batch_size=16,
        batches_a_step=4,
        optimizer="nesterov",
        momentum=0.937,
        weight_decay=0.0005,
        max_gradient_norm=math.inf,
        schedule="cosine",
        warmup_steps=250,
        yolo_warmup=True,
        ema="yolo",
        augmentation=Augmentation(
            scales=(0.5, 1.5),
            mosaic=1,
            mosaic_until=1,
            nine_views=0.2,
            mix_up=0.05,
            paste_in=0.05,
            hue_and_saturation=1,
            lighting=1,
            glare=0,
            blur=0,
            impulse_noise=0.12,
        ),
        input_size=640,
        views_a_photo=300 * 4,  # 300 epochs over four versions of each photo
    ),
}

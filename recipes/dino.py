"""Frozen DINOv2-small as an INT8 graph, and the two heads that `general` puts on it."""

import tempfile
from pathlib import Path

import onnx
import timm
import torch
from onnxruntime import quantization
from torch import Tensor, nn
from torch.nn import functional as F

from crabsight.exporting.onnx_graph import trace
from crabsight.models.blocks import Level, conv_norm, read_levels, separable
from crabsight.models.network import Config, Network
from crabsight.runtime.backends import INPUT_NAME, OUTPUT_NAMES

DINO = "vit_small_patch14_dinov2.lvd142m"
PATCH, STRIDES, WIDTH = 14, (7, 14), 384
BLOCKS = (6, 9, 12)  # whose outputs are the features
FEATURES = len(BLOCKS) * WIDTH
SUMMARY = 3 * FEATURES


class _Backbone(nn.Module):
    """Pixels to (batch, rows, columns, FEATURES), and a summary: the class token, and two means of patches."""

    def __init__(self) -> None:
        super().__init__()
        self.vit = timm.create_model(DINO, pretrained=True)
        self.mean, self.deviation = (255 * torch.tensor(self.vit.pretrained_cfg[key]) for key in ("mean", "std"))
        self.class_token = (self.vit.cls_token + self.vit.pos_embed[:, :1]).detach()
        self.positions = (
            self.vit.pos_embed[:, 1:]
            .detach()
            .unflatten(1, self.vit.patch_embed.grid_size)
            .permute(0, 3, 1, 2)
            .contiguous()
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        patches = self.vit.patch_embed.proj(((image.float() - self.mean) / self.deviation).permute(0, 3, 1, 2))
        rows, columns = patches.shape[2:]
        patches = patches + F.interpolate(self.positions, (rows, columns), mode="bilinear")
        tokens, kept = torch.cat([self.class_token, patches.flatten(2).transpose(1, 2)], dim=1), []
        for depth, block in enumerate(self.vit.blocks, 1):
            tokens = block(tokens)
            if depth in BLOCKS:
                kept.append(F.layer_norm(tokens, (WIDTH,)))
        tokens = torch.cat(kept, dim=2)
        features = tokens[:, 1:].reshape(1, rows, columns, FEATURES)
        return features, torch.cat([tokens[:, 0], features[:, 2:-2, 2:-2].mean((1, 2)), features.mean((1, 2))], dim=1)


class ProposalHead(Network):
    """Where bodies are. Small ones are read at half a patch."""

    def __init__(self, width: int = 96) -> None:
        super().__init__(Config(strides=STRIDES), (0, 0, 0), (1, 1, 1))
        self.reduce = nn.Sequential(nn.BatchNorm2d(FEATURES), nn.Dropout2d(0.15), conv_norm(FEATURES, width))
        self.near, self.far = (
            separable(width, width),
            nn.Sequential(separable(width, width, 7), separable(width, width, 7)),
        )
        fine = nn.Sequential(conv_norm(width, 2 * width), nn.PixelShuffle(2), separable(width // 2, width // 2, 3))
        self._levels = [Level(fine, width // 2), Level(separable(width, width), width)]
        self.levels = nn.ModuleList(self._levels)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        features = self.reduce(features.permute(0, 3, 1, 2))
        features = features + self.near(features)
        features = features + self.far(features)
        return read_levels(self._levels, [level.tower(features) for level in self._levels])


def verification_head(classes: int) -> nn.Module:
    """From a crop's summary to the logits of each class of body, and of no crab at all."""
    return nn.Sequential(
        nn.BatchNorm1d(SUMMARY),
        nn.Dropout(0.4),
        nn.Linear(SUMMARY, 96),
        nn.GELU(),
        nn.Dropout(0.2),
        nn.Linear(96, classes + 1),
    )


class _Heads(nn.Module):
    def __init__(self, proposals: ProposalHead, verification: nn.Module) -> None:
        super().__init__()
        self.proposals, self.verification = proposals, verification

    def forward(self, features: Tensor, summary: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, offsets = self.proposals(features)
        return logits.sigmoid(), offsets, self.verification(summary).softmax(dim=1)[:, :-1]


def backbone_graph() -> onnx.ModelProto:
    """Dynamic INT8, because a transformer's activations have outliers that fixed ranges would clip."""
    free = {name: {1: f"{name}_rows", 2: f"{name}_columns"} for name in (INPUT_NAME, "features")}
    graph = trace(
        _Backbone(), torch.zeros(1, 112, 140, 3, dtype=torch.uint8), [INPUT_NAME], ["features", "summary"], free
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantization.quantize_dynamic(
            graph, path, ["MatMul"], per_channel=True, reduce_range=True, extra_options={"MatMulConstBOnly": True}
        )
        return onnx.load(path)


def with_heads(backbone: onnx.ModelProto, proposals: ProposalHead, verification: nn.Module) -> onnx.ModelProto:
    inputs, outputs = ["features", "summary"], [*OUTPUT_NAMES, "verification"]
    free = {"features": {1: "rows", 2: "columns"}, **{name: {1: "cells"} for name in OUTPUT_NAMES}}
    heads = trace(
        _Heads(proposals, verification),
        (torch.zeros(1, 8, 10, FEATURES), torch.zeros(1, SUMMARY)),
        inputs,
        outputs,
        free,
    )
    heads = onnx.compose.add_prefix(heads, "heads/", rename_outputs=False)
    heads.ir_version = backbone.ir_version
    return onnx.compose.merge_models(backbone, heads, [(name, f"heads/{name}") for name in inputs])

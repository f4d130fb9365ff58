"""Frozen DINOv2-small as an INT8 graph, and the head that `general` puts on it."""

import tempfile
from pathlib import Path

import onnx
import timm
import torch
from onnxruntime import quantization
from torch import Tensor, nn
from torch.nn import functional as F

from crabsight.exporting.onnx_graph import Predicting, trace
from crabsight.models.blocks import Level, conv_norm, read_levels, separable
from crabsight.models.network import Config, Network
from crabsight.runtime.backends import INPUT_NAME, OUTPUT_NAMES

DINO = "vit_small_patch14_dinov2.lvd142m"
PATCH, STRIDES, WIDTH = 14, (7, 14), 384
BLOCKS = (6, 9, 12)  # whose outputs are the features
FEATURES = len(BLOCKS) * WIDTH
FEATURES_NAME = "features"


class _Backbone(nn.Module):
    """Pixels to (batch, rows, columns, FEATURES)."""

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

    def forward(self, image: Tensor) -> Tensor:
        patches = self.vit.patch_embed.proj(((image.float() - self.mean) / self.deviation).permute(0, 3, 1, 2))
        rows, columns = patches.shape[2:]
        patches = patches + F.interpolate(self.positions, (rows, columns), mode="bilinear")
        tokens, kept = torch.cat([self.class_token, patches.flatten(2).transpose(1, 2)], dim=1), []
        for depth, block in enumerate(self.vit.blocks, 1):
            tokens = block(tokens)
            if depth in BLOCKS:
                kept.append(F.layer_norm(tokens, (WIDTH,)))
        return torch.cat(kept, dim=2)[:, 1:].reshape(1, rows, columns, FEATURES)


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


def backbone_graph() -> onnx.ModelProto:
    """Dynamic INT8, because a transformer's activations have outliers that fixed ranges would clip."""
    free = {name: {1: f"{name}_rows", 2: f"{name}_columns"} for name in (INPUT_NAME, FEATURES_NAME)}
    graph = trace(_Backbone(), torch.zeros(1, 112, 140, 3, dtype=torch.uint8), [INPUT_NAME], [FEATURES_NAME], free)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantization.quantize_dynamic(
            graph, path, ["MatMul"], per_channel=True, reduce_range=True, extra_options={"MatMulConstBOnly": True}
        )
        return onnx.load(path)


def with_head(backbone: onnx.ModelProto, head: ProposalHead) -> onnx.ModelProto:
    """The features stay an output, for teaching."""
    free = {FEATURES_NAME: {1: "rows", 2: "columns"}, **{name: {1: "cells"} for name in OUTPUT_NAMES}}
    graph = trace(Predicting(head), torch.zeros(1, 8, 10, FEATURES), [FEATURES_NAME], OUTPUT_NAMES, free)
    graph = onnx.compose.add_prefix(graph, "heads/", rename_outputs=False)
    graph.ir_version = backbone.ir_version
    merged = onnx.compose.merge_models(backbone, graph, [(FEATURES_NAME, f"heads/{FEATURES_NAME}")])
    merged.graph.output.append(backbone.graph.output[0])
    return merged

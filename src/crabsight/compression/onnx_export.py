"""A network as a float32 ONNX graph."""

import io
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from crabsight.core.files import write_file
from crabsight.runtime.backends import INPUT_NAME, OUTPUT_NAMES
from crabsight.runtime.model_info import METADATA_KEY, ModelInfo
from crabsight.training.weights import Model


class _WithScores(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        logits, offsets = self.network(image)
        return logits.sigmoid(), offsets


def to_onnx(model: Model) -> onnx.ModelProto:
    """Height and width stay free, so that one graph takes every photo's shape and the close-ups."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            _WithScores(model.network).cpu().eval(),
            (torch.zeros(1, 96, 128, 3, dtype=torch.uint8),),
            buffer,  # type: ignore[arg-type]
            input_names=[INPUT_NAME],
            output_names=list(OUTPUT_NAMES),
            dynamic_axes={INPUT_NAME: {1: "height", 2: "width"}, **{name: {1: "cells"} for name in OUTPUT_NAMES}},
            opset_version=17,
            dynamo=False,  # tracing takes under a second, and torch.export about ten
        )
    return onnx.load_from_string(buffer.getvalue())


def write_model(graph: onnx.ModelProto, info: ModelInfo, path: Path) -> None:
    onnx.helper.set_model_props(graph, {METADATA_KEY: info.to_json()})
    write_file(path, graph.SerializeToString())

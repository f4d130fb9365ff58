"""A network as a float32 ONNX graph."""

import copy
import io
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from crabsight.core.files import write_file
from crabsight.models.network import Network
from crabsight.runs.weights import Model
from crabsight.runtime.backends import INPUT_NAME, OUTPUT_NAMES
from crabsight.runtime.model_info import METADATA_KEY, ModelInfo


class _WithScores(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        logits, offsets = self.network(image)
        return self.network.scores(logits), offsets


def to_onnx(model: Model) -> onnx.ModelProto:
    """Unless the input is square, height and width stay free, for every shape of photo and for the close-ups."""
    buffer, preprocess = io.BytesIO(), model.info.preprocess
    (network := copy.deepcopy(model.network).cpu()).fold()
    free = {INPUT_NAME: {1: "height", 2: "width"}, **{name: {1: "cells"} for name in OUTPUT_NAMES}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", "Constant folding")  # of padding; the runtimes fold it instead
        warnings.filterwarnings(
            "ignore", "Converting a tensor|torch.tensor results|Using len"
        )  # a square network's sizes are fixed
        torch.onnx.export(
            _WithScores(network).eval(),
            (torch.zeros(1, preprocess.input_size, preprocess.input_size, 3, dtype=torch.uint8),),
            buffer,  # type: ignore[arg-type]
            input_names=[INPUT_NAME],
            output_names=list(OUTPUT_NAMES),
            dynamic_axes=None if preprocess.square else free,
            opset_version=17,
            dynamo=False,  # tracing takes under a second, and torch.export about ten
        )
    return onnx.load_from_string(buffer.getvalue())


def write_model(graph: onnx.ModelProto, info: ModelInfo, path: Path) -> None:
    onnx.helper.set_model_props(graph, {METADATA_KEY: info.to_json()})
    write_file(path, graph.SerializeToString())

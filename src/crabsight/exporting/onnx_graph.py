"""A network as a float32 ONNX graph."""

import base64
import copy
import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from crabsight.core.files import write_file
from crabsight.models.network import Network
from crabsight.runs.weights import Model
from crabsight.runtime.backends import INPUT_NAME, OUTPUT_NAMES
from crabsight.runtime.model_info import METADATA_KEY, ModelInfo, RoiRefinement


class Predicting(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return self.network.predictions(image)


def to_onnx(model: Model) -> list[onnx.ModelProto]:
    """A graph for each stage. Height and width stay free, for every shape of photo, unless the input is square."""
    preprocess = model.info.preprocess
    (network := copy.deepcopy(model.network).cpu()).fold()
    free_size = {INPUT_NAME: {1: "height", 2: "width"}, **{name: {1: "cells"} for name in OUTPUT_NAMES}}
    first, *others = network.cascade_stages
    return [
        _trace_network(first, preprocess.input_size, {} if preprocess.square else free_size),
        *map(crop_graph, others, preprocess.crop_networks.values(), strict=True),
    ]


def crop_graph(network: Network, roi: RoiRefinement) -> onnx.ModelProto:
    return _trace_network(network, roi.size, {name: {0: "batch"} for name in (INPUT_NAME, *network.output_names)})


def _trace_network(network: Network, side: int, free_axes: dict[str, dict[int, str]]) -> onnx.ModelProto:
    return trace(
        Predicting(network),
        torch.zeros(1, side, side, 3, dtype=torch.uint8),
        [INPUT_NAME],
        network.output_names,
        free_axes,
    )


def trace(
    module: nn.Module,
    example: Tensor | tuple[Tensor, ...],
    inputs: Sequence[str],
    outputs: Sequence[str],
    free_axes: dict[str, dict[int, str]],
) -> onnx.ModelProto:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", "Constant folding")  # of padding; the runtimes fold it instead
        warnings.filterwarnings(
            "ignore", "Converting a tensor|torch.tensor results"
        )  # a square network's sizes are fixed
        torch.onnx.export(
            module.eval(),
            example if isinstance(example, tuple) else (example,),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=free_axes,
            opset_version=17,
            dynamo=False,  # tracing takes under a second, and torch.export about ten
        )
    return onnx.load_from_string(buffer.getvalue())


def write_model(graphs: Sequence[onnx.ModelProto], info: ModelInfo, path: Path) -> None:
    """The first graph is the file's own. A cascade's others go into its metadata."""
    first, *others = graphs
    embedded = {
        key: base64.b64encode(graph.SerializeToString()).decode()
        for key, graph in zip(info.preprocess.crop_networks, others, strict=True)
    }
    onnx.helper.set_model_props(first, {METADATA_KEY: info.to_json(), **embedded})
    write_file(path, first.SerializeToString())

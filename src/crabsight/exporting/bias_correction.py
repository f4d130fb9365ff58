"""Bias correction (Nagel et al., 2019). Rounded weights shift each channel's mean, which moves every box and point."""

import copy

import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array

from crabsight.core.arrays import Array, Pixels
from crabsight.runtime.backends import INPUT_NAME, OnnxRuntime


class InputMeans:
    """The mean of each channel that each convolution of a float graph reads, over the views that it is shown."""

    def __init__(self, graph: onnx.ModelProto) -> None:
        probe = copy.deepcopy(graph)
        self._names = [node.name for node in probe.graph.node if node.op_type == "Conv"]
        for node in [node for node in probe.graph.node if node.op_type == "Conv"]:
            probe.graph.node.append(onnx.helper.make_node("GlobalAveragePool", node.input[:1], [node.name + "/mean"]))
            probe.graph.output.add(name=node.name + "/mean")
        self._session = OnnxRuntime(probe.SerializeToString(), 0, cuda=False).session
        self._seen: list[list[Array]] = []

    def show(self, view: Pixels) -> None:
        self._seen.append(self._session.run([name + "/mean" for name in self._names], {INPUT_NAME: view[None]}))

    def by_node(self) -> dict[str, Array]:
        columns = zip(*self._seen, strict=True)
        return {name: np.mean(column, axis=(0, 1)).ravel() for name, column in zip(self._names, columns, strict=True)}


def correct_biases(rounded: onnx.ModelProto, exact: onnx.ModelProto, means: dict[str, Array]) -> None:
    """Move the biases of the INT8 graph `rounded`, so that its convolutions give the same means as those of `exact`."""
    stored = {tensor.name: tensor for graph in (exact, rounded) for tensor in graph.graph.initializer}
    kernels = {node.name: node.input[1] for node in exact.graph.node if node.op_type == "Conv"}
    # The levels and the scale behind each quantised constant.
    constants = {
        node.output[0]: [stored[name] for name in node.input[:2]]
        for node in rounded.graph.node
        if node.op_type == "DequantizeLinear" and node.input[0] in stored
    }
    for node in rounded.graph.node:
        if kernels.get(node.name) not in stored or len(constants.keys() & node.input[1:]) != 2:
            continue
        (levels, scale), (bias, bias_scale) = (constants[name] for name in node.input[1:])
        error = to_array(stored[kernels[node.name]]) - to_array(levels) * to_array(scale).reshape(-1, 1, 1, 1)
        by_group = means[node.name].reshape(-1, error.shape[1])
        shift = (error.sum(axis=(2, 3)) * by_group.repeat(len(error) // len(by_group), axis=0)).sum(axis=1)
        moved = (to_array(bias) + shift / to_array(bias_scale)).round().clip(-(2**31), 2**31 - 1)
        bias.CopyFrom(from_array(moved.astype(np.int32), bias.name))

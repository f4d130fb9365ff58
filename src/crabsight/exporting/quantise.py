"""INT8 quantisation of an exported network."""

import copy
import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array, to_array
from onnxruntime import quantization

from crabsight.core.arrays import Array, Pixels
from crabsight.exporting.bias_correction import InputMeans, correct_biases
from crabsight.runtime.backends import INPUT_NAME


class _Views(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, views: Iterable[Pixels], means: InputMeans) -> None:
        self._views, self._means = enumerate(views), means

    def get_next(self) -> dict[str, Pixels] | None:
        for index, view in self._views:
            if index % 3 == 0:  # means settle sooner than ranges
                self._means.show(view)
            return {INPUT_NAME: view[None]}
        return None


def _infer_shapes(source: str, target: str) -> None:
    """For the quantiser. On Windows, ONNX's own cannot write to a temporary folder whose name is not ASCII."""
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(source)), target)


def quantise(graph: onnx.ModelProto, views: Iterable[Pixels], *, exact_outputs: bool = True) -> onnx.ModelProto:
    """An INT8 copy of `graph`, with activation ranges from `views`. `exact_outputs` keeps its last layers float."""
    graph, exact = _reading_bytes(graph)
    means = InputMeans(graph)
    kinds = {node.op_type for node in graph.graph.node}
    # The quantiser advises on the root logger, and would install a handler there if it found none.
    logging.root.addHandler(silence := logging.NullHandler())
    try:
        with tempfile.TemporaryDirectory() as folder, patch("onnx.shape_inference.infer_shapes_path", _infer_shapes):
            source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            onnx.save(graph, source)
            quantization.quantize_static(
                source,
                target,
                _Views(views, means),
                op_types_to_quantize=["Conv", "Add", "Relu", "Resize", "MaxPool"],
                nodes_to_exclude=[
                    *(_prediction_nodes(graph.graph) if exact_outputs else ()),
                    *_arithmetic(graph.graph),
                ],
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # 7-bit weights: with 8, sums overflow on CPUs without VNNI
                extra_options={
                    "CalibMovingAverage": True,  # the mean of each view's range, so that no outlier sets it
                    "TensorQuantOverrides": exact,
                    # Rounding between a convolution and its leaky ReLU would lose precision and keep them from fusing.
                    "OpTypesToExcludeOutputQuantization": ["Conv"] if "LeakyRelu" in kinds else [],
                },
            )
            rounded = onnx.load(target)
    finally:
        logging.root.removeHandler(silence)
    correct_biases(rounded, graph, means.by_node())
    return rounded


def _reading_bytes(graph: onnx.ModelProto) -> tuple[onnx.ModelProto, dict[str, list[dict[str, Array]]]]:
    """A copy whose first convolution takes a photo's bytes as they are, and the quantisation that keeps them so.

    Normalising goes into that convolution's weights, which saves three passes over the pixels. Its padding changes
    from the mean colour to the nearest grey.
    """
    graph = copy.deepcopy(graph)
    nodes, stored = graph.graph.node, {initializer.name: initializer for initializer in graph.graph.initializer}
    chain: list[onnx.NodeProto] = []
    tensor = INPUT_NAME
    for kind in ("Transpose", "Cast", "Sub", "Mul", "Conv"):
        readers = [node for node in nodes if tensor in node.input]
        if [node.op_type for node in readers] != [kind]:  # some backbones pad or split first
            return graph, {}
        chain, tensor = [*chain, *readers], readers[0].output[0]
    *normalising, convolution = chain
    mean, gain = (to_array(stored[node.input[1]]) for node in normalising[2:])
    kernel, grey = to_array(stored[convolution.input[1]]) * gain, np.array(mean.mean().round(), np.uint8)
    bias = to_array(stored[convolution.input[2]]) if convolution.input[2:] else 0
    arrays = {"kernel": kernel, "bias": bias + (kernel * (grey - mean)).sum((1, 2, 3))}
    exact: dict[str, Array] = {"scale": np.array(1, np.float32), "zero_point": grey}
    graph.graph.initializer.extend(from_array(array, f"bytes/{name}") for name, array in (arrays | exact).items())
    for node in normalising:
        nodes.remove(node)
    nodes.insert(0, make_node("DequantizeLinear", [INPUT_NAME, "bytes/scale", "bytes/zero_point"], ["bytes/levels"]))
    nodes.insert(1, make_node("Transpose", ["bytes/levels"], ["bytes/planes"], perm=[0, 3, 1, 2]))
    convolution.input[:] = ["bytes/planes", "bytes/kernel", "bytes/bias"]
    for name in stored.keys() - {name for node in nodes for name in node.input}:
        graph.graph.initializer.remove(stored[name])
    return graph, {"bytes/planes": [exact]}


def _prediction_nodes(graph: onnx.GraphProto) -> list[str]:
    """The last convolutions and all after them. They stay float, so that no score or coordinate is rounded.

    So does the one before, if it is a cheap 1x1: in INT8 it gives points a bias of half a pixel.
    """
    makers = {output: node for node in graph.node for output in node.output}
    names, pending = set(), [(output.name, 0) for output in graph.output]  # with the convolutions passed on the way
    while pending:
        tensor, passed = pending.pop()
        if passed == 2 or (node := makers.get(tensor)) is None or node.name in names or node.op_type == "Shape":
            continue
        if node.op_type != "Conv" or not passed or onnx.helper.get_node_attr_value(node, "kernel_shape") == [1, 1]:
            names.add(node.name)
            pending += [(name, passed + (node.op_type == "Conv")) for name in node.input]
    return sorted(names)


def _arithmetic(graph: onnx.GraphProto) -> list[str]:
    """Sums that do not join two feature maps, such as those of attention and of sampling positions."""
    features = {node.output[0] for node in graph.node if node.op_type in {"Conv", "Relu", "Resize"}}
    others = []
    for node in graph.node:
        if node.op_type == "Add":
            if features.issuperset(node.input):
                features.add(node.output[0])
            else:
                others.append(node.name)
    return others

"""INT8 quantisation of an exported network."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnxruntime import quantization

from crabsight.core.arrays import Pixels
from crabsight.runtime.backends import INPUT_NAME

_FLOAT_CONVOLUTIONS = 2  # counted back from each output; with one, points gain a bias of half a pixel


class _Views(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, views: Iterable[Pixels]) -> None:
        self._feeds = ({INPUT_NAME: view[None]} for view in views)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._feeds, None)


def quantise(graph: onnx.ModelProto, views: Iterable[Pixels]) -> onnx.ModelProto:
    """An INT8 copy of `graph`, with activation ranges measured on `views`."""
    # The quantiser advises on the root logger, and would install a handler there if it found none.
    logging.root.addHandler(silence := logging.NullHandler())
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            onnx.save(graph, source)
            quantization.quantize_static(
                source,
                target,
                _Views(views),
                op_types_to_quantize=["Conv", "Add", "Relu", "Clip", "Resize", "MaxPool"],
                nodes_to_exclude=_read_out(graph.graph),
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # 7-bit weights: with 8, sums overflow on CPUs without VNNI
                extra_options={"CalibMovingAverage": True},  # the mean of each view's range, so no outlier sets it
            )
            return onnx.load(target)
    finally:
        logging.root.removeHandler(silence)


def _read_out(graph: onnx.GraphProto) -> list[str]:
    """The last convolutions and all after them. They stay float, so that no score or coordinate is rounded."""
    makers = {output: node for node in graph.node for output in node.output}
    names, pending = set(), [(output.name, _FLOAT_CONVOLUTIONS) for output in graph.output]
    while pending:
        tensor, depth = pending.pop()
        node = makers.get(tensor)
        if depth and node is not None and node.name not in names and node.op_type != "Shape":
            names.add(node.name)
            pending += [(name, depth - (node.op_type == "Conv")) for name in node.input]
    return sorted(names)

"""The CPU FPS column: the network alone, in float32 on ONNX Runtime, which also opens every outside model."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from crabsight.data.labels import LabelledPhoto
from crabsight.exporting.export import views_of
from crabsight.exporting.latency import for_each, median_milliseconds
from crabsight.exporting.onnx_graph import to_onnx
from crabsight.models.families import build_described
from crabsight.runs.weights import Model
from crabsight.runtime.backends import OnnxRuntime
from crabsight.runtime.model_info import ModelInfo


def frames_a_second(calls: Sequence[Callable[[], object]]) -> float:
    """For the calls that one photo takes."""
    return 1000 / median_milliseconds([partial(for_each, operator.call, calls)])[0]


def own_frames_a_second(layers: dict[str, Any], info: str, photo: LabelledPhoto) -> float:
    """On all that the network must see of one photo. It needs no weights, which do not change the time."""
    model = Model(build_described(layers), ModelInfo.from_json(info, Path("result.json")))
    networks = [OnnxRuntime(graph.SerializeToString(), 0, cuda=False) for graph in to_onnx(model)]
    views = [views_of([photo], model.info, stage) for stage in range(len(networks))]
    return frames_a_second(
        [partial(network, view[None]) for network, own in zip(networks, views, strict=True) for view in own]
    )

"""The CPU FPS column: the network alone, in float32 on ONNX Runtime, which also opens every outside model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime

from crabsight.core.arrays import Array
from crabsight.data.labels import LabelledPhoto
from crabsight.exporting.export import views_of
from crabsight.exporting.latency import for_each, median_milliseconds
from crabsight.exporting.onnx_graph import to_onnx
from crabsight.models.families import build_described
from crabsight.runs.weights import Model
from crabsight.runtime.backends import INPUT_NAME
from crabsight.runtime.model_info import ModelInfo


def cpu_session(graph: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors arrive as exceptions
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def frames_a_second(session: Any, feeds: Sequence[dict[str, Array]]) -> float:
    return 1000 / median_milliseconds([partial(for_each, partial(session.run, None), feeds)])[0]


def own_frames_a_second(layers: dict[str, Any], info: str, photo: LabelledPhoto) -> float:
    """On all that the network must see of one photo. It needs no weights, which do not change the time."""
    model = Model(build_described(layers), ModelInfo.from_json(info, Path("result.json")))
    feeds = [{INPUT_NAME: view[None]} for view in views_of([photo], model.info)]
    return frames_a_second(cpu_session(to_onnx(model).SerializeToString()), feeds)

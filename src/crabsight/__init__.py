"""Machine vision for mitten crab farms and processing plants."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# These libraries report usage to their makers unless told otherwise before they are imported.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

if TYPE_CHECKING:
    from crabsight.core.detections import Detections
    from crabsight.core.errors import CrabsightError
    from crabsight.data.convert import convert_data
    from crabsight.data.reader import Reading
    from crabsight.evaluation.evaluate import evaluate
    from crabsight.labelling.extend import extend_labels
    from crabsight.labelling.propose import label
    from crabsight.runtime.detect import detect
    from crabsight.runtime.detector import Detector
    from crabsight.workflows.bench import bench
    from crabsight.workflows.check import check_data
    from crabsight.workflows.demo import demo
    from crabsight.workflows.split import split_data
    from crabsight.workflows.train import export, train

__all__ = [
    "CrabsightError",
    "Detections",
    "Detector",
    "Reading",
    "bench",
    "check_data",
    "convert_data",
    "demo",
    "detect",
    "evaluate",
    "export",
    "extend_labels",
    "label",
    "split_data",
    "train",
]

# Each name loads on first use, so that detecting never waits for matplotlib or torch.
_HOMES = {
    "CrabsightError": "core.errors",
    "Detections": "core.detections",
    "Detector": "runtime.detector",
    "Reading": "data.reader",
    "bench": "workflows.bench",
    "check_data": "workflows.check",
    "convert_data": "data.convert",
    "demo": "workflows.demo",
    "detect": "runtime.detect",
    "evaluate": "evaluation.evaluate",
    "export": "workflows.train",
    "extend_labels": "labelling.extend",
    "label": "labelling.propose",
    "split_data": "workflows.split",
    "train": "workflows.train",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'crabsight' has no attribute {name!r}")
    return getattr(import_module(f"crabsight.{_HOMES[name]}"), name)

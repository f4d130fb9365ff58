"""Machine vision for mitten crab farms and processing plants."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# These libraries report usage to their makers unless told otherwise before they are imported.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

if TYPE_CHECKING:
    from crabsight.calibration.calibrate import calibrate
    from crabsight.conveyor.line import line
    from crabsight.conveyor.plc import simulate_plc
    from crabsight.core.detections import Detections
    from crabsight.core.errors import CrabsightError
    from crabsight.data.convert import convert_data
    from crabsight.data.reader import Reading
    from crabsight.evaluation.evaluate import evaluate
    from crabsight.labelling.extend import extend_labels
    from crabsight.labelling.propose import label
    from crabsight.models.families import list_models
    from crabsight.runtime.detect import detect
    from crabsight.runtime.detector import Detector
    from crabsight.studies.study import study
    from crabsight.surveys.survey import survey
    from crabsight.web.serve import serve
    from crabsight.workflows.bench import bench
    from crabsight.workflows.check import check_data
    from crabsight.workflows.demo import demo
    from crabsight.workflows.prune import prune
    from crabsight.workflows.split import split_data
    from crabsight.workflows.train import export, train

__all__ = [
    "CrabsightError",
    "Detections",
    "Detector",
    "Reading",
    "bench",
    "calibrate",
    "check_data",
    "convert_data",
    "demo",
    "detect",
    "evaluate",
    "export",
    "extend_labels",
    "label",
    "line",
    "list_models",
    "prune",
    "serve",
    "simulate_plc",
    "split_data",
    "study",
    "survey",
    "train",
]

# Each name loads on first use, so that detecting never waits for matplotlib or torch.
_HOMES = {
    "CrabsightError": "core.errors",
    "Detections": "core.detections",
    "Detector": "runtime.detector",
    "Reading": "data.reader",
    "bench": "workflows.bench",
    "calibrate": "calibration.calibrate",
    "check_data": "workflows.check",
    "convert_data": "data.convert",
    "demo": "workflows.demo",
    "detect": "runtime.detect",
    "evaluate": "evaluation.evaluate",
    "export": "workflows.train",
    "extend_labels": "labelling.extend",
    "label": "labelling.propose",
    "line": "conveyor.line",
    "list_models": "models.families",
    "prune": "workflows.prune",
    "serve": "web.serve",
    "simulate_plc": "conveyor.plc",
    "split_data": "workflows.split",
    "study": "studies.study",
    "survey": "surveys.survey",
    "train": "workflows.train",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'crabsight' has no attribute {name!r}")
    return getattr(import_module(f"crabsight.{_HOMES[name]}"), name)

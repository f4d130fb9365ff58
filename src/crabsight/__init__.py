"""Machine vision for mitten crab farms and processing plants."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# These libraries report usage to their makers unless told otherwise before they are imported.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

if TYPE_CHECKING:
    from crabsight.calibration.calibrate import calibrate
    from crabsight.conveyor.line import line
    from crabsight.conveyor.protocols.plc import simulate_plc
    from crabsight.core.detections import Detections
    from crabsight.core.errors import CrabsightError
    from crabsight.data.convert import convert_data
    from crabsight.data.reader import Reading
    from crabsight.data.split import split_data
    from crabsight.evaluation.bench import bench
    from crabsight.evaluation.evaluate import evaluate
    from crabsight.exporting.export import export
    from crabsight.labelling.check import check_data
    from crabsight.labelling.extend import extend_labels
    from crabsight.labelling.propose import label
    from crabsight.models.families import list_models
    from crabsight.pruning.prune import prune
    from crabsight.runtime.detect import detect
    from crabsight.runtime.detector import Detector
    from crabsight.simulation.demo import demo
    from crabsight.studies.study import study
    from crabsight.surveys.survey import survey
    from crabsight.training.train import train
    from crabsight.web.serve import serve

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
    "bench": "evaluation.bench",
    "calibrate": "calibration.calibrate",
    "check_data": "labelling.check",
    "convert_data": "data.convert",
    "demo": "simulation.demo",
    "detect": "runtime.detect",
    "evaluate": "evaluation.evaluate",
    "export": "exporting.export",
    "extend_labels": "labelling.extend",
    "label": "labelling.propose",
    "line": "conveyor.line",
    "list_models": "models.families",
    "prune": "pruning.prune",
    "serve": "web.serve",
    "simulate_plc": "conveyor.protocols.plc",
    "split_data": "data.split",
    "study": "studies.study",
    "survey": "surveys.survey",
    "train": "training.train",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'crabsight' has no attribute {name!r}")
    return getattr(import_module(f"crabsight.{_HOMES[name]}"), name)

"""Machine vision for mitten crab farms and processing plants."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# These libraries report usage to their makers unless told otherwise before they are imported.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
if "HF_ENDPOINT" in os.environ:  # Xet would fetch from Hugging Face's own hosts, past the mirror
    os.environ.setdefault("HF_HUB_DISABLE_XET", "1")

if TYPE_CHECKING:
    from crabsight.calibration.calibrate import calibrate
    from crabsight.calibration.mapping import Calibration
    from crabsight.conveyor.acceptance.accept import accept
    from crabsight.conveyor.protocols.plc import simulate_plc
    from crabsight.conveyor.replay import replay
    from crabsight.conveyor.run import line
    from crabsight.core.detections import Detection, Detections
    from crabsight.core.drawing import annotate
    from crabsight.core.errors import CrabsightError
    from crabsight.data.convert import convert_data
    from crabsight.data.reader import Reading, read_dataset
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
    from crabsight.runtime.tracking import Tracker
    from crabsight.simulation.demo import demo
    from crabsight.studies.study import study
    from crabsight.surveys.review import review
    from crabsight.surveys.survey import survey
    from crabsight.teaching.teach import teach
    from crabsight.training.train import train
    from crabsight.web.serve import serve

__all__ = [
    "Calibration",
    "CrabsightError",
    "Detection",
    "Detections",
    "Detector",
    "Reading",
    "Tracker",
    "accept",
    "annotate",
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
    "read_dataset",
    "replay",
    "review",
    "serve",
    "simulate_plc",
    "split_data",
    "study",
    "survey",
    "teach",
    "train",
]

_TRAINING_EXTRA = {"torch", "torchvision", "torch_pruning", "timm", "onnx", "safetensors", "huggingface_hub"}
# Each name loads on first use, so that detecting never waits for matplotlib or torch.
_HOMES = {
    "Calibration": "calibration.mapping",
    "CrabsightError": "core.errors",
    "Detection": "core.detections",
    "Detections": "core.detections",
    "Detector": "runtime.detector",
    "Reading": "data.reader",
    "Tracker": "runtime.tracking",
    "accept": "conveyor.acceptance.accept",
    "annotate": "core.drawing",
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
    "line": "conveyor.run",
    "list_models": "models.families",
    "prune": "pruning.prune",
    "read_dataset": "data.reader",
    "replay": "conveyor.replay",
    "review": "surveys.review",
    "serve": "web.serve",
    "simulate_plc": "conveyor.protocols.plc",
    "split_data": "data.split",
    "study": "studies.study",
    "survey": "surveys.survey",
    "teach": "teaching.teach",
    "train": "training.train",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'crabsight' has no attribute {name!r}")
    try:
        found = getattr(import_module(f"crabsight.{_HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        if error.name not in _TRAINING_EXTRA:
            raise
        return _needs_training_extra
    globals()[name] = found if isinstance(found, type) else import_module("crabsight.core.arguments").checked(found)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _needs_training_extra(*_arguments: object, **_keywords: object) -> None:
    raise import_module("crabsight.core.errors").CrabsightError(
        'This needs the training extra. In the crabsight folder, run: pip install ".[train]"'
    )

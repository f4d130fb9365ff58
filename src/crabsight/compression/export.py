"""Export a trained network at the fastest precision that keeps its accuracy."""

import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from crabsight.compression.onnx_export import to_onnx, write_model
from crabsight.compression.quantise import quantise
from crabsight.core.arrays import Pixels
from crabsight.core.errors import CrabsightError
from crabsight.core.photos import Photo, read_photo
from crabsight.data.labels import LabelledPhoto
from crabsight.evaluation.average_precision import best_threshold
from crabsight.evaluation.metrics import Evaluation, interval
from crabsight.runtime.backends import DEFAULT_BACKEND, OpenVino
from crabsight.runtime.detector import Detector
from crabsight.runtime.model_info import ModelInfo, Precision
from crabsight.runtime.preprocess import close_view, whole_view
from crabsight.training.weights import Model

ALLOWED_LOSS = 1.0  # AP
CALIBRATION_PHOTOS = 64


@dataclass(frozen=True)
class Candidate:
    precision: Precision
    milliseconds: float
    evaluation: Evaluation
    change: float  # of mean AP, from the trained network's
    change_interval: tuple[float, float]
    sound: bool  # neither the mean nor any class loses more than is allowed, beyond noise


@dataclass(frozen=True)
class Export:
    info: ModelInfo
    kept: Candidate
    candidates: list[Candidate]

    @property
    def table(self) -> list[list[str]]:
        rows = [["Precision", "ms a photo", "AP", "Change (95 % interval)", "Verdict"]]
        for one in self.candidates:
            verdict = "kept" if one is self.kept else "slower" if one.sound else "loses accuracy"
            change = "{:+.1f} ({:+.1f} to {:+.1f})".format(one.change, *one.change_interval)
            rows.append(
                [
                    one.precision,
                    f"{one.milliseconds:.1f}",
                    f"{one.evaluation.precisions[0].mean():.1f}",
                    change,
                    verdict,
                ]
            )
        return rows


def export_checked(
    model: Model,
    training: Sequence[LabelledPhoto],
    validation: Sequence[LabelledPhoto],
    path: Path,
    only: Precision | None = None,
) -> Export:
    """Calibrate on `training`; check each precision against the network, and set the threshold, on `validation`."""
    reference = Evaluation.run(model.pipeline().find, model.info, validation)
    graph = to_onnx(model)
    has_bfloat16 = DEFAULT_BACKEND == "openvino" and OpenVino.has_bfloat16()
    precisions: list[Precision] = ["float32", "bfloat16", "int8"] if has_bfloat16 else ["float32", "int8"]
    if only:
        if only not in precisions:
            raise CrabsightError(f"This computer cannot check {only}. Choose from: {', '.join(precisions)}.")
        precisions = [only]
    graphs = {
        name: quantise(graph, _calibration_views(training, model.info)) if name == "int8" else graph
        for name in precisions
    }
    with tempfile.TemporaryDirectory() as folder:
        detectors = []
        for name in precisions:
            write_model(graphs[name], replace(model.info, precision=name), Path(folder, "trial.onnx"))
            detectors.append(Detector(Path(folder, "trial.onnx")))
    times = _median_milliseconds(detectors, [detectors[0].read(photo.path) for photo in validation[:8]])
    candidates = [_judged(detector, ms, reference) for detector, ms in zip(detectors, times, strict=True)]
    if not any(one.sound for one in candidates):
        changes = ", ".join(f"{one.precision} {one.change:+.1f}" for one in candidates)
        raise CrabsightError(f"{path}: not written, because export changes AP ({changes}). Try --precision float32.")

    kept = min((one for one in candidates if one.sound), key=lambda one: one.milliseconds)
    threshold = best_threshold(list(kept.evaluation.rankings.values()))
    info = replace(model.info, precision=kept.precision, threshold=threshold)
    write_model(graphs[kept.precision], info, path)
    return Export(info, kept, candidates)


def _calibration_views(photos: Sequence[LabelledPhoto], info: ModelInfo) -> Iterator[Pixels]:
    framing = info.framing
    for index in np.unique(np.linspace(0, len(photos) - 1, CALIBRATION_PHOTOS).round().astype(int)):
        photo, truth = read_photo(photos[index].path, framing.decode_size), photos[index].truth
        yield whole_view(photo.pixels, framing.input_size)[0]
        if framing.close_up:
            for box in truth.boxes[np.isin(truth.labels, info.part_names)][:2]:
                yield close_view(photo.pixels, box * np.tile(photo.reduction, 2), framing.close_up)[0]


def _median_milliseconds(detectors: Sequence[Detector], photos: Sequence[Photo]) -> list[float]:
    """In turns, so that a busy moment slows them all alike."""
    rounds: list[list[float]] = []
    for _ in range(5):
        rounds.append([])
        for detector in detectors:
            start = time.perf_counter()
            for photo in photos:
                detector(photo)
            rounds[-1].append(1000 * (time.perf_counter() - start) / len(photos))
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def _judged(detector: Detector, milliseconds: float, reference: Evaluation) -> Candidate:
    evaluation = Evaluation.run(detector, detector.info, reference.photos)
    change = (evaluation.precisions - reference.precisions)[0].mean()
    low, high = interval((evaluation.resampled_precisions - reference.resampled_precisions).mean(axis=2))
    sound = bool((high >= -ALLOWED_LOSS).all())
    return Candidate(detector.info.precision, milliseconds, evaluation, change, (low[0], high[0]), sound)

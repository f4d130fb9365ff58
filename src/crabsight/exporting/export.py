"""The `export` command: write a trained network at the fastest precision that keeps its accuracy."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from crabsight.core.arrays import Pixels
from crabsight.core.errors import CrabsightError
from crabsight.core.files import PathLike
from crabsight.core.i18n import tr
from crabsight.core.keypoints import TAIL_POINTS
from crabsight.core.locks import locked_file
from crabsight.core.naming import naming_record
from crabsight.core.photos import read_photo
from crabsight.core.scope import hold, job_scope
from crabsight.data.labels import LabelledPhoto, spread
from crabsight.evaluation.average_precision import best_threshold
from crabsight.evaluation.metrics import Evaluation, interval
from crabsight.exporting.latency import milliseconds_a_photo
from crabsight.exporting.onnx_graph import to_onnx, write_model
from crabsight.exporting.quantise import quantise
from crabsight.runs.folder import RunFolder
from crabsight.runs.photos import RunPhotos
from crabsight.runs.weights import Model
from crabsight.runtime.backends import IS_X86, OpenVino
from crabsight.runtime.detector import Detector
from crabsight.runtime.model_info import ModelInfo, Precision
from crabsight.runtime.preprocess import roi_crop, upright_crop, whole_views

CALIBRATION_PHOTOS = 64
ALLOWED_LOSS, POSSIBLE_LOSS = 1.0, 3.0  # AP: of the mean as measured; and of its interval's end, or of any class
FEWEST_OBJECTS = 20  # in the validation photos, for their figures to be evidence
_MOST_CALIBRATION_VIEWS = 4  # of one photo


@dataclass(frozen=True, eq=False)
class ExportCandidate:
    info: ModelInfo
    milliseconds: float
    evaluation: Evaluation
    change: float  # of mean AP, from the trained network's
    change_interval: tuple[float, float]
    sound: bool  # neither the mean nor any class loses more than is allowed, beyond noise
    proven: bool  # and the photos are enough to show it


@dataclass(frozen=True)
class Export:
    info: ModelInfo
    kept: ExportCandidate
    candidates: list[ExportCandidate]

    @property
    def table(self) -> list[list[str]]:
        rows = [[tr("Number format"), tr("ms a photo"), "AP", tr("Change (95 % interval)"), tr("Verdict")]]
        for candidate in self.candidates:
            verdict = (
                tr("kept")
                if candidate is self.kept
                else tr("slower")
                if candidate.proven
                else tr("too little evidence")
                if candidate.sound
                else tr("loses accuracy")
            )
            low, high = candidate.change_interval
            change = tr("{change:+.1f} ({low:+.1f} to {high:+.1f})", change=candidate.change, low=low, high=high)
            rows.append(
                [
                    candidate.info.precision,
                    f"{candidate.milliseconds:.1f}",
                    f"{candidate.evaluation.ap[0].mean():.1f}",
                    change,
                    verdict,
                ]
            )
        return rows


def export_checked(
    model: Model,
    calibration: Sequence[LabelledPhoto],
    validation: Sequence[LabelledPhoto],
    path: Path,
    only: Precision | None = None,
    least_ap: float = 0,
) -> Export:
    """Check each precision against the network, and set the threshold, on `validation`.

    `calibration` are training photos, for INT8's ranges. A precision whose AP is under `least_ap` is not kept.
    """
    reference = Evaluation.run(model.predict, model.info, validation)
    exact = to_onnx(model)
    has_bfloat16 = IS_X86 and OpenVino.has_bfloat16()
    precisions: list[Precision] = ["float32", "bfloat16", "int8"] if has_bfloat16 else ["float32", "int8"]
    if only:
        if only not in precisions:
            raise CrabsightError(
                tr("This computer cannot check {only}. Choose from: {names}.", only=only, names=", ".join(precisions))
            )
        precisions = [only]
    graphs = {name: quantised(exact, calibration, model.info) if name == "int8" else exact for name in precisions}
    detectors = [_detector(graphs[name], replace(model.info, precision=name)) for name in precisions]
    times = milliseconds_a_photo(detectors, validation)
    candidates = [_judged(detector, ms, reference, least_ap) for detector, ms in zip(detectors, times, strict=True)]
    if not any(candidate.sound for candidate in candidates):
        changes = ", ".join(f"{candidate.info.precision} {candidate.change:+.1f}" for candidate in candidates)
        raise CrabsightError(
            tr(
                "{path}: not written, because export changes AP ({changes}). Try --precision float32.",
                path=path,
                changes=changes,
            )
        )

    sound = [candidate for candidate in candidates if candidate.sound]
    kept = min(sound, key=lambda candidate: (not candidate.proven, candidate.milliseconds))
    info = replace(kept.info, threshold=best_threshold(list(kept.evaluation.rankings.values())))
    naming = naming_record(replace(kept.evaluation, threshold=info.threshold).named_bodies)
    write_model(graphs[info.precision], info := replace(info, trained_on=info.trained_on | naming), path)
    return Export(info, kept, candidates)


def trial_detector(
    model: Model, precision: Precision, calibration: Sequence[LabelledPhoto] = (), backend: str | None = None
) -> Detector:
    """An unchecked export, for timing."""
    graphs = quantised(to_onnx(model), calibration, model.info) if precision == "int8" else to_onnx(model)
    return _detector(graphs, replace(model.info, precision=precision), backend)


def quantised(
    graphs: Sequence[onnx.ModelProto], photos: Sequence[LabelledPhoto], info: ModelInfo
) -> list[onnx.ModelProto]:
    return [
        quantise(graph, views_of(photos, info, stage, _MOST_CALIBRATION_VIEWS)) for stage, graph in enumerate(graphs)
    ]


def views_of(
    photos: Sequence[LabelledPhoto], info: ModelInfo, stage: int = 0, most: int | None = None
) -> Iterator[Pixels]:
    """What the network of `stage` sees if all that is labelled is found: at most `most` of each kind a photo."""
    preprocess, role = info.preprocess, "body" if info.preprocess.is_cascade else "part"
    cropped = [object_class.name for object_class in info.classes if object_class.role == role]
    for labelled in photos:
        photo, truth = read_photo(labelled.path, preprocess.decode_size), labelled.truth
        if stage == 0:
            tiles = whole_views(photo.pixels, preprocess)[0]
            yield from (tiles[index] for index in np.random.default_rng(len(truth)).permutation(len(tiles))[:most])
        if preprocess.roi and stage == preprocess.is_cascade:
            for box in truth.boxes[np.isin(truth.labels, cropped)][:most]:
                yield roi_crop(photo.pixels, box * np.tile(photo.reduction, 2), preprocess.roi)[0]
        if preprocess.alignment and stage == 2:
            axes = truth.points_named(TAIL_POINTS)
            for row in np.flatnonzero(np.isfinite(axes).all(axis=(1, 2)))[:most]:
                shape = np.vstack([truth.boxes[row].reshape(2, 2), axes[row]]) * photo.reduction
                yield upright_crop(photo.pixels, shape.ravel().tolist(), preprocess.alignment)[0]


def _detector(graphs: Sequence[onnx.ModelProto], info: ModelInfo, backend: str | None = None) -> Detector:
    with tempfile.TemporaryDirectory() as folder:
        write_model(graphs, info, Path(folder, "trial.onnx"))
        return Detector(Path(folder, "trial.onnx"), backend=backend)


def _judged(detector: Detector, milliseconds: float, reference: Evaluation, least_ap: float) -> ExportCandidate:
    evaluation = Evaluation.run(detector, detector.info, reference.photos)
    changes = (evaluation.ap - reference.ap).mean(axis=1)
    low, high = interval((evaluation.resampled_ap - reference.resampled_ap).mean(axis=2))
    sound = bool((high >= -ALLOWED_LOSS).all() and evaluation.ap[0].mean() >= least_ap)
    has_evidence = (
        changes[0] >= -ALLOWED_LOSS
        and min(low[0], np.nanmin(changes)) >= -POSSIBLE_LOSS
        and sum(len(photo.objects) for photo in reference.photos) >= FEWEST_OBJECTS
    )
    proven = sound and (detector.info.precision == "float32" or bool(has_evidence))
    return ExportCandidate(detector.info, milliseconds, evaluation, changes[0], (low[0], high[0]), sound, proven)


@job_scope()
def export(
    run: PathLike,
    out: PathLike,
    *,
    precision: Precision | None = None,
    data: PathLike | Sequence[PathLike] | None = None,
    images: PathLike | None = None,
) -> Export:
    """Export a run again, say on the computer that will use it. `data` and `images` find photos that have moved."""
    if Path(out).suffix.lower() != ".onnx":
        raise CrabsightError(tr("{out}: the model's name must end in .onnx.", out=out))
    hold(locked_file(Path(out)))
    folder = RunFolder(Path(run))
    model = Model.load(folder.weights)
    photos = RunPhotos.of_run(folder, model.info, data, images)
    return export_checked(model, spread(photos.training, CALIBRATION_PHOTOS), photos.validation, Path(out), precision)

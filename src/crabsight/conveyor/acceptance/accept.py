"""From labelled photos, a labelled video or a photo of the board, to the figures of an acceptance test."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from crabsight.calibration.board import Board
from crabsight.calibration.mapping import Calibration
from crabsight.calibration.recheck import board_errors, point_errors
from crabsight.conveyor.acceptance.figures import AcceptanceSummary, Tolerance, judge
from crabsight.conveyor.acceptance.report import write_acceptance
from crabsight.conveyor.acceptance.trial import Trial
from crabsight.conveyor.settings import load_settings
from crabsight.conveyor.sources.interface import Frame
from crabsight.conveyor.sources.video import played
from crabsight.conveyor.trace_file import short_hash
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike
from crabsight.core.photos import read_photo
from crabsight.core.report import require_report_name
from crabsight.core.video import VIDEO_SUFFIXES, Video, frames_folder
from crabsight.data.audit import load_checked
from crabsight.data.labels import LabelledPhoto
from crabsight.runtime.detector import Detector


def accept(
    source: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    settings: PathLike | None = None,
    model: PathLike | None = None,
    calibration: PathLike | None = None,
    target: str | None = None,
    tolerance_mm: float = 5,
    tolerance_deg: float = 15,
    board_photo: PathLike | None = None,
    board: Board | None = None,
    points: PathLike | None = None,
    out: PathLike | None = "crabsight-acceptance.html",
    language: str = "en",
) -> AcceptanceSummary:
    """`source` is labelled photos, or a video whose frames are labelled in `labels`. docs/commissioning.md has more."""
    require_report_name(out)
    if not (source or board_photo or points):
        raise CrabsightError(
            "Give labelled photos or a video, or recheck the calibration with --board-photo or --points."
        )
    if language not in {"en", "zh"} or not (tolerance_mm > 0 and tolerance_deg > 0):
        raise CrabsightError("Give tolerances above 0, and en or zh as the language.")
    line = load_settings(Path(settings) if settings else None, model=model, calibration=calibration, target=target)
    # A recording has no PLC, so neither triggers nor counts.
    line = line.model_copy(update={"triggered": False, "encoder": None})
    if not line.calibration:
        raise CrabsightError("Name the line's --calibration, or its --settings.")
    mapping, detector, tolerance = (
        Calibration.load(line.calibration),
        Detector(line.model),
        Tolerance(tolerance_mm, tolerance_deg),
    )
    rechecks = {
        "board_error_mm": board_errors(mapping, Path(board_photo), board or Board()) if board_photo else None,
        "points_error_mm": point_errors(mapping, Path(points)) if points else None,
    }
    trial = Trial(detector, line, mapping)
    if source:
        detector(np.zeros((*mapping.size[::-1], 3), np.uint8))
        detector.warmup()
        _run(trial, Path(source), Path(labels) if labels else None, mapping, detector)
    summary, cases = judge(trial, mapping, tolerance, rechecks)
    if out:
        about = {
            "source": source or board_photo or points,
            "model": f"{line.model or 'bundled'} ({short_hash(detector.path.read_bytes())})",
            "calibration": f"{line.calibration} ({short_hash(mapping.to_json().encode())})",
        }
        write_acceptance(Path(out), summary, cases, about, tolerance, language)
    return summary


def _run(trial: Trial, source: Path, labels: Path | None, calibration: Calibration, detector: Detector) -> None:
    is_video = source.suffix.lower() in VIDEO_SUFFIXES
    folder = labels or (frames_folder(source) if is_video else source)
    if is_video and not folder.exists():
        raise CrabsightError(
            f"{source}: has no labels. Run `crabsight label` on it, check them, and name them with --labels."
        )
    photos = _checked_photos(folder, calibration)
    if is_video:
        numbered = {_frame_number(photo, source): photo for photo in photos}
        trial.run_video(_frames(source, calibration, max(numbered)), numbered)
    else:
        for photo in photos:
            trial.run_photo(photo, read_photo(photo.path).pixels)
    if not any(crab.is_due for crab in trial.crabs):
        names = ", ".join(detector.info.class_names)
        raise CrabsightError(
            f"{folder}: no crab is labelled whole within the calibrated area. The model knows: {names}."
        )
    if unaimed := [crab for crab in trial.crabs if crab.is_due and np.isnan(crab.point).any()]:
        log.warning(f"{len(unaimed)} undersides have no labelled hinge, as in {unaimed[0].seen.source}, so no error.")


def _checked_photos(folder: Path, calibration: Calibration) -> Sequence[LabelledPhoto]:
    photos = load_checked(folder).photos
    for photo in photos:
        if photo.unchecked:
            raise CrabsightError(f"{photo.path}: its labels are a model's own. Check them, and untick `unchecked`.")
        if (photo.width, photo.height) != calibration.size:
            size = "{}x{}".format(*calibration.size)
            raise CrabsightError(f"{photo.path}: not {size}, as the calibration is. Use the line's own camera.")
    return photos


def _frame_number(photo: LabelledPhoto, video: Path) -> int:
    if not (match := re.fullmatch(rf"(?:{re.escape(video.stem)}_)?(?:frame_?)?(\d{{1,9}})", photo.path.stem)):
        raise CrabsightError(f"{photo.path}: not a frame of {video.name}. Name it as {video.stem}_frame_000123.jpg.")
    return int(match[1])


def _frames(video: Path, calibration: Calibration, last_labelled: int) -> Iterator[Frame]:
    index = -1
    for index, frame in enumerate(
        frame for frame in played(Video(video).timed(), paced=False) if isinstance(frame, Frame)
    ):
        if frame.pixels.shape[1::-1] != calibration.size:
            raise CrabsightError(f"{video}: frame {index} is not of the calibration's size. Use the line's own camera.")
        yield frame
    if index < last_labelled:
        raise CrabsightError(
            f"{video}: ends before the labelled frame {last_labelled}. Give the video that was labelled."
        )

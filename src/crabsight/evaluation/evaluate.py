"""Score a model file on labelled photos."""

from collections.abc import Sequence
from pathlib import Path

from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike
from crabsight.core.photos import photo_hash
from crabsight.core.report import require_report_name, write_report
from crabsight.core.scope import job_scope
from crabsight.data.audit import load_checked
from crabsight.data.labels import LabelledPhoto, class_names, keep_classes
from crabsight.data.reader import Reading
from crabsight.evaluation.metrics import Evaluation, EvaluationSummary
from crabsight.evaluation.report import model_sections, result_sections
from crabsight.runtime.detector import Detector


@job_scope()
def evaluate(
    model: Detector | PathLike | None,
    data: PathLike | Sequence[PathLike],
    *,
    split: str | None = None,
    report: PathLike | None = None,
    reading: Reading | None = None,
) -> EvaluationSummary:
    """The figures that docs/evaluating.md describes, and an HTML report if `report` names a file.

    `split` is train, valid, test or all. By default it is the data's test split, or else its validation split,
    or else all of it.
    """
    require_report_name(report)
    detector = Detector.of(model)
    photos = load_checked(data, reading).photos
    present = {photo.split for photo in photos}
    split = split or next((name for name in ("test", "valid") if name in present), "all")
    if split != "all":
        photos = [photo for photo in photos if photo.split == split]
    if not photos:
        raise CrabsightError(f"The data has no {split!r} split. Choose train, valid, test or all.")
    photos = _fair(photos, detector, is_training_split=split == "train")

    known, labelled = set(detector.info.class_names), set(class_names(photos))
    if not known & labelled:
        raise CrabsightError(f"The labels have none of the model's classes ({', '.join(sorted(known))}). Rename them.")
    for left_out, reason in ((labelled - known, "the model lacks"), (known - labelled, "the labels lack")):
        if left_out:
            log.warning(f"Not scored, because {reason} them: {', '.join(sorted(left_out))}.")

    evaluation = Evaluation.run(detector, detector.info, keep_classes(photos, known))
    summary: EvaluationSummary = {"split": split, **evaluation.summary()}
    if report is not None:
        about = f"On {len(photos)} photos" + ("." if split == "all" else f" of the {split} split.")
        sections = [*result_sections(evaluation, summary, about), *model_sections(detector.info)]
        write_report(Path(report), f"Evaluation of {detector.path.name}", sections)
    return summary


def _fair(photos: list[LabelledPhoto], detector: Detector, *, is_training_split: bool) -> list[LabelledPhoto]:
    """Without those that would flatter the model. Whoever asks for the training split gets it."""
    seen = set() if is_training_split else {*detector.info.trained_on.get("photo_hashes", "").split()}
    checked = [photo for photo in photos if not photo.unchecked]
    fresh = [photo for photo in checked if not (seen and photo_hash(photo.path) in seen)]
    for count, reason in (
        (len(photos) - len(checked), "their labels are proposals that are still flagged `unchecked`"),
        (len(checked) - len(fresh), "the model trained on them"),
    ):
        if count:
            log.warning(f"{count} of {len(photos)} photos are not scored, because {reason}.")
    if not fresh:
        raise CrabsightError("No photo is left to score. Give checked labels of animals that the model has not seen.")
    return fresh

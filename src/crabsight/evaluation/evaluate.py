"""Score a model file on labelled photos."""

from collections.abc import Sequence
from pathlib import Path

from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike
from crabsight.core.report import write_report
from crabsight.data.audit import load_checked
from crabsight.data.labels import keep_classes
from crabsight.data.reader import Reading
from crabsight.evaluation.metrics import Evaluation, EvaluationSummary
from crabsight.evaluation.report import model_sections, result_sections
from crabsight.runtime.detector import Detector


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
    detector = Detector.of(model)
    photos = load_checked(data, reading).photos
    present = {photo.split for photo in photos}
    split = split or next((name for name in ("test", "valid") if name in present), "all")
    if split != "all":
        photos = [photo for photo in photos if photo.split == split]
    if not photos:
        raise CrabsightError(f"The data has no {split!r} split. Choose train, valid, test or all.")

    known = {object_class.name for object_class in detector.info.classes}
    labelled = {shape.label for photo in photos for shape in photo.objects}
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

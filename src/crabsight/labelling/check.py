"""Check a dataset, and show what is in it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from crabsight.core.classes import class_title
from crabsight.core.drawing import annotate, side_by_side
from crabsight.core.files import PathLike
from crabsight.core.fonts import drawable
from crabsight.core.geometry import areas
from crabsight.core.i18n import at_place, tr
from crabsight.core.photos import Photo, read_photo
from crabsight.core.plots import picture_of, plotting
from crabsight.core.report import Picture, Section, require_report_name, write_report
from crabsight.core.scope import job_scope
from crabsight.data.audit import Audit, audit
from crabsight.data.labels import LabelledPhoto
from crabsight.data.reader import Reading
from crabsight.data.roles import infer_classes
from crabsight.labelling.suspects import Suspect, rank_suspects
from crabsight.runtime.detector import Detector

_SEVERITIES = {"error": tr("error"), "warning": tr("warning")}
_SHEET_PHOTOS, _SHEET_SIDE = 48, 320
_LISTED_PROBLEMS, _SHOWN_SUSPECTS = 500, 16


class SuspectRecord(TypedDict):
    photo: str
    doubt: float
    reason: str


class CheckResult(TypedDict):
    images: int
    objects: dict[str, int]  # by class
    formats: list[str]
    splits: dict[str, int]
    groups: int
    identity_unknown: int
    problems: list[dict[str, Any]]  # the fields of `Problem`
    suspects: NotRequired[list[SuspectRecord]]


@job_scope()
def check_data(
    data: PathLike | Sequence[PathLike],
    *,
    model: Detector | PathLike | None = None,
    report: PathLike | None = None,
    reading: Reading | None = None,
) -> CheckResult:
    """Counts of what is usable, and every problem by file. With `model`, also the labels most likely to be wrong."""
    require_report_name(report)
    detector = None if model is None else Detector.of(model)
    checked = audit(data, reading)
    objects = Counter(sorted(shape.label for photo in checked.photos for shape in photo.objects))
    problems = sorted(checked.problems, key=lambda problem: (problem.severity, problem.file))
    result: CheckResult = {
        "images": len(checked.photos),
        "objects": dict(objects),
        "formats": sorted(checked.formats),
        "splits": dict(Counter(photo.split for photo in checked.photos if photo.split)),
        "groups": len(set(checked.groups.names)),
        "identity_unknown": checked.groups.identified.count(False),
        "problems": [asdict(problem) for problem in problems],
    }
    suspects = rank_suspects(checked.photos, detector) if detector else []
    if detector:
        result["suspects"] = [
            {"photo": suspect.photo.name, "doubt": suspect.doubt, "reason": suspect.reason} for suspect in suspects
        ]
    if report is not None and objects:
        sections = [_contents(checked, result), _problems(result["problems"]), _contact_sheet(checked, list(objects))]
        if detector:
            sections.insert(2, _suspects(suspects, list(objects)))
        write_report(Path(report), tr("Data check"), sections)
    return result


def _contents(checked: Audit, result: CheckResult) -> Section:
    unknown = result["identity_unknown"]
    facts: dict[str, object] = {
        tr("Photos"): tr(
            "{count}, of which {empty} show nothing",
            count=result["images"],
            empty=sum(not photo.objects for photo in checked.photos),
        ),
        tr("Format"): ", ".join(result["formats"]),
        tr("Splits"): ", ".join(f"{split} {count}" for split, count in result["splits"].items()) or tr("none yet"),
        tr("Groups"): tr("{groups} animals, clips or single photos", groups=result["groups"])
        + (tr("; animal identity is unknown for {unknown} photos", unknown=unknown) if unknown else ""),
    }
    classes = infer_classes(checked.photos)
    table: list[Sequence[object]] = [
        [tr("Class"), tr("Objects"), tr("Role")],
        *(
            [class_title(object_class.name), result["objects"][object_class.name], object_class.describe()]
            for object_class in classes
        ),
    ]
    labels = np.concatenate([photo.truth.labels for photo in checked.photos])
    sizes = np.concatenate(
        [100 * areas(photo.truth.boxes) ** 0.5 / max(photo.width, photo.height) for photo in checked.photos]
    )
    with plotting(2, (10, 3.4)) as (figure, (left, right)):
        common = Counter(result["objects"]).most_common(20)
        names = [drawable(class_title(name)) for name, _ in common]
        left.barh(range(len(common)), [count for _, count in common], color=[f"C{row}" for row in range(len(common))])
        left.set_yticks(range(len(common)), names)
        left.set(xlabel=drawable(tr("Objects")))
        left.invert_yaxis()
        for name, _ in common:
            right.hist(sizes[labels == name], np.linspace(0, sizes.max(), 30), histtype="step", linewidth=1.6)
        right.set(xlabel=drawable(tr("Size, in percent of the photo's long side")), ylabel=drawable(tr("Objects")))
        plot = picture_of(figure, tr("How many objects each class has, and how large they are"))
    return Section(tr("Contents"), table=table, facts=facts, pictures=[plot], picture_width=900)


def _problems(problems: Sequence[dict[str, str]]) -> Section:
    if not problems:
        return Section(tr("Problems"), tr("None found."))
    text = tr("An error costs a whole photo or label file. A warning costs at most a shape, or needs your eye.")
    if len(problems) > _LISTED_PROBLEMS:
        text += tr(
            " These are the first {shown} of {count}. --json has them all.",
            shown=_LISTED_PROBLEMS,
            count=len(problems),
        )
    rows = [
        [_SEVERITIES[problem["severity"]], problem["file"], problem["message"]]
        for problem in problems[:_LISTED_PROBLEMS]
    ]
    return Section(tr("Problems"), text, [[tr("Severity"), tr("File"), tr("Problem")], *rows])


def _contact_sheet(checked: Audit, names: Sequence[str]) -> Section:
    rotated = [photo for photo in checked.photos if photo.orientation != 1][: _SHEET_PHOTOS // 2]
    spread = checked.photos[:: -(-len(checked.photos) // _SHEET_PHOTOS)]
    shown = list(dict.fromkeys([*rotated, *spread]))[:_SHEET_PHOTOS]
    text = tr("{count} of {total} photos", count=len(shown), total=len(checked.photos)) + (
        tr(", those with an EXIF rotation first.") if rotated else "."
    )
    pictures = [Picture.of(annotate(_small(photo), photo.truth, names, scores=False), photo.name) for photo in shown]
    return Section(tr("Labels as they are read"), text, pictures=pictures, picture_width=200)


def _suspects(suspects: Sequence[Suspect], names: Sequence[str]) -> Section:
    text = tr(
        "The model (right) disagrees with the labels (left) of {count} photos, surest first. It errs too.",
        count=len(suspects),
    )
    pictures = []
    for suspect in suspects[:_SHOWN_SUSPECTS]:
        pair = side_by_side(_small(suspect.photo), suspect.photo.truth, suspect.matching.found, names)
        pictures.append(Picture.of(pair, at_place(suspect.photo.name, suspect.reason)))
    return Section(tr("Likely label mistakes"), text, pictures=pictures)


def _small(photo: LabelledPhoto) -> Photo:
    return read_photo(photo.path, _SHEET_SIDE).shrunk(_SHEET_SIDE)

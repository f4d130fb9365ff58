"""Count the crabs in photos and videos."""

import random
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from crabsight.core.classes import ObjectClass
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike, as_paths, write_file
from crabsight.core.i18n import tr
from crabsight.core.locks import locked_folder
from crabsight.core.naming import error_counts, why_no_verdict
from crabsight.core.scope import hold, job_scope
from crabsight.data.roles import with_roles
from crabsight.runtime.detector import Detector
from crabsight.runtime.sources import list_sources
from crabsight.surveys.crabs import CountedCrab, Crops, Scene
from crabsight.surveys.files import CSV_FILE, FORMAT_VERSION, REPORT_FILE, SURVEY_FILE, crop_file, write_survey
from crabsight.surveys.marker import MARKER_MM
from crabsight.surveys.reading import SurveyReader
from crabsight.surveys.summary import Survey, summarised
from crabsight.surveys.views import CrabCounter, View, look_alike
from crabsight.surveys.wording import require_language

MODES = ("samples", "tank", "belt")
_COMPARED = 4  # earlier views that each is compared with


@job_scope()
def survey(
    sources: PathLike | Iterable[PathLike],
    model: Detector | PathLike | None = None,
    *,
    out: PathLike | None = None,
    mode: str | None = None,
    limit: float | None = None,
    batch: str | None = None,
    mm_per_pixel: float | None = None,
    marker_mm: float = MARKER_MM,
    roles: Mapping[str, str] | None = None,
    language: str = "en",
    relative_to: PathLike | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Survey:
    """The survey that docs/surveys.md describes, with its files in the folder `out` if that is given.

    `limit` is the highest precocious share that passes, in percent. Files are named from `relative_to`.
    `on_progress` hears the share that is done, and may raise to stop the survey.
    """
    folder, given = None if out is None else Path(out), as_paths(sources)
    require_language(language)
    check_options(mode, limit, {"--mm-per-pixel": mm_per_pixel, "--marker-mm": marker_mm})
    hold(locked_folder(folder))
    if folder and any((folder / name).exists() for name in (SURVEY_FILE, REPORT_FILE, CSV_FILE)):
        raise CrabsightError(
            tr("{folder}: already holds results, which are never overwritten. Choose another --out.", folder=folder)
        )
    detector = Detector.of(model, "general")
    classes = _counted_classes(detector, roles or {})
    listed, errors = list_sources(given, skip=folder)
    for error in errors:
        log.error(error)
    with tempfile.TemporaryFile() as file:
        crops = Crops(file) if folder else None
        counter = CrabCounter(detector, [known.name for known in classes], crops, mm_per_pixel, marker_mm)
        reader = SurveyReader(counter, listed, mode, folder, Path(relative_to) if relative_to else None, on_progress)
        if not (views := reader.views()):
            raise CrabsightError(tr("No photo or video could be read."))
        crabs = _numbered(views, mode)
        for number, (_, crab) in enumerate(crabs, 1):
            if folder and crops and crab.crop:
                write_file(crop_file(folder, number), crops.read(crab.crop))

    kinds, trained_on = {view.kind for view in views}, detector.info.trained_on
    assumed = "belt" if kinds == {"belt"} else "tank" if kinds == {"tank"} and len(views) == 1 else "samples"
    records = [_record(view, crab) for view, crab in crabs]
    result = summarised(
        {
            "format_version": FORMAT_VERSION,
            "batch": given[0].resolve().stem if batch is None else batch,
            "date": datetime.now().astimezone().isoformat(timespec="minutes"),
            "mode": mode or assumed,
            "complete": not errors and not reader.failures,
            "notes": [
                *reader.failures,
                *_notes(views, mode, reader.copies),
                *[{"kind": "green crabs"}] * detector.is_shipped,
            ],
            "limit_percent": limit,
            "classes": {
                known.name: {"sex": known.sex, "maturity": known.maturity, "side": known.side} for known in classes
            },
            "model_errors": error_counts(
                trained_on.get("confusion", {}), {known.name: known.maturity for known in classes}
            ),
            "no_verdict": why_no_verdict(classes, trained_on),
            "views": [
                {"source": view.source, "kind": view.kind, "frames": view.frames, "mm_per_pixel": view.scale}
                for view in views
            ],
            "crabs": records,
            "other_crabs": [],
            # Seeded by the crabs, so that running it again cannot draw a luckier sample.
            "hand_check": random.Random(str([crab.box for _, crab in crabs])).sample(
                range(1, len(crabs) + 1), len(crabs)
            ),
            "scenes": [*map(_scene_record, dict.fromkeys(crab.scene for _, crab in crabs))],
        }
    )
    if folder:
        write_survey(folder, result, language)
    return result


def check_options(mode: str | None, limit: float | None, lengths: Mapping[str, float | None]) -> None:
    if mode not in {*MODES, None}:
        raise CrabsightError(tr("There is no mode {mode!r}. Choose from: {names}.", mode=mode, names=", ".join(MODES)))
    if limit is not None and not 0 <= limit <= 100:
        raise CrabsightError(tr("--limit is {limit}. Give a percentage from 0 to 100.", limit=limit))
    for option, length in lengths.items():
        if length is not None and not 0 < length < 1000:
            raise CrabsightError(tr("{option} is {length}. Give a number above 0.", option=option, length=length))


def _counted_classes(detector: Detector, roles: Mapping[str, str]) -> list[ObjectClass]:
    """The bodies, or in a model that has none, the classes without a role."""
    classes = with_roles(detector.info.classes, roles)
    counted = [object_class for object_class in classes if object_class.role == "body"] or [
        object_class for object_class in classes if object_class.role is None
    ]
    if not counted:
        raise CrabsightError(
            tr(
                "{path}: finds only parts, not crabs. To count those, add --role {name}=body.",
                path=detector.path,
                name=classes[0].name,
            )
        )
    return counted


def _numbered(views: Sequence[View], mode: str | None) -> list[tuple[int, CountedCrab]]:
    """Each crab with its view's index, in the order of their ids. A tank's fullest view comes first."""
    order = sorted(range(len(views)), key=lambda at: -len(views[at].crabs) * (mode == "tank"))
    crabs = [(at, crab) for at in order for crab in views[at].crabs]
    for number, (_, crab) in enumerate(crabs, 1):
        crab.animal.number = number
    return crabs


def _notes(views: Sequence[View], mode: str | None, copies: Sequence[str]) -> list[dict[str, Any]]:
    notes: list[dict[str, Any]] = [{"kind": "panned", "file": view.source} for view in views if view.panned]
    has_scale = any(view.scale for view in views)
    for kind, files in (
        ("too small", [view.source for view in views if view.too_small]),
        ("copies", copies),
        ("no marker", [view.source for view in views if has_scale and view.crabs and not view.scale]),
        ("belt or pan", [view.source for view in views if view.kind == "belt" and mode is None]),
    ):
        notes += [{"kind": kind, "file": files[0], "count": len(files)}] if files else []
    pairs = ((earlier, view) for at, view in enumerate(views) for earlier in views[max(0, at - _COMPARED) : at])
    if mode is None and (alike := next((pair for pair in pairs if look_alike(*pair)), None)):
        notes.append({"kind": "one tank", "files": ", ".join(view.source for view in alike)})
    return notes


def _record(view: int, crab: CountedCrab) -> dict[str, Any]:
    where = {"view": view, "source": crab.scene.source, "frame": crab.scene.frame, "box": [*crab.box]}
    named = {"id": crab.animal.number, "label": crab.label, "unsure": crab.unsure, "score": crab.score}
    return named | where | {"size_mm": crab.size_mm}


def _scene_record(scene: Scene) -> dict[str, Any]:
    crabs = [{"id": animal.number, "shapes": shapes} for animal, shapes in scene.crabs]
    return {"source": scene.source, "frame": scene.frame, "crabs": crabs}

"""`crabsight teach`: from a few sorted crabs to a model file, and how good it is."""

import base64
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.classes import ObjectClass, class_from_name
from crabsight.core.detections import CLEAR_SHARE
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike, as_paths
from crabsight.core.i18n import at_place, tr
from crabsight.core.locks import locked_file
from crabsight.core.naming import naming_record, why_no_verdict
from crabsight.core.scope import hold, job_scope
from crabsight.data.roles import with_roles
from crabsight.runtime.crab_features import VIEWS
from crabsight.runtime.model_info import ModelInfo, TaughtHead
from crabsight.runtime.taught import taught_names
from crabsight.surveys.wording import require_language
from crabsight.teaching.examples import Example, ExampleReader
from crabsight.teaching.head import HeadFitter
from crabsight.teaching.model_file import BaseModelFile, refuse_to_overwrite
from crabsight.teaching.report import ClassFigures, TeachingSummary, write_teaching_report
from crabsight.teaching.sources import list_example_sources

FEWEST_EXAMPLES, MOST_EXAMPLES, MOST_CLASSES = 4, 300, 12  # the first two for each class
_SUSPECT = 0.8  # another class's share, at which an example looks mislabelled
_TELLING_GROUND = 0.85  # the accuracy from the ground alone, at which that is a warning


@job_scope()
def teach(
    examples: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    roles: Mapping[str, str] | None = None,
    corrections: Mapping[str, str | None] | None = None,
    language: str = "en",
) -> TeachingSummary:
    """Write the model `out` and its report, as docs/teaching.md describes.

    `corrections` give crabs, named as in the report, another class, or with None leave them out.
    """
    require_language(language)
    if (path := Path(out)).suffix.lower() != ".onnx":
        raise CrabsightError(tr("{path}: the model's name must end in .onnx.", path=path))
    hold(locked_file(path))
    refuse_to_overwrite(path)
    base, sources = BaseModelFile(), list_example_sources(as_paths(examples))
    named = {source.label for source in sources if source.label} | {
        label for own in sources for _, _, label in own.boxes
    }
    classes = taught_classes(named, base.info, roles or {})
    names, reader = taught_names(classes), ExampleReader(path.with_name(f".{path.stem}.cache"))
    found = reader.read([source for source in sources if source.label in {*names, None}])
    crabs = chosen_examples(found, corrections or {}, names)
    summary = fit(crabs, classes, base, reader, path)
    write_teaching_report(path.with_suffix(".report.html"), summary, crabs, language)
    return summary


def fit(
    crabs: Sequence[Example], classes: tuple[ObjectClass, ...], base: BaseModelFile, reader: ExampleReader, path: Path
) -> TeachingSummary:
    """Write the model, and return how good it is."""
    names = taught_names(classes)
    labels = np.array([names.index(crab.label) for crab in crabs])
    groups, left_out = _groups(crabs, labels)
    fitter = HeadFitter(
        [np.array([crab.views[at] for crab in crabs], np.float32) for at in range(len(VIEWS))],
        labels,
        groups,
        VIEWS.index("claws"),
    )
    (weights, view_weights), shares = fitter.weights(), fitter.cross_validated()
    given, is_unsure = shares.argmax(axis=1), shares.max(axis=1) < CLEAR_SHARE
    record = naming_record(
        (crab.label, names[at], doubt) for crab, at, doubt in zip(crabs, given, is_unsure, strict=True)
    )
    ground = HeadFitter([np.array([crab.ground for crab in crabs], np.float32)], labels, groups).cross_validated()
    accuracy, with_half = (_balanced_accuracy(own, labels) for own in (shares, fitter.cross_validated(0.5)))
    summary = TeachingSummary(
        classes={name: _figures(labels == at, given == at, is_unsure, crabs) for at, name in enumerate(names)},
        accuracy_percent=accuracy,
        accuracy_with_half_percent=with_half,
        left_out=left_out,
        more_would_help=accuracy < 97 and (accuracy > with_half + 1 or len(crabs) < 20 * len(names)),
        ground_tells=_balanced_accuracy(ground, labels) >= 100 * _TELLING_GROUND,
        no_verdict=why_no_verdict(classes, record),
        looks_at=dict(zip(VIEWS, (100 * view_weights.mean(axis=0)).round().tolist(), strict=True)),
        suspects={
            crab.name: names[at]
            for crab, at, own in zip(crabs, given, shares, strict=True)
            if own[at] >= _SUSPECT and names[at] != crab.label
        },
        without_crabs=reader.without_crabs,
        copies=reader.copies,
    )
    sizes = base.info.trained_on["sizes"]["back"]
    trained_on: dict[str, Any] = {"model": "taught", "started_from": "general", "examples": len(crabs), **record}
    trained_on["sizes"] = {known.name: sizes for known in classes if known.role == "body"}
    head = TaughtHead(base.info.classes, base64.b64encode(weights.tobytes()).decode())
    base.write(replace(base.info, classes=classes, trained_on=trained_on, taught=head), path)
    return summary


def taught_classes(named: set[str], base: ModelInfo, roles: Mapping[str, str]) -> tuple[ObjectClass, ...]:
    """The taught ones with the base's back and tail, in order of name."""
    kept = [known for known in base.classes if known.side != "underside"]
    meant = with_roles([class_from_name(name) for name in sorted(named)], roles)
    taught = [replace(known, role="body", side="underside") for known in meant if known.side != "shell-up"]
    for known in meant:
        if known.side == "shell-up":
            log.info(f"{known.name} is not taught: a crab that lies shell up is always `back`.")
    if clashes := {known.name for known in taught} & {known.name for known in kept}:
        raise CrabsightError(tr("The model keeps the name {name!r} for itself. Rename that class.", name=min(clashes)))
    if not 2 <= len(taught) <= MOST_CLASSES:
        listed = f": {', '.join(known.name for known in taught)}" if 0 < len(taught) < 2 else ""
        raise CrabsightError(
            tr(
                "Teaching takes 2 to {most} classes, and there are {count}{listed}. Give each class a"
                " sub-folder of photos, such as precocious and normal.",
                most=MOST_CLASSES,
                count=len(taught),
                listed=listed,
            )
        )
    return tuple(sorted([*taught, *kept], key=lambda known: known.name))


def chosen_examples(
    found: Sequence[Example], corrections: Mapping[str, str | None], names: Sequence[str]
) -> list[Example]:
    """Corrected, and no more of a class than help."""
    if unknown := corrections.keys() - {crab.name for crab in found} or {*corrections.values()} - {*names, None}:
        raise CrabsightError(
            tr("There is no crab or class {unknown!r}. Name them as the report does.", unknown=unknown.pop())
        )
    crabs = [
        replace(crab, label=label)
        for crab in found
        if (label := corrections.get(crab.name, crab.label)) and label in names
    ]
    counts, kept = Counter(crab.label for crab in crabs), []
    for name in names:
        if counts[name] < FEWEST_EXAMPLES:
            remedy = (
                tr("Add more: ten are usual.")
                if counts[name]
                else tr("Photograph them underside up, each body at least 1/20 of the photo's width.")
            )
            found_here = tr(
                "{count} undersides were found, and {least} are the least. ", count=counts[name], least=FEWEST_EXAMPLES
            )
            raise CrabsightError(at_place(name, found_here + remedy))
        own = [crab for crab in crabs if crab.label == name]
        kept += [own[at] for at in np.linspace(0, len(own) - 1, min(len(own), MOST_EXAMPLES), dtype=int)]
    return kept


def _groups(crabs: Sequence[Example], labels: Array) -> tuple[Array, str]:
    """The largest units of which every class has two, and what they are."""
    for unit, field in (("animal", "group"), ("picture", "picture"), ("crab", "name")):
        groups = np.unique([getattr(crab, field) for crab in crabs], return_inverse=True)[1]
        if all(len({*groups[labels == label]}) >= 2 for label in np.unique(labels)):
            return groups, unit
    raise AssertionError


def _balanced_accuracy(shares: Array, labels: Array) -> float:
    return round(
        100 * float(np.mean([(shares[labels == label].argmax(axis=1) == label).mean() for label in np.unique(labels)])),
        1,
    )


def _figures(is_own: Array, is_given: Array, is_unsure: Array, crabs: Sequence[Example]) -> ClassFigures:
    right, unsure = (round(100 * float(mask[is_own].mean()), 1) for mask in (is_given & ~is_unsure, is_unsure))
    pictures = {crab.picture for crab, own in zip(crabs, is_own, strict=True) if own}
    return ClassFigures(crabs=int(is_own.sum()), pictures=len(pictures), right_percent=right, unsure_percent=unsure)

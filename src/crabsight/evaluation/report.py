"""The sections of an evaluation report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from crabsight.core.classes import TITLES, class_title
from crabsight.core.drawing import side_by_side
from crabsight.core.fonts import drawable
from crabsight.core.i18n import at_place, joined, tr, tr_noop
from crabsight.core.matching import Matching
from crabsight.core.photos import read_photo
from crabsight.core.plots import picture_of, plotting
from crabsight.core.report import Picture, Section
from crabsight.evaluation.metrics import Evaluation
from crabsight.runtime.model_info import ModelInfo

_GALLERY_SIZE, _GALLERY_SIDE = 12, 400
_FACTS = {
    "model": tr("Model"),
    "backbone": tr("Backbone"),
    "preset": tr("Preset"),
    "started_from": tr("Started from"),
    "data": tr("Data"),
    "training_photos": tr("Training photos"),
    "validation_photos": tr("Validation photos"),
    "steps": tr("Steps"),
    "pruned": tr("Pruned"),
}
_ERRORS = {
    "pixels": tr_noop("{point}, pixels"),
    "percent": tr_noop("{point}, percent"),
    "degrees": tr_noop("{point}, degrees"),
}


def result_sections(evaluation: Evaluation, summary: Mapping[str, Any], about: str) -> list[Section]:
    """`about` says which photos these are."""
    sections = [
        Section(
            tr("Accuracy"),
            tr(
                "{about} Figures are percentages. Precision, recall and F1 count boxes that score at least "
                "{threshold:g} and overlap a label by IoU 0.5. Brackets hold 95 % bootstrap intervals over "
                "photos; where many photos show one animal, the true spread is wider. The model is unsure of "
                "the class of {unsure_percent:g} % of the bodies that it finds.",
                about=about,
                threshold=evaluation.threshold,
                unsure_percent=summary["unsure_percent"],
            ),
            accuracy_table(summary),
            pictures=[_precision_recall(evaluation), _confusion(evaluation)],
        )
    ]
    if points := points_table(summary):
        text = tr(
            "On the objects that were found. Percentages are of the length from hinge to tip, or for "
            "other points of the mean side of their object's box."
        )
        sections.append(Section(tr("Points"), text, points))
    return [*sections, _gallery(evaluation)]


def model_sections(info: ModelInfo) -> list[Section]:
    history = info.trained_on.get("history")
    facts: dict[str, object] = {
        tr("Classes"): joined((at_place(class_title(known.name), known.describe()) for known in info.classes), "; "),
        tr("Input"): info.preprocess.describe(),
        tr("Number format"): info.precision,
    }
    facts |= {
        _FACTS.get(name, name): value
        for name, value in info.trained_on.items()
        if name not in {"history", "sizes", "confusion", "unsure", "photo_hashes"} and value is not None
    }
    return [
        Section(tr("Model"), facts=facts, pictures=[_training_curves(history)] if history else [], picture_width=900)
    ]


def _precision_recall(evaluation: Evaluation) -> Picture:
    with plotting() as (figure, axes):
        lines = [axes.plot(*ranking.curve(), drawstyle="steps-pre")[0] for ranking in evaluation.rankings.values()]
        axes.legend(lines, [drawable(class_title(name)) for name in evaluation.rankings], loc="lower left")
        axes.set(xlabel=drawable(tr("Recall")), ylabel=drawable(tr("Precision")), xlim=(0, 1.02), ylim=(0, 1.02))
        return picture_of(figure, tr("Precision against recall, at IoU 0.5"))


def _confusion(evaluation: Evaluation) -> Picture:
    keys = [*evaluation.rankings, None]
    counts = np.array([[evaluation.confusion[true, reported] for reported in keys] for true in keys])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [drawable(tr("(nothing)") if key is None else class_title(key)) for key in keys]
    with plotting() as (figure, axes):
        axes.imshow(shares, cmap="GnBu", vmin=0, vmax=1)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
        axes.set_xticks(range(len(keys)), names, rotation=40, ha="right")
        axes.set_yticks(range(len(keys)), names)
        axes.set(xlabel=drawable(tr("Reported")), ylabel=drawable(tr("Labelled")))
        return picture_of(figure, tr("Confusion matrix at the threshold"))


def _training_curves(history: Sequence[dict[str, Any]]) -> Picture:
    steps = [entry["step"] for entry in history]
    with plotting(2, (10, 3.4)) as (figure, (left, right)):
        for axes, key, label in ((left, "loss", tr("Training loss")), (right, "validation", tr("Validation, percent"))):
            for name in history[0][key]:
                axes.plot(steps, [entry[key][name] for entry in history], marker=".", label=name)
            axes.set(xlabel=drawable(tr("Step")), ylabel=drawable(label), ylim=(0, None))
            axes.legend()
        return picture_of(figure, tr("Training curves"))


def _gallery(evaluation: Evaluation) -> Section:
    worst = sorted(zip(evaluation.matchings, evaluation.photos, strict=True), key=lambda pair: -pair[0].badness)
    names, pictures = list(evaluation.rankings), []
    for matching, labelled in worst[:_GALLERY_SIZE]:
        if matching.badness > 0:
            photo = read_photo(labelled.path, _GALLERY_SIDE).shrunk(_GALLERY_SIDE)
            pair = side_by_side(photo, matching.truth, matching.found, names)
            pictures.append(Picture.of(pair, at_place(labelled.name, _what_went_wrong(matching))))
    return Section(tr("Worst mistakes"), tr("Labels on the left, the model on the right."), pictures=pictures)


def _what_went_wrong(matching: Matching) -> str:
    faults = Counter(
        tr("false {reported}", reported=class_title(reported or ""))
        if true is None
        else tr("missed {true}", true=class_title(true))
        if reported is None
        else tr("{true} taken for {reported}", true=class_title(true), reported=class_title(reported or ""))
        for true, reported in matching.outcomes
        if true != reported
    )
    listed = joined(fault + f" ({count})" if count > 1 else fault for fault, count in faults.most_common())
    return listed or tr("no mistake; the loosest box has IoU {iou:.2f}", iou=matching.ious.min())


def accuracy_table(summary: Mapping[str, Any]) -> list[list[str]]:
    rows = [[tr("Class"), tr("Objects"), tr("Precision"), tr("Recall"), "F1", "AP50", "AP75", "AP"]]
    for name, figures in [*summary["classes"].items(), (tr("All classes"), summary["all"])]:
        rates = [f"{figures[key]:.1f}" for key in ("precision", "recall", "F1")]
        spans = ["{:.1f} ({:.0f}-{:.0f})".format(figures[key], *figures[f"{key}_interval"]) for key in rows[0][5:]]
        rows.append([TITLES.get(name, name), str(figures["objects"]), *rates, *spans])
    return rows


def points_table(summary: Mapping[str, Any]) -> list[list[str]]:
    rows = [
        [
            _error_title(*name.rsplit("_", 1)),
            str(error["count"]),
            f"{error['median']:.1f}",
            f"{error['p95']:.1f}",
        ]
        for name, error in summary["points"].items()
    ]
    return [[tr("Error of"), tr("Objects"), tr("Median"), tr("95th percentile")], *rows] if rows else []


def _error_title(point: str, unit: str) -> str:
    return tr(_ERRORS[unit], point=tr("heading") if point == "heading" else TITLES.get(point, point))

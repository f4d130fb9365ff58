"""The report and figures with which a run ends."""

import json
from collections.abc import Sequence
from dataclasses import replace

from crabsight.core.files import write_file
from crabsight.core.i18n import tr
from crabsight.core.report import Section, write_report
from crabsight.evaluation.metrics import EvaluationSummary
from crabsight.evaluation.report import model_sections, result_sections
from crabsight.exporting.export import ALLOWED_LOSS, Export
from crabsight.runs.folder import RunFolder


def report_run(
    run: RunFolder, exported: Export, *, before: Sequence[Section] = (), after: Sequence[Section] = ()
) -> EvaluationSummary:
    evaluation = replace(exported.kept.evaluation, threshold=exported.info.threshold)
    summary: EvaluationSummary = {"split": "valid", "precision": exported.info.precision, **evaluation.summary()}
    about = tr(
        "model.onnx on {count} validation photos. They also chose its threshold and precision, so "
        "judge it on new animals with `crabsight evaluate`.",
        count=len(evaluation.photos),
    )
    rule = tr(
        "The fastest precision is kept that loses at most {loss:g} AP beyond the noise of a paired bootstrap.",
        loss=ALLOWED_LOSS,
    )
    results = [*result_sections(evaluation, summary, about), *model_sections(exported.info)]
    sections = [*before, *results, Section(tr("Export"), rule, exported.table), *after]
    write_report(run.report, tr("Run {name}", name=run.path.resolve().name), sections)
    write_file(run.metrics, json.dumps(summary, indent=1))
    return summary

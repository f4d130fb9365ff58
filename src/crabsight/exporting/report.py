"""The report and figures with which a run ends."""

import json
from collections.abc import Sequence
from dataclasses import replace

from crabsight.core.files import write_file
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
    about = (
        f"model.onnx on {len(evaluation.photos)} validation photos. They also chose its threshold and precision, "
        "so judge it on new animals with `crabsight evaluate`."
    )
    rule = (
        f"The fastest precision is kept that loses at most {ALLOWED_LOSS:g} AP beyond the noise of a paired bootstrap."
    )
    results = [*result_sections(evaluation, summary, about), *model_sections(exported.info)]
    sections = [*before, *results, Section("Export", rule, exported.table), *after]
    write_report(run.report, f"Run {run.path.resolve().name}", sections)
    write_file(run.metrics, json.dumps(summary, indent=1))
    return summary

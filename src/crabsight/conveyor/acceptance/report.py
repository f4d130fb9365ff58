"""The acceptance report, to print and sign."""

import os
import platform
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np

import crabsight
from crabsight.conveyor.acceptance.figures import AcceptanceSummary, Case, Tolerance
from crabsight.conveyor.acceptance.wording import phrases
from crabsight.core.report import Picture, Section, write_report

_RATES = ("right", "unsure", "missed", "wrong", "double")
_MOST_PICTURES = 48


def tables(summary: AcceptanceSummary, language: str = "en") -> tuple[list[list[str]], list[list[str]]]:
    """Of the outcomes and of the errors. One with nothing to show is empty."""
    say, figures = phrases(language), {name: own for name, own in cast(dict[str, Any], summary).items() if own}
    rates = [
        [
            say[name],
            *(form.format_map(figures[name]) for form in ("{count} / {of}", "{percent} %", "{low} \u2013 {high} %")),
        ]
        for name in _RATES
        if name in figures
    ]
    columns = ("median", "p95", "max")
    errors = [
        [say[name], str(own["count"]), *(f"{own[column]:.2f}" for column in columns)]
        for name, own in figures.items()
        if name not in {"crabs", *_RATES}
    ]
    return (
        rates and [["", say["count"], say["share"], say["interval"]], *rates],
        errors and [["", say["count"], *(say[column] for column in columns)], *errors],
    )


def write_acceptance(
    path: Path,
    summary: AcceptanceSummary,
    cases: Sequence[Case],
    about: Mapping[str, object],
    tolerance: Tolerance,
    language: str,
) -> None:
    say, (rates, errors) = phrases(language), tables(summary, language)
    facts = {
        "date": datetime.now().astimezone().isoformat(" ", "minutes"),
        **about,
        "computer": f"{platform.system()}, {os.cpu_count()} CPU, crabsight {crabsight.__version__}",
    }
    worst_first = sorted(cases, key=lambda case: -_RATES.index(case.kind))[:_MOST_PICTURES]
    pictures = [_picture(case, say[case.kind]) for case in worst_first]
    signatures = [
        ["", say["name"], say["signature"], say["date"]],
        *([say[party], *["_" * 22] * 3] for party in ("supplier", "customer")),
    ]
    sections = [
        Section(say["tested"], facts={say[name]: value for name, value in facts.items()}),
        *([Section(say["outcomes"], say["about outcomes"].format_map(tolerance._asdict()), rates)] if rates else []),
        Section(say["measures"], say["about measures"], errors),
        Section(say["signatures"], table=signatures),
        *([Section(say["cases"], say["about cases"], pictures=pictures, picture_width=160)] if pictures else []),
    ]
    write_report(path, say["title"], sections, language)


def _picture(case: Case, kind: str) -> Picture:
    seen, canvas = case.seen, case.seen.patch.copy()
    placed = case.result["pixel"] if case.result and case.result["x_mm"] is not None else None
    for point, radius, colour, thickness in ((case.target, 7, (0, 220, 120), 2), (placed, 4, (255, 60, 60), -1)):
        if point is not None and np.isfinite(point).all():
            cv2.circle(
                canvas, ((point - seen.origin) * seen.zoom).round().astype(int).tolist(), radius, colour, thickness
            )
    said = case.result and (case.result["reason"] or case.result["status"])
    return Picture.of(canvas, f"{kind}: {seen.source}" + (f" ({said})" if said else ""))

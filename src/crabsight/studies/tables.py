"""A study's rows as tables: means and spreads over seeds, beside the paper's figures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crabsight.studies.results import VALIDATION, StudyResult

_FORMATS = {"Parameters": ",.0f", "GFLOPs": ".2f", "CPU FPS": ".1f"}
_VARYING = {"P", "R", "F1", "AP50", "AP75", "AP", VALIDATION}
_ALLOWED_LOSS = 1.0  # of validation AP, when the smallest is chosen


@dataclass(frozen=True)
class Entry:
    label: str
    results: Sequence[StudyResult]  # one for each seed; none if only the paper has this model
    paper: dict[str, float]

    def values(self, column: str) -> list[float]:
        return [result.figures[column] for result in self.results if column in result.figures]

    def mean(self, column: str) -> float | None:
        return float(np.mean(values)) if (values := self.values(column)) else None

    def spread(self, column: str) -> float | None:
        """The sample standard deviation."""
        return float(np.std(values, ddof=1)) if column in _VARYING and len(values := self.values(column)) > 1 else None


def readable(entries: Sequence[Entry], columns: Sequence[str]) -> list[list[str]]:
    def cell(entry: Entry, column: str) -> str:
        mean, spread, paper = entry.mean(column), entry.spread(column), entry.paper.get(column)
        parts = [
            "" if mean is None else format(mean, _FORMATS.get(column, ".1f")),
            "" if spread is None else f"± {spread:.1f}",
            "" if paper is None else f"({paper:,})",
        ]
        return " ".join(filter(None, parts))

    names = [*columns, VALIDATION]
    return [["Model", *names], *([entry.label, *(cell(entry, name) for name in names)] for entry in entries)]


def numeric(entries: Sequence[Entry], columns: Sequence[str]) -> list[list[object]]:
    names = [*columns, VALIDATION]
    rows: list[list[object]] = [
        ["Model", "Seeds", *(name + kind for name in names for kind in ("", " spread", " paper"))]
    ]
    for entry in entries:
        figures = (figure for name in names for figure in (entry.mean(name), entry.spread(name), entry.paper.get(name)))
        rows.append([entry.label, len(entry.results), *(figure and round(figure, 3) for figure in figures)])
    return rows


def verdict(entries: Sequence[Entry], choice: str) -> str:
    """What the validation photos pick. The test columns play no part."""
    scores = [entry.mean(VALIDATION) or 0 for entry in entries]
    if choice == "best":
        return f"Validation picks: {entries[int(np.argmax(scores))].label}."
    best_dense = max(scores[:2])
    close = [entry for entry, score in zip(entries, scores, strict=True) if score >= best_dense - _ALLOWED_LOSS]
    smallest = min(close, key=lambda entry: entry.mean("GFLOPs") or 0)
    return f"The smallest within {_ALLOWED_LOSS:g} AP of the better dense model on validation: {smallest.label}."

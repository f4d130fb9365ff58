"""The figures of a taught model, in words and as a report."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from crabsight.core.report import Picture, Section, write_report
from crabsight.surveys import wording as survey_wording
from crabsight.teaching.examples import Example
from crabsight.teaching.wording import say


class ClassFigures(TypedDict):
    crabs: int
    pictures: int
    right_percent: float  # and sure
    unsure_percent: float


class TeachingSummary(TypedDict):
    classes: dict[str, ClassFigures]
    accuracy_percent: float  # the mean over classes, with an unsure crab as it leans
    accuracy_with_half_percent: float  # of the examples
    left_out: str  # "animal", "picture" or "crab"
    more_would_help: bool
    ground_tells: bool
    no_verdict: str | None  # as `why_no_verdict` gives it
    looks_at: dict[str, float]  # percent, for each view
    suspects: dict[str, str]  # each crab's name, and the class that it looks like
    without_crabs: list[str]
    copies: list[str]


def class_table(summary: TeachingSummary, language: str) -> list[list[object]]:
    rows: list[list[object]] = [
        [say(name, language) for name in ("class", "crabs", "pictures", "right", "unsure", "wrong")]
    ]
    for name, own in summary["classes"].items():
        right, unsure = own["right_percent"], own["unsure_percent"]
        rows.append(
            [
                name,
                own["crabs"],
                own["pictures"],
                *(f"{abs(value):.0f}" for value in (right, unsure, 100 - right - unsure)),
            ]
        )
    return rows


def findings(summary: TeachingSummary, language: str) -> list[str]:
    advice = "more" if summary["more_would_help"] else "enough" if summary["accuracy_percent"] >= 97 else "stuck"
    return [
        say(summary["left_out"], language),
        say(advice, language, half=summary["accuracy_with_half_percent"], all=summary["accuracy_percent"]),
        say("looks at", language, **summary["looks_at"]),
    ]


def cautions(summary: TeachingSummary, language: str) -> list[str]:
    lines = [say("ground", language)] if summary["ground_tells"] else []
    lines += [survey_wording.say(f"no verdict: {summary['no_verdict']}", language)] if summary["no_verdict"] else []
    for phrase, names in (("without crabs", summary["without_crabs"]), ("copies", summary["copies"])):
        lines += [say(phrase, language, count=len(names), name=names[0])] if names else []
    return lines + [say("suspect", language, name=name, other=other) for name, other in summary["suspects"].items()]


def write_teaching_report(path: Path, summary: TeachingSummary, crabs: Sequence[Example], language: str) -> None:
    def wall(title: str, shown: Sequence[Example]) -> Section:
        return Section(title, pictures=[Picture.of(crab.upright, crab.name) for crab in shown], picture_width=140)

    text = "\n".join([*cautions(summary, language), *findings(summary, language)])
    suspects = [crab for crab in crabs if crab.name in summary["suspects"]]
    sections = [
        Section(say("result", language), text, class_table(summary, language)),
        *([wall(say("suspects", language), suspects)] if suspects else []),
        *(wall(name, [crab for crab in crabs if crab.label == name]) for name in summary["classes"]),
    ]
    write_report(path, say("title", language), sections, language)

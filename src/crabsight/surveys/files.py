"""A survey's folder: its JSON, its spreadsheet and its report."""

import json
from pathlib import Path

from crabsight.core.errors import CrabsightError, refuse_newer
from crabsight.core.files import write_file
from crabsight.core.report import Picture, Section, write_report
from crabsight.core.tables import write_csv
from crabsight.surveys.summary import Survey, counted
from crabsight.surveys.wording import cautions, count_table, findings, say

FORMAT_VERSION = 1
SURVEY_FILE, CSV_FILE, REPORT_FILE = "survey.json", "crabs.csv", "report.html"
_MOST_CROPS = 3000  # about 25 MB of report


def crop_file(folder: Path, number: int) -> Path:
    return folder / "crops" / f"{number}.jpg"


def write_survey(folder: Path, survey: Survey, language: str) -> None:
    """The crops must be there already. The JSON comes last, and marks the folder as whole."""
    write_csv(folder / CSV_FILE, _rows(survey, language))
    write_report(folder / REPORT_FILE, say("title", language), _sections(folder, survey, language), language)
    save_survey(folder, survey)


def save_survey(folder: Path, survey: Survey) -> None:
    write_file(folder / SURVEY_FILE, json.dumps(survey, ensure_ascii=False))


def read_survey(folder: Path) -> Survey:
    try:
        survey = json.loads((folder / SURVEY_FILE).read_bytes())
        refuse_newer(survey["format_version"], FORMAT_VERSION, folder)
    except (OSError, ValueError, KeyError, TypeError):
        raise CrabsightError(f"{folder}: no readable {SURVEY_FILE}. Run the survey again.") from None
    return survey


def _rows(survey: Survey, language: str) -> list[list[object]]:
    columns = ("number", "file", "frame", "class", "sex", "maturity", "score", "size")
    rows: list[list[object]] = [[say(phrase, language) for phrase in columns]]
    for crab in counted(survey):
        known = survey["classes"][crab["label"]]
        traits = ["unsure"] * 2 if crab["unsure"] else [known["sex"], known["maturity"]]
        label = say("unsure", language) if crab["unsure"] else crab["label"]
        said = [trait and say(trait, language) for trait in traits]
        rows.append([crab["id"], crab["source"], crab["frame"], label, *said, crab["score"], crab["size_mm"]])
    return rows


def _sections(folder: Path, survey: Survey, language: str) -> list[Section]:
    def phrase(name: str, **values: object) -> str:
        return say(name, language, **values)

    sections = [
        Section(phrase("result"), "\n".join([*cautions(survey, language), *findings(survey, language)])),
        Section(phrase("counts"), table=count_table(survey, language)),
    ]
    if survey["size_mm"]:
        sizes = [crab["size_mm"] for crab in counted(survey) if crab["size_mm"] is not None]
        sections.append(
            Section(phrase("size"), phrase("sizes", **survey["size_mm"]), pictures=[_histogram(sizes, language)])
        )
    flagged = [
        crab
        for crab in counted(survey)
        if crab["unsure"] or survey["classes"][crab["label"]]["maturity"] == "precocious"
    ]
    if flagged:
        pictures = [
            Picture(
                "jpeg",
                crop_file(folder, crab["id"]).read_bytes(),
                f"{crab['id']}: " + (f"{phrase('unsure')} ({crab['label']}?)" if crab["unsure"] else crab["label"]),
            )
            for crab in flagged[:_MOST_CROPS]
        ]
        more = phrase("more crops", shown=_MOST_CROPS, count=len(flagged)) if len(flagged) > _MOST_CROPS else ""
        sections.append(Section(phrase("gallery"), more, pictures=pictures, picture_width=150))
    rows = [[view["source"], phrase(view["kind"]), view["frames"], view["crabs"]] for view in survey["views"]]
    header = [phrase(name) for name in ("file", "taken as", "frames", "crabs")]
    return [*sections, Section(phrase("sources"), table=[header, *rows])]


def _histogram(sizes: list[float], language: str) -> Picture:
    from crabsight.core.plots import picture_of, plotting  # matplotlib takes as long to load as a survey takes

    with plotting(size=(5.2, 2.8)) as (figure, axes):
        axes.hist(sizes, bins="sturges", rwidth=0.92)
        axes.set(xlabel="mm")
        axes.yaxis.get_major_locator().set_params(integer=True)
        return picture_of(figure, say("size", language))

"""A survey's folder: its JSON, its spreadsheet and its report."""

import json
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

from crabsight.core.errors import CrabsightError, refuse_newer
from crabsight.core.files import write_file
from crabsight.core.i18n import tr
from crabsight.core.report import write_report
from crabsight.core.tables import write_csv
from crabsight.runtime.sources import SURVEY_FILE as SURVEY_FILE
from crabsight.surveys.report import check_sections, report_sections
from crabsight.surveys.summary import Survey, check_order, counted, summarised
from crabsight.surveys.wording import say

FORMAT_VERSION = 2
CSV_FILE, REPORT_FILE, CHECK_SHEET, CHECK_PICTURES = "crabs.csv", "report.html", "hand-check.csv", "hand-check.html"
_CHECK_ROWS = 200  # beyond those that have been judged


def crop_file(folder: Path, number: int) -> Path:
    return folder / "crops" / f"{number}.jpg"


def write_survey(folder: Path, survey: Survey, language: str) -> None:
    """The crops must be there already. The JSON comes last, and marks the folder as whole."""

    def crop(number: int) -> bytes:
        return crop_file(folder, number).read_bytes()

    write_csv(folder / CSV_FILE, _rows(survey, language))
    write_report(folder / REPORT_FILE, say("title", language), report_sections(survey, language, crop), language)
    if basis := survey["share_basis"]:
        crabs = check_order(survey)[: basis["checked"] + _CHECK_ROWS]
        answers = ([crab["id"], crab["label"] or "none" if "model_label" in crab else ""] for crab in crabs)
        write_csv(folder / CHECK_SHEET, [[say("number", language), say("class", language)], *answers])
        sections = check_sections(crabs, [*survey["classes"]], language, crop)
        write_report(folder / CHECK_PICTURES, say("hand check", language), sections, language)
    save_survey(folder, survey)


def save_survey(folder: Path, survey: Survey) -> None:
    write_file(folder / SURVEY_FILE, json.dumps(survey, ensure_ascii=False))


def read_survey(folder: Path) -> Survey:
    try:
        survey = json.loads((folder / SURVEY_FILE).read_bytes())
        refuse_newer(survey["format_version"], FORMAT_VERSION, folder)
        return _from_version_1(survey) if survey["format_version"] == 1 else survey
    except OSError, ValueError, KeyError, TypeError, RecursionError:
        raise CrabsightError(
            tr("{folder}: no readable {survey_file}. Run the survey again.", folder=folder, survey_file=SURVEY_FILE)
        ) from None


def _from_version_1(survey: dict[str, Any]) -> Survey:
    """It kept no tails, and of a tank only the fullest view's crabs. Its other views keep their counts."""
    sources, scenes = {view["source"]: index for index, view in enumerate(survey["views"])}, defaultdict(list)
    for crab in survey["crabs"]:
        crab["view"] = sources.get(crab["source"], 0)  # a belt of photos is the first view
        scenes[crab["source"], crab["frame"]].append(
            {"id": crab["id"], "shapes": [{"label": crab["label"], "box": crab["box"]}]}
        )
    added = dict.fromkeys(("batch", "date", "model_errors", "no_verdict")) | {
        "format_version": FORMAT_VERSION,
        "other_crabs": [],
        "hand_check": random.Random(0).sample([crab["id"] for crab in survey["crabs"]], len(survey["crabs"])),
        "scenes": [{"source": source, "frame": frame, "crabs": crabs} for (source, frame), crabs in scenes.items()],
    }
    return summarised(survey | added)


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

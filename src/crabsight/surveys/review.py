"""`crabsight review`: a hand check and other corrections, into a survey's folder."""

from collections.abc import Mapping
from pathlib import Path

from crabsight.core.classes import class_from_name
from crabsight.core.errors import CrabsightError
from crabsight.core.files import PathLike
from crabsight.core.i18n import LANGUAGES, tr
from crabsight.core.locks import locked_folder
from crabsight.data.spreadsheet import read_rows
from crabsight.surveys.corrections import corrected
from crabsight.surveys.files import CHECK_SHEET, read_survey, write_survey
from crabsight.surveys.summary import Survey, every_crab
from crabsight.surveys.survey import check_options
from crabsight.surveys.wording import require_language, say

_NO_CRAB = {"none", "no crab", "无", "不是蟹"}


def review(
    folder: PathLike,
    *,
    corrections: Mapping[int, str | None] | None = None,
    limit: float | None = None,
    batch: str | None = None,
    language: str = "en",
) -> Survey:
    """Take in the answers in the folder's hand-check sheet, then `corrections` by crab id, and rewrite its files."""
    require_language(language)
    check_options(None, limit, {})
    with locked_folder(path := Path(folder)):
        survey, sheet = read_survey(path), path / CHECK_SHEET
        answers: dict[int, str | None] = {}
        columns = {name: [say(name, each) for each in LANGUAGES] for name in ("number", "class")}
        for row in read_rows(sheet, columns) if sheet.exists() else ():
            if row.cells["class"]:
                answers[round(row.numbers(["number"])[0])] = row.cells["class"].removeprefix("'")
        said = {crab["id"]: crab.get("model_label", crab["label"]) for crab in every_crab(survey)}
        labels = {
            number: _meant(text, number, said.get(number), survey)
            for number, text in (answers | dict(corrections or {})).items()
        }
        survey["limit_percent"] = survey["limit_percent"] if limit is None else limit
        survey["batch"] = survey["batch"] if batch is None else batch
        write_survey(path, survey := corrected(survey, labels), language)
    return survey


def _meant(text: str | None, number: int, said: str | None, survey: Survey) -> str | None:
    """A class by its name, or by its maturity alone, when it keeps the sex that the model `said`."""
    classes = survey["classes"]
    if text is None or text in classes or text.casefold() in _NO_CRAB:
        return text if text in classes else None
    meaning = class_from_name(text)
    sex = meaning.sex or classes.get(said or "", {}).get("sex")
    for name, known in sorted(classes.items(), key=lambda item: item[1]["sex"] != sex):
        is_back = meaning.side == known["side"] == "shell-up"
        if is_back or (
            meaning.maturity
            and known["maturity"] == meaning.maturity
            and (known["sex"] in {sex, None} or not meaning.sex)
        ):
            return name
    raise CrabsightError(
        tr(
            "Crab {number} is judged as {text!r}. Write one of: {names}, none.",
            number=number,
            text=text,
            names=", ".join(classes),
        )
    )

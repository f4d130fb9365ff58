"""Commands for a hatchery: teaching, surveying and checking by hand."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import crabsight
from crabsight.cli import options
from crabsight.cli.console import print_table, save_json
from crabsight.core.errors import CrabsightError, log

if TYPE_CHECKING:
    from crabsight.surveys.summary import Survey

Language = Annotated[str, Option(help="en or zh.", envvar="CRABSIGHT_LANGUAGE")]
Roles = Annotated[list[str] | None, Option(help="What a class means, as A=female,precocious.")]
Limit = Annotated[float | None, Option(help="The highest precocious share that passes, in percent.")]
Batch = Annotated[str | None, Option(help="Its name, for the report. By default, that of the first source.")]


def teach(
    examples: Annotated[
        list[Path],
        Argument(
            metavar="EXAMPLES...", help="A sub-folder of photos for each class, labelled crabs, or a reviewed survey."
        ),
    ],
    out: Annotated[Path, Option(help="The model file to write, or to teach again.")],
    role: Roles = None,
    correct: Annotated[
        list[str] | None, Option(help="A crab's class, as 'normal/a.jpg#2=precocious', or none.")
    ] = None,
    language: Language = "en",
    json_file: options.Json = None,
) -> None:
    """Teach new classes, such as precocious and normal, from about ten crabs of each."""
    from crabsight.teaching.report import cautions, class_table, findings

    given = options.pairs("--correct", correct, "normal/a.jpg#2=precocious")
    summary = crabsight.teach(
        examples,
        out,
        roles=options.pairs("--role", role, "A=female,precocious"),
        corrections={name: None if label == "none" else label for name, label in given.items()},
        language=language,
    )
    save_json(json_file, summary)
    print_table(class_table(summary, language))
    print(*findings(summary, language), sep="\n")
    for caution in cautions(summary, language):
        log.warning(caution)
    log.info(f"Wrote {out} and {out.with_suffix('.report.html')}")


def survey(
    sources: Annotated[list[Path] | None, Argument(metavar="SOURCE...", help="Photos, folders and videos.")] = None,
    model: options.GeneralModel = None,
    json_file: options.Json = None,
    out: Annotated[Path | None, Option(help="A folder for the report, the CSV, crops and annotated videos.")] = None,
    mode: Annotated[
        str | None, Option(help="samples, tank or belt. By default photos are samples, and a video shows which it is.")
    ] = None,
    limit: Limit = None,
    batch: Batch = None,
    mm_per_pixel: Annotated[float | None, Option(help="The scale for body widths, in place of the marker.")] = None,
    marker_mm: Annotated[float, Option(help="The side of the marker's black square, as it was printed.")] = 40,
    print_marker: Annotated[Path | None, Option(help="Only write the marker to this PDF.")] = None,
    role: Roles = None,
    language: Language = "en",
) -> None:
    """Count crabs by sex and maturity, each crab once."""
    if print_marker:
        from crabsight.surveys import marker

        marker.print_marker(print_marker)
        log.info(f"Wrote {print_marker}. Print it at 100 %, and lay it beside the crabs, as far from the camera.")
        return
    if not sources:
        raise CrabsightError("Name the photos, folders or videos to survey.")
    result = crabsight.survey(
        sources,
        model,
        out=out,
        mode=mode,
        limit=limit,
        batch=batch,
        mm_per_pixel=mm_per_pixel,
        marker_mm=marker_mm,
        roles=options.pairs("--role", role, "A=female,precocious"),
        language=language,
    )
    _show(result, language, json_file, out)


def review(
    folder: Annotated[Path, Argument(help="The --out of a survey, with its hand-check.csv filled in.")],
    correct: Annotated[list[str] | None, Option(help="Any crab's class, as 12=precocious or 12=none.")] = None,
    limit: Limit = None,
    batch: Batch = None,
    language: Language = "en",
    json_file: options.Json = None,
) -> None:
    """Correct a survey's share by a hand check, and write its report again."""
    given = options.pairs("--correct", correct, "12=precocious")
    if not all(number.isdecimal() and len(number) < 10 for number in given):
        raise CrabsightError("--correct takes a crab's number, as in 12=precocious.")
    corrections = {int(number): label for number, label in given.items()}
    _show(
        crabsight.review(folder, corrections=corrections, limit=limit, batch=batch, language=language),
        language,
        json_file,
        folder,
    )


def _show(result: Survey, language: str, json_file: Path | None, folder: Path | None) -> None:
    from crabsight.surveys.wording import cautions, count_table, findings

    save_json(json_file, result)
    print_table(count_table(result, language))
    print(*findings(result, language), sep="\n")
    for caution in cautions(result, language):
        log.warning(caution)
    if folder:
        check = f", and to check it by hand, {folder / 'hand-check.html'}" if result["share_basis"] else ""
        log.info(f"See {folder / 'report.html'}{check}")

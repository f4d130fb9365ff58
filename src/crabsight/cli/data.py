"""Commands about labelled photos."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import crabsight
from crabsight.cli import options
from crabsight.cli.console import print_table, save_json
from crabsight.core.errors import CrabsightError, log

app = Typer(help="Check, split and convert labelled photos.", no_args_is_help=True, rich_markup_mode=None)

_LISTED = 20


@app.command()
def check(
    data: options.Data,
    images: options.Images = None,
    json_file: options.Json = None,
    report: Annotated[Path, Option(help="Where the HTML report goes.")] = Path("crabsight-check.html"),
    model: Annotated[str | None, Option(help='Rank likely label mistakes with a model.onnx, or "general".')] = None,
    group_by: options.GroupBy = "auto",
    encoding: options.Encoding = None,
    split_file: options.SplitFile = None,
) -> None:
    """Count what is usable, and list problems by file."""
    from crabsight.data.problems import Problem, log_problems

    reading = crabsight.Reading(images, encoding, split_file, group_by)
    result = crabsight.check_data(data, model=model, report=report, reading=reading)
    save_json(json_file, result)
    log_problems([Problem(**problem) for problem in result["problems"]])
    if not result["images"]:
        raise CrabsightError("No labelled photo here can be used.")
    print_table([["Class", "Objects"], *result["objects"].items()])
    if suspects := result.get("suspects"):
        print_table([["Photo", "Doubt", "Likely mistake"], *(suspect.values() for suspect in suspects[:_LISTED])])
    summary = f"{result['images']} photos in {result['groups']} groups, with {len(result['problems'])} problems."
    log.info(f"{summary} See {report}" if result["objects"] else summary)


@app.command()
def split(
    data: Annotated[Path, Argument(metavar="DATA", help="A folder or zip of labelled photos.")],
    out: Annotated[Path | None, Option(help="The split file. By default DATA/crabsight-split.json.")] = None,
    ratios: Annotated[str, Option(help="Train, valid and test.")] = "7:1:2",
    folds: Annotated[int | None, Option(help="Write this many cross-validation splits instead.")] = None,
    json_file: options.Json = None,
    group_by: options.GroupBy = "auto",
    images: options.Images = None,
    encoding: options.Encoding = None,
) -> None:
    """Split by animal, without moving any photo. Run it again after adding photos."""
    try:
        shares = [float(share) for share in ratios.replace("\uff1a", ":").split(":")]
    except ValueError:
        raise CrabsightError(f"--ratios is {ratios!r}. Give three numbers, such as 7:1:2.") from None
    reading = crabsight.Reading(images, encoding, None, group_by)
    result = crabsight.split_data(data, out, ratios=shares, folds=folds, reading=reading)
    save_json(json_file, result)
    names = sorted({name for part in result["splits"].values() for name in part["objects"]})
    rows = [
        [split, part["photos"], part["groups"], *(part["objects"][name] for name in names)]
        for split, part in result["splits"].items()
    ]
    print_table([["Split", "Photos", "Groups", *names], *rows])


@app.command()
def convert(
    data: options.Data,
    to: Annotated[str, Option(help="labelme, voc, yolo, coco or cvat.")],
    out: Annotated[Path, Option(help="A new folder.")],
    images: options.Images = None,
    encoding: options.Encoding = None,
    split_file: options.SplitFile = None,
) -> None:
    """Copy photos and labels into another format."""
    count = crabsight.convert_data(data, to, out, crabsight.Reading(images, encoding, split_file))
    log.info(f"Wrote {count} photos and their labels to {out}")


def label(
    sources: Annotated[list[Path], Argument(metavar="SOURCE...", help="Photos, folders and videos.")],
    model: options.GeneralModel = None,
    out: Annotated[Path | None, Option(help="Write copies and labels here, not beside the photos.")] = None,
    extend: Annotated[bool, Option("--extend", help="Add what existing labels lack, in copies under --out.")] = False,
    frames: Annotated[int, Option(min=1, help="The most frames to take from a video.")] = 30,
    json_file: options.Json = None,
    images: options.Images = None,
    encoding: options.Encoding = None,
) -> None:
    """Propose Labelme files for a person to correct."""
    results: Sequence[Mapping[str, Any]]
    if not extend:
        if images or encoding:
            raise CrabsightError("--images and --encoding describe existing labels, so they go with --extend.")
        results = crabsight.label(sources, model, out=out, frames=frames)
        rows = [["Photo", "Objects", "Doubt", "Why"], *(result.values() for result in results)]
    elif out is None:
        raise CrabsightError("--extend never changes your own files. Name a new folder with --out.")
    else:
        results = crabsight.extend_labels(sources, out, model, reading=crabsight.Reading(images, encoding))
        rows = [["Photo", "Added"], *([result["photo"], ", ".join(result["added"])] for result in results)]
    save_json(json_file, results)
    print_table(rows)
    log.info(f"Wrote {len(results)} label files. Correct them in Labelme, from the top of the list.")

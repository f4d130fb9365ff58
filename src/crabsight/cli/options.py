"""Arguments that several commands share."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from crabsight.core.errors import CrabsightError

Data = Annotated[list[Path], Argument(metavar="DATA...", help="Folders or zips of labelled photos.")]
Model = Annotated[Path | None, Option(help="A model.onnx, or a shipped model: bundled (the default), general or spsd.")]
GeneralModel = Annotated[
    Path | None, Option(help="A model.onnx, or a shipped model: general (the default) or bundled.")
]
Json = Annotated[Path | None, Option("--json", help="Write the results to this file as JSON.")]
Backend = Annotated[str | None, Option(help="openvino or onnxruntime. By default, the one that suits the model.")]
Threads = Annotated[int, Option(min=0, help="Cores to use; 0 means as many as help.")]
Images = Annotated[Path | None, Option(help="Where the photos are, if not with the labels.")]
Encoding = Annotated[str | None, Option(help="Of the label files. By default, UTF-8 or GBK as each reads.")]
SplitFile = Annotated[Path | None, Option(help="A file that `crabsight data split --out` wrote.")]
GroupBy = Annotated[
    str, Option(help="What tells one animal from another: auto, folder, photo, or a regular expression on the path.")
]
Run = Annotated[Path, Argument(help="The folder of a training run.")]
MovedData = Annotated[list[Path] | None, Option(help="The run's data, if it has moved; may be repeated.")]
Classes = Annotated[str, Option(help="Train on only these, as a,b.")]
Preset = Annotated[str, Option(help='"paper" trains a published model as its paper did; "muon" suits edge.')]
Minutes = Annotated[float | None, Option(help="A bound on the whole command. By default, 30.")]
Steps = Annotated[int | None, Option(help="Train this many steps, however long they take.")]
InputSize = Annotated[int | None, Option(help="By default, from the sizes of the objects.")]
BatchSize = Annotated[int | None, Option(help="By default, 8 or the paper's.")]
LearningRate = Annotated[float | None, Option(help="By default, the model's own.")]
LineSettings = Annotated[Path | None, Option(help="The line's TOML file. Flags override it.")]
Calibration = Annotated[Path | None, Option(help="The file that `crabsight calibrate` wrote.")]
Target = Annotated[str | None, Option(help="hinge, or box-centre for a model without points.")]
Squares = Annotated[str, Option(help="The board's squares, across by down.")]
MarkerShare = Annotated[float, Option(help="A marker's side, in sides of a square.")]
Dictionary = Annotated[str, Option(help="The board's ArUco dictionary.")]


def listed(text: str) -> tuple[str, ...]:
    """Names between commas, which a Chinese keyboard types full-width."""
    return tuple(filter(None, map(str.strip, text.replace("\uff0c", ",").split(","))))


def pairs(option: str, given: list[str] | None, example: str) -> dict[str, str]:
    if malformed := [pair for pair in given or () if "=" not in pair]:
        raise CrabsightError(f"{option} {malformed[0]}: write it as NAME=VALUE, such as {example}.")
    return {name: value for name, _, value in (pair.partition("=") for pair in given or ())}


def number_range(option: str, text: str) -> tuple[float, float]:
    """Two numbers, or one that stands for both."""
    try:
        low, high = map(float, pieces if len(pieces := listed(text)) == 2 else (text, text))
    except ValueError:
        raise CrabsightError(f"{option} is {text!r}. Give two numbers with a comma between them.") from None
    return low, high


def size(option: str, text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*([1-9]\d{0,4})\s*[xX*\u00d7]\s*([1-9]\d{0,4})\s*", text)):
        raise CrabsightError(f"{option} is {text!r}. Give two whole numbers with an x between them.")
    return int(match[1]), int(match[2])

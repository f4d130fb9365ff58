"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import crabsight

Data = Annotated[list[Path], Argument(metavar="DATA...", help="Folders or zips of labelled photos.")]
Model = Annotated[Path | None, Option(help="A model.onnx. By default, the bundled green-crab model.")]
Json = Annotated[Path | None, Option("--json", help="Write the results to this file as JSON.")]
Backend = Annotated[str | None, Option(help="openvino or onnxruntime. By default, OpenVINO on x86.")]
Threads = Annotated[int, Option(min=0, help="Cores to use; 0 means all.")]
Images = Annotated[Path | None, Option(help="Where the photos are, if not with the labels.")]
Encoding = Annotated[str | None, Option(help="Of the label files. By default, UTF-8 or GBK as each reads.")]
SplitFile = Annotated[Path | None, Option(help="A file that `crabsight data split --out` wrote.")]
GroupBy = Annotated[
    str, Option(help="What tells one animal from another: auto, folder, photo, or a regular expression on the path.")
]


def detector_named(model: str, backend: str | None = None) -> "crabsight.Detector":
    return crabsight.Detector(None if model == "bundled" else model, backend=backend)

"""Commands that need the training extra."""

import time
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import crabsight
from crabsight.cli import options
from crabsight.cli.console import print_table
from crabsight.core.errors import CrabsightError, log


def train(
    data: options.Data,
    out: Annotated[Path, Option(help="The run's folder. Repeat a command to resume it.")],
    model: Annotated[str, Option(help="The model family.")] = "edge",
    classes: Annotated[str, Option(help="Train on only these, as a,b.")] = "",
    minutes: Annotated[float | None, Option(help="A bound on the whole command. By default, 30.")] = None,
    start: Annotated[
        str | None, Option("--from", help="bundled (the default), imagenet, scratch or an earlier run's folder.")
    ] = None,
    seed: int = 0,
    steps: Annotated[int | None, Option(help="Train this many steps, however long they take.")] = None,
    role: Annotated[list[str] | None, Option(help="Set a class's role, as A=body,female,precocious.")] = None,
    input_size: Annotated[int | None, Option(help="By default, from the sizes of the objects.")] = None,
    backbone: Annotated[str | None, Option(help="A timm model, such as resnet18.")] = None,
    backbone_file: Annotated[str | None, Option(help="Its model.safetensors, in place of a download.")] = None,
    batch_size: int = 8,
    learning_rate: float = 0.004,
    mixed_precision: Annotated[bool, Option(help="Use bfloat16 on hardware that has it.")] = True,
    group_by: options.GroupBy = "auto",
    images: options.Images = None,
    encoding: options.Encoding = None,
    split_file: options.SplitFile = None,
) -> None:
    """Train on labelled photos, and write a checked model.onnx and report.html."""
    started = time.monotonic()
    from crabsight.evaluation.tables import accuracy_table, points_table

    if malformed := [one for one in role or () if "=" not in one]:
        raise CrabsightError(f"--role {malformed[0]}: write it as CLASS=ROLE, such as A=body,female.")
    try:
        summary = crabsight.train(
            data,
            out,
            reading=crabsight.Reading(images, encoding, split_file, group_by),
            started=started,
            model=model,
            classes=tuple(filter(None, map(str.strip, classes.replace("\uff0c", ",").split(",")))),
            minutes=minutes,
            start=start,
            seed=seed,
            steps=steps,
            roles={name: traits for name, _, traits in (one.rpartition("=") for one in role or ())},
            input_size=input_size,
            backbone=backbone,
            backbone_file=backbone_file,
            batch_size=batch_size,
            learning_rate=learning_rate,
            mixed_precision=mixed_precision,
        )
    except KeyboardInterrupt:
        log.info("Stopped. Repeat the command to resume.")
        raise
    print_table(accuracy_table(summary))
    print_table(points_table(summary))
    log.info(f"Wrote {out / 'model.onnx'} ({summary['precision']}) and {out / 'report.html'}")


def export(
    run: Annotated[Path, Argument(help="The folder of a training run.")],
    out: Annotated[Path, Option(help="The ONNX file to write.")],
    precision: Annotated[
        Literal["float32", "bfloat16", "int8"] | None, Option(help="By default, the fastest that keeps the accuracy.")
    ] = None,
    data: Annotated[list[Path] | None, Option(help="The run's data, if it has moved; may be repeated.")] = None,
    images: options.Images = None,
) -> None:
    """Export a run again, and check it on this computer."""
    print_table(crabsight.export(run, out, precision=precision, data=data, images=images).table)

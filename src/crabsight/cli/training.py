"""Commands that need the training extra."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import crabsight
from crabsight.cli import options
from crabsight.cli.console import print_table, save_json
from crabsight.core.errors import log


def train(
    data: options.Data,
    out: Annotated[Path, Option(help="The run's folder. Repeat a command to resume it.")],
    model: Annotated[str | None, Option(help="One that `crabsight models` lists. By default, edge.")] = None,
    switch: Annotated[list[str] | None, Option(help="Change a part of a published model, as simam=off.")] = None,
    preset: options.Preset = "default",
    classes: options.Classes = "",
    minutes: options.Minutes = None,
    start: Annotated[
        str | None, Option("--from", help="bundled (the default for edge), spsd, imagenet, scratch or a run's folder.")
    ] = None,
    teacher: Annotated[Path | None, Option(help="A taught model, which labels the photos first.")] = None,
    seed: int = 0,
    steps: options.Steps = None,
    role: Annotated[list[str] | None, Option(help="Set a class's role, as A=body,female,precocious.")] = None,
    input_size: options.InputSize = None,
    backbone: Annotated[str | None, Option(help="A timm model, such as resnet18.")] = None,
    backbone_file: Annotated[str | None, Option(help="Its model.safetensors, in place of a download.")] = None,
    batch_size: options.BatchSize = None,
    learning_rate: options.LearningRate = None,
    mixed_precision: Annotated[bool, Option(help="Use bfloat16 on hardware that has it.")] = True,
    flip: Annotated[bool | None, Option("--flip/--no-flip", help="Whether photos are also shown mirrored.")] = None,
    rotation: Annotated[float | None, Option(help="Turn photos by up to this many degrees. By default, 180.")] = None,
    scale: Annotated[str | None, Option(help="The least and greatest zoom. By default 0.5,1.4; 1 is none.")] = None,
    colour: Annotated[float | None, Option(help="How strongly colours change, from 0 to 1, the default.")] = None,
    group_by: options.GroupBy = "auto",
    images: options.Images = None,
    encoding: options.Encoding = None,
    split_file: options.SplitFile = None,
) -> None:
    """Train on labelled photos, and write a checked model.onnx and report.html."""
    started = time.monotonic()
    from crabsight.evaluation.report import accuracy_table, points_table

    with _resumable():
        summary = crabsight.train(
            data,
            out,
            reading=crabsight.Reading(images, encoding, split_file, group_by),
            started=started,
            model=model,
            switches=options.pairs("--switch", switch, "simam=off"),
            preset=preset,
            classes=options.listed(classes),
            minutes=minutes,
            start=start,
            teacher=teacher,
            seed=seed,
            steps=steps,
            roles=options.pairs("--role", role, "A=body,female"),
            input_size=input_size,
            backbone=backbone,
            backbone_file=backbone_file,
            batch_size=batch_size,
            learning_rate=learning_rate,
            mixed_precision=mixed_precision,
            flip=flip,
            rotation=rotation,
            scale=None if scale is None else options.number_range("--scale", scale),
            colour=colour,
        )
    if not summary:  # one of torchrun's other processes
        return
    print_table(accuracy_table(summary))
    print_table(points_table(summary))
    log.info(f"Wrote {out / 'model.onnx'} ({summary['precision']}) and {out / 'report.html'}")


def export(
    run: options.Run,
    out: Annotated[Path, Option(help="The ONNX file to write.")],
    precision: Annotated[
        Literal["float32", "bfloat16", "int8"] | None, Option(help="By default, the fastest that keeps the accuracy.")
    ] = None,
    data: options.MovedData = None,
    images: options.Images = None,
) -> None:
    """Export a run again, and check it on this computer."""
    print_table(crabsight.export(run, out, precision=precision, data=data, images=images).table)


def prune(
    run: options.Run,
    out: Annotated[Path | None, Option(help="The pruned run's folder. By default, RUN-pruned.")] = None,
    ratio: Annotated[float | None, Option(help="Divide the FLOPs by this.")] = None,
    milliseconds: Annotated[float | None, Option(help="Or reach this time for a photo, on this computer.")] = None,
    max_loss: Annotated[float, Option(help="Points of validation AP that may be lost.")] = 2,
    method: Annotated[str, Option(help="depgraph, l1, lamp, slim or taylor.")] = "depgraph",
    uniform: Annotated[
        bool, Option("--uniform/--global", help="The same share from every layer, or the weakest anywhere.")
    ] = True,
    minutes: options.Minutes = None,
    steps: options.Steps = None,
    seed: int = 0,
    batch_size: options.BatchSize = None,
    learning_rate: options.LearningRate = None,
    json_file: options.Json = None,
    data: options.MovedData = None,
    images: options.Images = None,
) -> None:
    """Make a run narrower and faster. With no ratio or time, find the smallest within --max-loss."""
    started = time.monotonic()
    with _resumable():
        result = crabsight.prune(
            run,
            out,
            ratio=ratio,
            milliseconds=milliseconds,
            max_loss=max_loss,
            method=method,
            uniform=uniform,
            data=data,
            images=images,
            started=started,
            minutes=minutes,
            steps=steps,
            seed=seed,
            batch_size=batch_size,
            learning_rate=learning_rate,
        )
    print_table(result.pop("table"))
    save_json(json_file, result)
    log.info(f"Wrote model.onnx and report.html in {result['out']}")


def study(
    name: Annotated[
        str,
        Argument(
            help="ablation, ratios, methods, spsd-comparison, backbones, necks, alignment or rtnet-comparison. "
            "Several go as a,b."
        ),
    ],
    data: options.Data,
    out: Annotated[Path, Option(help="Studies in one folder share their split and their runs.")] = Path("runs/study"),
    seeds: Annotated[int, Option(min=1, max=100, help="How many times to train each row.")] = 1,
    steps: Annotated[int | None, Option(help="For each dense run. By default, 3000 or the paper's.")] = None,
    prune_steps: Annotated[int | None, Option(help="For each pruning. By default, a third as many.")] = None,
    preset: options.Preset = "default",
    classes: options.Classes = "",
    input_size: options.InputSize = None,
    batch_size: options.BatchSize = None,
    small: Annotated[bool, Option("--small", help="Use rtnet-small's narrow neck and head for R-TNET.")] = False,
    leaky: Annotated[
        bool, Option("--leaky", help="Add rows that augment before splitting, as the papers did.")
    ] = False,
    outside: Annotated[
        list[str] | None, Option(help="Add another detector to a comparison, as NAME=model.onnx or NAME=results.json.")
    ] = None,
    jobs: Annotated[int, Option(min=1, max=64, help="Runs to train at once. Several can share a large GPU.")] = 1,
    group_by: options.GroupBy = "auto",
    images: options.Images = None,
    encoding: options.Encoding = None,
    split_file: options.SplitFile = None,
) -> None:
    """Repeat an experiment of either paper on your photos. Repeat the command to resume it."""
    with _resumable():
        tables = crabsight.study(
            options.listed(name),
            data,
            out,
            reading=crabsight.Reading(images, encoding, split_file, group_by),
            seeds=seeds,
            leaky=leaky,
            outside=options.pairs("--outside", outside, "yolov8n=best.onnx"),
            jobs=jobs,
            steps=steps,
            prune_steps=prune_steps,
            preset=preset,
            classes=options.listed(classes),
            input_size=input_size,
            batch_size=batch_size,
            small=small,
        )
    for title, table in tables.items():
        print_table(table)
        log.info(f"See {out / title}.html")


def models(json_file: options.Json = None) -> None:
    """List the models, with their size as deployed for one class at 640 px."""
    sizes = crabsight.list_models()
    save_json(json_file, sizes)
    rows = ([name, f"{size['parameters']:,}", size["gflops"]] for name, size in sizes.items())
    print_table([["Model", "Parameters", "GFLOPs"], *rows])


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.info("Stopped. Repeat the command to resume.")
        raise

"""The command line: parse, call, print. Commands import what they need when they run, so that start-up is quick."""

import gc
import sys
from typing import Annotated

import typer

import crabsight
from crabsight.cli import commissioning, console, data, detecting, line, service, surveying, training

app = typer.Typer(
    help="Find crabs, their sex and their tails in photos, with a model trained on your own.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(detecting.demo, training.train, detecting.detect, detecting.evaluate),
    *(surveying.teach, surveying.survey, surveying.review),
    *(commissioning.camera, commissioning.calibrate, line.line, line.plc, commissioning.accept, commissioning.replay),
    detecting.serve,
    *(data.label, training.export, training.prune, detecting.bench, training.models, training.study),
):
    app.command()(command)
app.add_typer(data.app, name="data")
app.add_typer(service.app, name="service")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"crabsight {crabsight.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    status = console.run(app)
    gc.freeze()  # or leaving would collect every library's objects, which is a tenth of a short command
    sys.exit(status)

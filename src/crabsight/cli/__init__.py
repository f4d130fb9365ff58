"""The command line: parse, call, print. Commands import what they need when they run, so that start-up is quick."""

import sys

import typer

from crabsight.cli import console, data, detecting, line, training

app = typer.Typer(
    help="Find crabs, their sex and their tails in photos, with a model trained on your own.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(detecting.demo, training.train, detecting.detect, detecting.survey, detecting.evaluate),
    *(line.calibrate, line.line, line.plc, detecting.serve),
    *(data.label, training.export, training.prune, detecting.bench, training.models, training.study),
):
    app.command()(command)
app.add_typer(data.app, name="data")


def main() -> None:
    sys.exit(console.run(app))

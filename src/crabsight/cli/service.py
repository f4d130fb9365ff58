"""Commands for the line's Windows service."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated

from typer import Argument, Option, Typer

from crabsight.core.errors import CrabsightError, log

app = Typer(help="Run a line as a Windows service, which starts with the computer.", no_args_is_help=True)
Name = Annotated[str, Option(help="The service's name. Give each line its own.")]


@app.command()
def install(settings: Annotated[Path, Argument(help="The line's TOML file.")], name: Name = "crabsight") -> None:
    """Check the settings, then install and start the service."""
    from crabsight.conveyor.line import Line
    from crabsight.conveyor.settings import load_settings
    from crabsight.service.supervisor import log_file

    windows, chosen = _windows(), load_settings(settings)
    if not (chosen.source and chosen.is_live):
        raise CrabsightError(f"{settings}: a service needs a source that is a camera or a watched folder.")
    Line(chosen)
    windows.install(settings.absolute(), name)
    log.info(f"The service {name} is running. Its log is {log_file(settings.absolute())}")


@app.command()
def remove(name: Name = "crabsight") -> None:
    """Stop and remove the service. Its log and trace stay."""
    _windows().remove(name)


def _windows() -> ModuleType:
    if sys.platform != "win32":
        raise CrabsightError("That is for Windows. On Linux, use the systemd unit of docs/line.md.")
    return import_module("crabsight.service.windows")

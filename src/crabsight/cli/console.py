"""Messages, tables and exit statuses. Results go to standard output, and everything else to standard error."""

import io
import json
import logging
import os
import sys
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from crabsight.core.errors import CrabsightError, disk_error, log
from crabsight.core.files import results_to
from crabsight.core.i18n import tr, translate

DONE, PARTLY_DONE, NOTHING_DONE = 0, 1, 2
_PREFIXES = {logging.WARNING: tr("warning: "), logging.ERROR: tr("error: ")}


class _Messages(logging.Handler):
    errors = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.errors += record.levelno >= logging.ERROR
        prefix = translate(_PREFIXES.get(record.levelno, ""))
        with suppress(OSError):  # a log on a full disk must not stop a line
            print(prefix + _printable(translate(record.getMessage())), file=sys.stderr, flush=True)


def run(command: Callable[[], object]) -> int:
    """Run `command` and return its exit status, with a line in place of a traceback for whatever users can cause."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a GBK console lacks some characters
    log.addHandler(messages := _Messages())
    log.setLevel(logging.INFO)
    try:
        command()
    except SystemExit as exit_:
        if exit_.code:
            return int(exit_.code)
    except CrabsightError as error:
        log.error(error)
        return NOTHING_DONE
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would raise again
    except OSError as error:
        log.error(disk_error(error))
        return NOTHING_DONE
    finally:
        log.removeHandler(messages)
    return PARTLY_DONE if messages.errors else DONE


def save_json(path: Path | None, result: object) -> None:
    if path:
        with results_to(path) as file:
            print(json.dumps(result, indent=1), file=file)


def print_table(rows: Iterable[Iterable[object]]) -> None:
    cells = [[_printable(str(translate(cell))) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)).rstrip())
    print(end="\n" if cells else "")


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _printable(text: str) -> str:
    """A file or class name must not be able to move the cursor or forge a line."""
    return "".join(repr(letter)[1:-1] if unicodedata.category(letter) == "Cc" else letter for letter in text)

"""Messages, tables and exit statuses. Results go to standard output, and everything else to standard error."""

import io
import json
import logging
import os
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TextIO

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


class _Unblocked(io.TextIOBase):
    """Writes from a thread of its own, because a click in a Windows console holds up whatever prints to it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._writer = stream, ThreadPoolExecutor(1)

    def write(self, text: str) -> int:
        self._writer.submit(print, text, end="", file=self._stream, flush=True)
        return len(text)

    def close(self) -> None:
        self._writer.shutdown()


@contextmanager
def never_blocking() -> Iterator[None]:
    """For a command that others wait on, such as a line. What goes to a file or a pipe is written as ever."""
    with ExitStack() as stack:
        for stream, redirect in ((sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr)):
            if stream.isatty():
                stack.enter_context(redirect(stack.enter_context(_Unblocked(stream))))
        yield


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

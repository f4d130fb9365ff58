"""Keep a line running, and keep what it says."""

import logging
import subprocess
import sys
import threading
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import IO, cast

_LOG_BYTES, _OLD_LOGS = 10**7, 4
_RESTART_SECONDS, _STOP_SECONDS, _POLL_SECONDS = 2, 15, 0.2


def log_file(settings: Path) -> Path:
    return settings.with_suffix(".log")


def supervise(settings: Path, stop: threading.Event) -> None:
    """Until `stop` is set, start the line again whenever it ends, whatever its exit status."""
    log = logging.Logger("line")
    log.addHandler(handler := RotatingFileHandler(log_file(settings), "a", _LOG_BYTES, _OLD_LOGS, "utf-8"))
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    while not stop.is_set():
        log.info(f"The line has ended with status {_run_once(settings, stop, log)}.")
        stop.wait(_RESTART_SECONDS)
    handler.close()


def _run_once(settings: Path, stop: threading.Event, log: logging.Logger) -> int:
    def copy(output: IO[bytes]) -> None:
        for text in output:
            log.info(text.decode(errors="replace").rstrip())

    with subprocess.Popen(
        [sys.executable, "-P", "-X", "utf8", "-m", "crabsight.cli.supervised", "line", "--settings", str(settings)],
        cwd=settings.parent,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        creationflags=getattr(subprocess, "ABOVE_NORMAL_PRIORITY_CLASS", 0),
    ) as line:
        log.info(f"The line starts, as process {line.pid}.")
        (copying := threading.Thread(target=copy, args=[line.stdout])).start()
        while line.poll() is None and not stop.wait(_POLL_SECONDS):
            continue
        cast(IO[bytes], line.stdin).close()
        with suppress(subprocess.TimeoutExpired):
            line.wait(_STOP_SECONDS)
        line.kill()
        copying.join()
    return line.returncode

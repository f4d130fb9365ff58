"""The time and peak memory of a whole command. Linux only."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

# A child's peak starts from its parent's, so a small process in between does the measuring.
MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss // 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mebibytes:.0f} MiB"


def run_program(*command: object) -> Cost:
    """In a scratch folder, so give paths as `Path`."""
    words = [str(word.absolute() if isinstance(word, Path) else word) for word in command]
    with tempfile.TemporaryDirectory() as folder:
        return Cost(*map(float, subprocess.check_output([sys.executable, "-c", MEASURE, *words], cwd=folder).split()))


def run_command(*arguments: object) -> Cost:
    return run_program(sys.executable, "-m", "crabsight", *arguments)

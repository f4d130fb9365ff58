"""A line's results as JSON lines."""

import json
import os
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path

from crabsight.conveyor.results import LineResult
from crabsight.conveyor.settings import LineSettings
from crabsight.core.errors import log
from crabsight.core.files import results_to


def recorded(results: Generator[LineResult], settings: LineSettings) -> Iterator[LineResult]:
    """Pass results on, each after it is written to the settings' JSON file or else to standard output."""
    failing = False
    with closing(results), results_to(settings.json_file, append=settings.is_live) as file:
        for result in results:
            try:
                print(json.dumps(result), file=file, flush=True)
                failing = False
            except OSError as error:  # a full disk never stops a camera's line
                if not settings.is_live or isinstance(error, BrokenPipeError):
                    raise
                if not failing:
                    log.warning(f"{settings.json_file or 'Standard output'}: {error.strerror}. The line goes on.")
                failing = True
            yield result


def last_logged_id(path: Path) -> int:
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
        return max(map(int, re.findall(rb'\{"id": (\d+),', file.read())), default=0)
    return 0

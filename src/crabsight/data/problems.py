"""What can be wrong with a dataset."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from crabsight.core.errors import log
from crabsight.core.i18n import at_place, tr

_SHOWN_OF_A_KIND = 5


@dataclass(frozen=True)
class Problem:
    """An error costs a whole photo or label file. A warning costs at most a shape, or needs a person's eye."""

    severity: Literal["error", "warning"]
    kind: str
    file: str
    message: str  # the cause, then the remedy

    def __str__(self) -> str:
        return at_place(self.file, self.message)


def log_problems(problems: Sequence[Problem]) -> None:
    """Every error, and the first few warnings of each kind."""
    seen: Counter[str] = Counter()
    for problem in problems:
        if problem.severity == "error":
            log.error(problem)
            continue
        seen[problem.kind] += 1
        if seen[problem.kind] <= _SHOWN_OF_A_KIND:
            log.warning(problem)
    for kind, count in seen.items():
        if count > _SHOWN_OF_A_KIND:
            log.warning(
                tr(
                    "{count} more of the kind '{kind}'. `crabsight data check` lists them all.",
                    count=count - _SHOWN_OF_A_KIND,
                    kind=kind,
                )
            )

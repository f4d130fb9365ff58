"""From a trained run to a narrower, faster one, or to a refusal that says why."""

import hashlib
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NotRequired, TypedDict

from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike
from crabsight.core.locks import locked_folder
from crabsight.core.report import Section, write_report
from crabsight.core.scope import hold, job_scope
from crabsight.data.labels import spread
from crabsight.evaluation.metrics import EvaluationSummary
from crabsight.exporting.export import export_checked, trial_detector
from crabsight.exporting.latency import milliseconds_a_photo
from crabsight.exporting.report import report_run
from crabsight.models.families import FAMILIES
from crabsight.pruning.cutting import highest_ratio
from crabsight.pruning.importance import METHODS
from crabsight.pruning.latency_goal import LatencyPredictor
from crabsight.pruning.search import Search, Trial, cached_in
from crabsight.pruning.stages import Pruning
from crabsight.runs.folder import RunFolder
from crabsight.runs.photos import RunPhotos
from crabsight.runs.weights import Model
from crabsight.runtime.detector import Detector
from crabsight.training import distributed
from crabsight.training.budget import Budget
from crabsight.training.settings import Settings, require_positive
from crabsight.training.train import open_loop

_TIME_NOISE = 1.05
_COLUMNS = ("Ratio", "Parameters", "GFLOPs", "AP50", "AP")


class PruneResult(TypedDict):
    out: str
    before: dict[str, float]  # parameters, gflops, AP50, AP and milliseconds
    after: dict[str, float]
    table: NotRequired[list[list[str]]]
    validation: EvaluationSummary


@dataclass(frozen=True)
class Goal:
    """With neither a ratio nor a time, the goal is the smallest network within `max_loss`."""

    ratio: float | None = None  # FLOPs before, divided by FLOPs after
    milliseconds: float | None = None  # for a photo, on this computer
    max_loss: float = 2  # of validation AP

    def __post_init__(self) -> None:
        require_positive(self, "milliseconds")
        if self.ratio is not None and self.milliseconds:
            raise CrabsightError("Give either --ratio or --milliseconds, not both.")
        if self.ratio is not None and not self.ratio > 1:
            raise CrabsightError(f"--ratio is {self.ratio}. It divides the FLOPs, so give a number above 1.")
        if not 0 <= self.max_loss <= 100:
            raise CrabsightError(f"--max-loss is {self.max_loss}. Give points of AP, from 0 to 100.")


@job_scope()
def prune(
    run: PathLike,
    out: PathLike | None = None,
    *,
    ratio: float | None = None,
    milliseconds: float | None = None,
    max_loss: float = Goal.max_loss,
    method: str = "depgraph",
    uniform: bool = True,
    data: PathLike | Sequence[PathLike] | None = None,
    images: PathLike | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    started: float | None = None,
) -> PruneResult:
    """Prune `run` into the folder `out`, or resume there, and return the figures before and after.

    The options are those of docs/pruning.md. `run` is never changed.
    """
    started, goal, source = started or time.monotonic(), Goal(ratio, milliseconds, max_loss), RunFolder(Path(run))
    target = RunFolder(Path(out or f"{source.path.resolve()}-pruned"))
    distributed.require_single_process("prune")
    source.read()
    settings = Settings(
        start=str(source.path.resolve()),
        minutes=minutes,
        steps=steps,
        seed=seed,
        batch_size=batch_size,
        learning_rate=learning_rate,
    )
    dense = Model.load(source.weights)
    exported = Detector(source.model).info if source.model.exists() else replace(dense.info, precision="int8")
    highest = _reachable(dense, method, goal)
    hold(locked_folder(target.path))
    target.refuse_if_taken()
    photos = RunPhotos.of_run(source, dense.info, data, images)
    # The goal is left out, so that trying another one reuses the sparse training.
    identity = {"method": method, "uniform": uniform, "run": hashlib.sha256(source.weights.read_bytes()).hexdigest()}
    target.begin({"settings": asdict(settings) | identity, **photos.description()})

    budget = Budget.of(dense, photos, settings.seconds, started, exports=2)
    # A resumed run must judge on the same photos, although it would time them differently.
    count = int(cached_in(target.stages / "validation-photos.txt", lambda: len(budget.validation)))
    budget = replace(budget, validation=spread(photos.validation, count))
    with open_loop(target, photos, budget, dense.info, settings) as loop:
        search = Search(
            Pruning(dense, loop, method, uniform), budget, settings.steps_for(len(photos.training)), target.stages
        )
        if goal.milliseconds:
            ratio = search.for_time(
                goal.milliseconds, LatencyPredictor(dense, exported.precision, budget.validation), highest
            )
        before, trials = search.run(ratio, highest, goal.max_loss)
    return _finish(target, budget, goal, before, trials)


def _reachable(dense: Model, method: str, goal: Goal) -> float:
    if method not in METHODS:
        raise CrabsightError(f"There is no method {method!r}. Choose from: {', '.join(METHODS)}.")
    if not FAMILIES[dense.network.config.family].prunable:
        names = [name for family in FAMILIES.values() if family.prunable for name in family.models]
        raise CrabsightError(f"Only {', '.join(names)} can be pruned. For a lighter R-TNET, train rtnet-small.")
    dense.network.fold()
    highest = int(100 * highest_ratio(dense.network)) / 100
    if (goal.ratio or 1.01) > highest:
        raise CrabsightError(f"That cannot be reached: with every layer at its narrowest, the ratio is {highest:g}.")
    return highest


def _finish(target: RunFolder, budget: Budget, goal: Goal, before: Trial, trials: Sequence[Trial]) -> PruneResult:
    least_ap = before.figures["AP"] - goal.max_loss
    passed = [trial for trial in trials if trial.figures["AP"] >= least_ap]
    rows = [_row(trial, before, "within the loss" if trial in passed else "refused") for trial in trials]
    tried = Section(
        "Trials",
        f"Networks on {len(budget.validation)} validation photos. At most {goal.max_loss:g} AP may be lost.",
        [[*_COLUMNS, "Verdict"], _row(before, before, "before"), *rows],
    )
    if not passed:
        write_report(target.report, "Pruning refused", [tried])
        loss = before.figures["AP"] - max(trial.figures["AP"] for trial in trials)
        raise CrabsightError(
            f"Pruning loses {loss:.1f} AP, over the {goal.max_loss:g} allowed, so keep the dense run. Ask for less, "
            f"train longer into another --out, or repeat with a higher --max-loss. See {target.report}"
        )

    after = min(passed, key=lambda trial: trial.figures["gflops"])
    log.info("Exporting, and timing both models.")
    # Less a hundredth, so that rounding cannot refuse float32 where the network itself passed.
    exported = export_checked(
        after.model, budget.calibration, budget.validation, target.model, least_ap=least_ap - 0.01
    )
    precision = exported.info.precision
    # At one threshold, because that decides how many crops a photo gets.
    dense = trial_detector(replace(before.model, info=exported.info), precision, budget.calibration[:8])
    times = milliseconds_a_photo([dense, Detector(target.model)], budget.validation)
    if goal.milliseconds and times[1] > _TIME_NOISE * goal.milliseconds:
        target.model.unlink()
        raise CrabsightError(
            f"The pruned model takes {times[1]:.2f} ms in {precision}, the fastest precision that keeps its accuracy. "
            "Ask for that time, allow a higher --max-loss, or repeat when the computer is idle."
        )
    table = [
        [*_COLUMNS, "ms a photo"],
        *(_row(trial, before, f"{ms:.2f}") for trial, ms in zip((before, after), times, strict=True)),
    ]
    section = Section("Before and after", f"Timed in turns on this computer, both in {precision}.", table)
    summary = report_run(target, exported, before=[section, tried])
    after.model.save(target.weights)
    shutil.rmtree(target.stages)  # which marks the run as finished
    figures = {
        name: trial.figures | {"milliseconds": round(ms, 3)}
        for name, trial, ms in zip(("before", "after"), (before, after), times, strict=True)
    }
    return {
        "out": str(target.path),
        "before": figures["before"],
        "after": figures["after"],
        "table": table,
        "validation": summary,
    }


def _row(trial: Trial, before: Trial, last: str) -> list[str]:
    parameters, flops, ap50, ap = trial.figures.values()
    return [
        f"{before.figures['gflops'] / flops:.2f}",
        f"{parameters:,}",
        f"{flops:.3f}",
        f"{ap50:.1f}",
        f"{ap:.1f}",
        last,
    ]

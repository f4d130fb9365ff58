"""Which ratios to try, and trying them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from crabsight.core.errors import log
from crabsight.core.files import write_file
from crabsight.models.size import deployed_parameters, gflops
from crabsight.pruning.latency_goal import LatencyPredictor, ratio_for
from crabsight.pruning.stages import Pruning, sparse_share
from crabsight.runs.weights import Model
from crabsight.training.budget import Budget

_TRIALS = 4  # of a search, each of which halves the range of ratios


@dataclass(frozen=True, eq=False)
class Trial:
    model: Model
    figures: dict[str, float]  # parameters, gflops, AP50 and AP


@dataclass(frozen=True)
class Search:
    pruning: Pruning
    budget: Budget
    steps: int
    stages: Path  # the folder that keeps what has been trained

    def for_time(self, milliseconds: float, predictor: LatencyPredictor, highest: float) -> float:
        def find() -> float:
            # The narrowest network is the same whatever is trained, so an impossible time is refused at once.
            predictor.require(milliseconds, self.pruning.cut(self.pruning.dense, highest))
            return ratio_for(milliseconds, predictor, partial(self.pruning.cut, self._prepared()), highest)

        return cached_in(self.stages / f"ratio-for-{milliseconds:g}-ms.txt", find)

    def run(self, wanted: float | None, highest: float, max_loss: float) -> tuple[Trial, list[Trial]]:
        """Try the ratio `wanted`, or else halve the range of those that might stay within `max_loss`."""
        before, prepared, trials = self._scored(self.pruning.dense), self._prepared(), []
        count, low, high = 1 if wanted else _TRIALS, 1.0, highest
        steps = max(1, round(self.steps * (1 - sparse_share(self.pruning.method)) / count))
        for index in range(count):
            ratio = wanted or (low * high) ** 0.5
            file = self.stages / f"{ratio:.3f}x.safetensors"
            plan = partial(self.budget.progress, steps, 1 / (count - index))
            trials.append(self._scored(self.pruning.recover(prepared, ratio, plan, file)))
            loss = before.figures["AP"] - trials[-1].figures["AP"]
            log.info(f"At {ratio:.2f}x, validation AP changes by {-loss:+.1f}.")
            low, high = (ratio, high) if loss <= max_loss else (low, ratio)
        return before, trials

    def _prepared(self) -> Model:
        share = sparse_share(self.pruning.method)
        progress = partial(self.budget.progress, max(1, round(share * self.steps)), share)
        return self.pruning.prepare(progress, self.stages / "sparse.safetensors")

    def _scored(self, model: Model) -> Trial:
        roi = model.info.preprocess.roi  # of a cascade, only the network that reads crops is pruned
        size = {
            "parameters": deployed_parameters(model.network),
            "gflops": gflops(model.network, roi.size if roi and roi.strides else model.info.preprocess.input_size),
        }
        return Trial(model, size | self.pruning.loop.score(model))


def cached_in(file: Path, measure: Callable[[], float]) -> float:
    if not file.exists():
        write_file(file, str(measure()))
    return float(file.read_bytes())

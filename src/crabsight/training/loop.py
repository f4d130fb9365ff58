"""The schedule of a run: learning rate, validation, checkpoints and progress."""

import itertools
import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from crabsight.core.errors import log
from crabsight.training.settings import Settings
from crabsight.training.trainer import Trainer
from crabsight.training.views import Views
from crabsight.training.weights import Model, read_tensors, write_tensors

_WARM_UP_STEPS = 60
_DECAY_SHARE = 0.7  # the learning rate holds, then falls in a line over this much of the run
_MOSAIC_SHARE = 0.9  # the rest of the run sees whole photos, as detection will
_SAVE_EVERY, _TELL_EVERY = 15, 20  # seconds


@dataclass
class Progress:
    """A run ends when either its steps or its seconds are used up. Its schedule follows whichever is further on."""

    steps: int
    seconds: float | None
    validations: int
    step: int = 0
    elapsed: float = 0
    recent_losses: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)

    @property
    def fraction(self) -> float:
        return min(1, max(self.step / self.steps, self.elapsed / self.seconds if self.seconds else 0))


def fit(
    trainer: Trainer,
    views: Views,
    settings: Settings,
    progress: Progress,
    validate: Callable[[Model], dict[str, float]],
    checkpoint: Path,
) -> Progress:
    """Train to the end of `progress`, or of the one in `checkpoint` if that file exists."""
    if checkpoint.exists():
        state, metadata = read_tensors(checkpoint)
        trainer.restore(state)
        progress = Progress(**json.loads(metadata["progress"]))
        log.info(f"Resuming from step {progress.step}.")
    origin, saved, told = time.monotonic() - progress.elapsed, progress.elapsed, progress.elapsed
    for step in itertools.count(progress.step):
        if (fraction := progress.fraction) == 1:
            break
        # A batch depends on the seed and the step alone, so there is no random state to save.
        rng = np.random.default_rng([settings.seed, step])
        images, targets = views.batch(settings.batch_size, rng, mosaic=fraction < _MOSAIC_SHARE)
        rate = settings.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1, (1.01 - fraction) / _DECAY_SHARE)
        losses = trainer.step(images, targets, rate, averaging=max(0.001, 20 / (step + 20)))
        for name, loss in (losses or {}).items():
            progress.recent_losses[name] = 0.98 * progress.recent_losses.get(name, loss) + 0.02 * loss
        progress.step, progress.elapsed = step + 1, time.monotonic() - origin

        if progress.fraction * progress.validations >= len(progress.history) + 1 and progress.recent_losses:
            losses = {name: round(loss, 4) for name, loss in progress.recent_losses.items()}
            progress.history.append({"step": progress.step, "loss": losses, "validation": validate(trainer.average)})
        finished = progress.fraction == 1
        if finished or progress.elapsed - saved >= _SAVE_EVERY:
            write_tensors(checkpoint, trainer.state(), {"progress": json.dumps(asdict(progress))})
            saved = progress.elapsed
        if finished or progress.elapsed - told >= _TELL_EVERY:
            log.info(_status(progress))
            told = progress.elapsed
    return progress


def _status(progress: Progress) -> str:
    minutes, seconds = divmod(round(progress.elapsed * (1 / progress.fraction - 1)), 60)
    validation = f"  validation AP {progress.history[-1]['validation']['AP']:.1f}" if progress.history else ""
    loss = sum(progress.recent_losses.values())
    return f"{progress.fraction:4.0%}  step {progress.step}  loss {loss:.3f}{validation}  {minutes}:{seconds:02d} left"

"""The training loop: validation, checkpoints and progress."""

import itertools
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from safetensors.torch import load, save

from crabsight.core.errors import log
from crabsight.core.photos import read_photo
from crabsight.data.labels import LabelledPhoto
from crabsight.evaluation.metrics import Evaluation
from crabsight.models.losses.inputs import Loss
from crabsight.runs.weights import Model, read_tensors, write_tensors
from crabsight.training import distributed
from crabsight.training.data.augment import Augmenter
from crabsight.training.data.loader import build_dataloader, workers_for
from crabsight.training.hardware import choose_device
from crabsight.training.settings import Settings
from crabsight.training.trainer import Trainer

_CHECKPOINT_SECONDS, _LOG_SECONDS = 15, 20  # seconds
_PREVIEW_SCORE = 0.4
_WORK_PER_CHECKPOINT = 30  # a large network is saved less often, so that saving takes at most one part in this many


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
    preview: dict[str, Any] | None = None  # a validation photo's `path`, and the `detections` at the last validation

    @property
    def fraction(self) -> float:
        return self.fraction_at(self.step)

    def fraction_at(self, step: int) -> float:
        return min(1, max(step / self.steps, self.elapsed / self.seconds if self.seconds else 0))


@dataclass(frozen=True)
class TrainLoop:
    """The data and settings that a network is fitted with."""

    augmenter: Augmenter
    validation: Sequence[LabelledPhoto]
    settings: Settings
    on_progress: Callable[[Progress], None] | None = None  # after every step

    def fit(self, model: Model, progress: Progress, checkpoint: Path, losses: Sequence[Loss] = ()) -> Model:
        """Train to the end of `progress`, or of the one in `checkpoint` if that file exists."""
        device = choose_device()
        trainer = Trainer(model, self.settings, device, losses)
        log.info(f"Training on {device.type.upper()} in {'bfloat16' if trainer.bfloat16 else 'float32'}.")
        if distributed.world_size() > 1:
            each = distributed.local_batch_size(self.settings.recipe.batch_size)
            log.info(f"{distributed.world_size()} processes share each batch, with {each} images each.")
        progress = _resumed(trainer, progress, checkpoint)
        steps = ((step, progress.fraction_at(step)) for step in itertools.count(progress.step))
        batches = build_dataloader(self.augmenter, self.settings.recipe, self.settings.seed, steps, workers_for(device))
        origin, saved, logged = time.monotonic() - progress.elapsed, progress.elapsed, progress.elapsed
        saving = 0.0  # seconds that the last checkpoint took
        while progress.fraction < 1:
            for name, loss in (trainer.step(next(batches), progress.step, progress.fraction) or {}).items():
                progress.recent_losses[name] = 0.98 * progress.recent_losses.get(name, loss) + 0.02 * loss
            progress.step += 1
            progress.elapsed = float(distributed.broadcast(b"%f" % (time.monotonic() - origin)))
            if not distributed.is_main_process():
                continue

            if progress.fraction * progress.validations >= len(progress.history) + 1 and progress.recent_losses:
                recent = {name: round(loss, 4) for name, loss in progress.recent_losses.items()}
                progress.history.append(
                    {"step": progress.step, "loss": recent, "validation": self.score(trainer.ema_model)}
                )
                if self.on_progress:
                    progress.preview = self._preview(trainer.ema_model)
            if self.on_progress:
                self.on_progress(progress)
            finished = progress.fraction == 1
            if finished or progress.elapsed - saved >= max(_CHECKPOINT_SECONDS, _WORK_PER_CHECKPOINT * saving):
                before = time.monotonic()
                write_tensors(checkpoint, trainer.state_dict(), {"progress": json.dumps(asdict(progress))})
                saved, saving = progress.elapsed, time.monotonic() - before
            if finished or progress.elapsed - logged >= _LOG_SECONDS:
                log.info(_status(progress))
                logged = progress.elapsed
        trained_on = model.info.trained_on | {"steps": progress.step, "history": progress.history}
        return replace(trainer.ema_model, info=replace(model.info, trained_on=trained_on))

    def _preview(self, model: Model) -> dict[str, Any]:
        path = max(self.validation, key=lambda photo: len(photo.objects)).path
        found = model.predict(read_photo(path, model.info.preprocess.decode_size), _PREVIEW_SCORE)
        return {"path": str(path), "detections": found.as_records()}

    def score(self, model: Model) -> dict[str, float]:
        """AP50 and AP on the validation photos."""
        by_threshold = Evaluation.run(model.predict, model.info, self.validation).ap[0]
        return {"AP50": round(float(by_threshold[0]), 2), "AP": round(float(by_threshold.mean()), 2)}


def _resumed(trainer: Trainer, fresh: Progress, checkpoint: Path) -> Progress:
    """Put every process where the main one's checkpoint left off, or else on its `fresh` schedule."""
    state, metadata = read_tensors(checkpoint) if distributed.is_main_process() and checkpoint.exists() else ({}, {})
    progress = Progress(
        **json.loads(distributed.broadcast(metadata.get("progress", json.dumps(asdict(fresh))).encode()))
    )
    if progress.step:
        trainer.load_state_dict(load(distributed.broadcast(save(state))) if distributed.world_size() > 1 else state)
        log.info(f"Resuming from step {progress.step}.")
    return progress


def _status(progress: Progress) -> str:
    minutes, seconds = divmod(round(progress.elapsed * (1 / progress.fraction - 1)), 60)
    validation = f"  validation AP {progress.history[-1]['validation']['AP']:.1f}" if progress.history else ""
    loss = sum(progress.recent_losses.values())
    return f"{progress.fraction:4.0%}  step {progress.step}  loss {loss:.3f}{validation}  {minutes}:{seconds:02d} left"

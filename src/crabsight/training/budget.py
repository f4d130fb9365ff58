"""Sharing a command's minutes between training and the checks that follow it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crabsight.core.errors import log
from crabsight.data.labels import LabelledPhoto, spread
from crabsight.evaluation.metrics import Evaluation
from crabsight.exporting.export import CALIBRATION_PHOTOS
from crabsight.runs.photos import RunPhotos
from crabsight.runs.weights import Model
from crabsight.training.loop import Progress

_VALIDATIONS = 10
_FEWEST_PHOTOS = 8
# Passes of the network that export costs, for each photo, at the speed of PyTorch.
_A_VALIDATION_PHOTO, _A_CALIBRATION_PHOTO = 7, 3
_CHECKING_SHARE = 0.3  # of the minutes; beyond it, export checks on fewer photos


@dataclass(frozen=True)
class Budget:
    validation: Sequence[LabelledPhoto]
    calibration: Sequence[LabelledPhoto]
    seconds: float | None = None  # of the whole command
    deadline: float = 0  # the `time.monotonic()` at which training must end
    a_photo: float = 0  # seconds

    @classmethod
    def of(cls, model: Model, photos: RunPhotos, seconds: float | None, started: float, exports: int = 1) -> Budget:
        """Judged by timing a few photos on this computer."""
        whole = cls(photos.validation, spread(photos.training, CALIBRATION_PHOTOS))
        if seconds is None:
            return whole
        a_photo = _seconds_a_photo(model, photos.validation)
        share = _CHECKING_SHARE * seconds / (a_photo * exports * whole._passes)
        fewer = (
            spread(part, max(_FEWEST_PHOTOS, int(share * len(part)))) for part in (whole.validation, whole.calibration)
        )
        fitted = cls(*fewer)  # type: ignore[arg-type]
        closing = 0.01 * seconds + exports * (8 + a_photo * fitted._passes + _seconds_to_export(model))
        if started + 0.9 * seconds - closing < time.monotonic():
            log.warning(
                "Reading and exporting alone will take about all of these minutes, so the run may overrun them."
            )
        return replace(fitted, seconds=seconds, deadline=started + seconds - closing, a_photo=a_photo)

    @property
    def _passes(self) -> int:
        return _A_VALIDATION_PHOTO * len(self.validation) + _A_CALIBRATION_PHOTO * len(self.calibration)

    def progress(self, steps: int, share: float = 1) -> Progress:
        """A stretch of training of at most `steps`, and at most `share` of the time that is left."""
        if self.seconds is None:
            return Progress(steps, None, min(_VALIDATIONS, steps // 100 + 1))
        seconds = share * max(self.deadline - time.monotonic(), 0.1 * share * self.seconds)
        affordable = int(0.04 * seconds / (self.a_photo * len(self.validation)))
        return Progress(steps, seconds, max(1, min(_VALIDATIONS, affordable)))


def _seconds_a_photo(model: Model, photos: Sequence[LabelledPhoto]) -> float:
    times = []
    for photo in spread(photos, _FEWEST_PHOTOS):
        before = time.monotonic()
        Evaluation.run(model.predict, model.info, [photo])
        times.append(time.monotonic() - before)
        if len(times) > 1 and sum(times) > 2:
            break
    return float(np.mean(times[1:] or times))  # the first call warms up


def _seconds_to_export(model: Model) -> float:
    """Tracing, quantising and compiling, which grow with the weights rather than with the photos."""
    return 1.5e-6 * sum(parameter.numel() for parameter in model.network.parameters())

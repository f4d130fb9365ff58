"""Finding the FLOPs ratio at which a network meets a time on this computer."""

import statistics
from collections.abc import Callable, Sequence
from functools import partial

from crabsight.core.errors import CrabsightError, log
from crabsight.data.labels import LabelledPhoto, spread
from crabsight.exporting.export import trial_detector
from crabsight.exporting.latency import TIMED_PHOTOS, batches_seen, for_each, median_milliseconds
from crabsight.runs.weights import Model
from crabsight.runtime.detector import Detector
from crabsight.runtime.model_info import Precision

_HALVINGS = 4
_HEADROOM = 0.97  # the search aims this far under, so that noise does not tip the result over


class LatencyPredictor:
    """Predicts the time of a whole `Detector` call for cut networks, which cannot find anything until they recover.

    It times a network on the views that these photos need, and adds what the dense model spends outside its network.
    """

    def __init__(self, dense: Model, precision: Precision, photos: Sequence[LabelledPhoto]) -> None:
        self._precision, self._photos = precision, spread(photos, TIMED_PHOTOS)
        self.dense = trial_detector(dense, precision, self._photos)
        self._decoded = [self.dense.read(photo.path) for photo in self._photos]
        self._batches = [batch for photo in self._decoded for batch in batches_seen(self.dense, photo)]
        self._dense_times: list[float] = []

    def predict(self, narrow: Model) -> float:
        cut_detector = trial_detector(narrow, self._precision, self._photos)
        whole, dense, cut = median_milliseconds(
            [
                partial(for_each, self.dense, self._decoded),
                *(partial(self._run_networks, detector) for detector in (self.dense, cut_detector)),
            ]
        )
        self._dense_times.append(whole / len(self._photos))
        # As a share of the dense model's usual time, so that a computer whose speed wanders gives steady answers.
        return (whole - dense + cut) / whole * statistics.median(self._dense_times)

    def _run_networks(self, detector: Detector) -> None:
        for stage, images in self._batches:
            detector.networks[stage](images)

    def require(self, milliseconds: float, narrowest: Model) -> None:
        if (fastest := self.predict(narrowest)) > milliseconds:
            raise CrabsightError(
                f"{milliseconds:g} ms cannot be reached on this computer: the narrowest network takes "
                f"{fastest:.2f} ms. Ask for more than that, or train with a smaller --input-size."
            )
        if (dense := self._dense_times[-1]) <= milliseconds:
            raise CrabsightError(f"The dense model takes only {dense:.2f} ms here, so keep it, or ask for less.")


def ratio_for(milliseconds: float, predictor: LatencyPredictor, cut: Callable[[float], Model], highest: float) -> float:
    """About the lowest ratio, up to `highest`, whose network takes at most `milliseconds` a photo."""
    low, high = 1.0, highest
    for _ in range(_HALVINGS):
        middle = (low * high) ** 0.5
        log.info(f"At {middle:.2f}x, a photo takes {(predicted := predictor.predict(cut(middle))):.2f} ms.")
        low, high = (low, middle) if predicted <= _HEADROOM * milliseconds else (middle, high)
    return high

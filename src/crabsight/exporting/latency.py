"""Timing exported networks on this computer."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from crabsight.core.arrays import Array
from crabsight.core.photos import Photo
from crabsight.data.labels import LabelledPhoto, spread
from crabsight.runtime.detector import Detector
from crabsight.runtime.pipeline import Pipeline

TIMED_PHOTOS = 6
_FEWEST_ROUNDS, _MOST_ROUNDS, _SECONDS = 3, 40, 1


def median_milliseconds(calls: Sequence[Callable[[], object]]) -> list[float]:
    """The time of each call. They take turns, so that a busy moment slows them all alike."""
    rounds: list[list[float]] = []
    end = time.perf_counter() + _SECONDS
    while len(rounds) < _FEWEST_ROUNDS or (len(rounds) < _MOST_ROUNDS and time.perf_counter() < end):
        rounds.append([])
        for call in calls:
            start = time.perf_counter()
            call()
            rounds[-1].append(1000 * (time.perf_counter() - start))
    return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]  # the first round compiles


def milliseconds_a_photo(detectors: Sequence[Detector], photos: Sequence[LabelledPhoto]) -> list[float]:
    """From a decoded photo to its detections, for models that share their preprocessing."""
    decoded = [detectors[0].read(photo.path) for photo in spread(photos, TIMED_PHOTOS)]
    calls = [partial(for_each, detector, decoded) for detector in detectors]
    return [total / len(decoded) for total in median_milliseconds(calls)]


def batches_seen(detector: Detector, photo: Photo) -> list[tuple[int, Array]]:
    """All that its networks are shown of one photo, each batch with its network's index."""
    batches = []

    def noting(stage: int, images: Array) -> Sequence[Array]:
        batches.append((stage, images))
        return detector.networks[stage](images)

    Pipeline(detector.info, [partial(noting, stage) for stage in range(len(detector.networks))]).predict(
        photo, detector.info.threshold
    )
    return batches


def for_each(call: Callable[[Any], object], inputs: Sequence[object]) -> None:
    for argument in inputs:
        call(argument)

"""How fast a model runs on this computer."""

import time
from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np

from crabsight.core.arrays import Pixels
from crabsight.core.errors import CrabsightError
from crabsight.core.files import PathLike, as_paths
from crabsight.core.photos import read_photo
from crabsight.runtime.backends import BACKENDS
from crabsight.runtime.detector import Detector
from crabsight.runtime.sources import list_sources
from crabsight.simulation.scenes import draw_scene, scatter_crabs

_FRAMES = 8


class BenchResult(TypedDict):
    backend: str
    precision: str
    median_ms: float
    p99_ms: float


def time_calls(call: Callable[[Pixels], object], frames: Sequence[Pixels], seconds: float) -> list[float]:
    """Milliseconds for each call, going round `frames` for about `seconds` after one round to warm up."""
    for frame in frames:
        call(frame)
    times: list[float] = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or not times:
        for frame in frames:
            start = time.perf_counter()
            call(frame)
            times.append(1000 * (time.perf_counter() - start))
    return times


def bench(
    model: PathLike | None = None, photos: PathLike | Sequence[PathLike] = (), *, seconds: float = 3, threads: int = 0
) -> list[BenchResult]:
    """For each back end, the time from a frame in memory to its detections.

    The frames are the first few of `photos`, or else drawn ones of 1280x960 with a crab in each.
    """
    sources, errors = list_sources(as_paths(photos))
    if errors:
        raise errors[0]
    paths = [source.path for source in sources if not source.is_video][:_FRAMES]
    if photos and not paths:
        raise CrabsightError("There are only videos here. Give photos to time.")
    rng = np.random.default_rng(0)
    drawn = (draw_scene(scatter_crabs(1, 1280, 960, rng), 1280, 960, rng)[0] for _ in range(_FRAMES))
    frames = [read_photo(path).pixels for path in paths] or list(drawn)
    results: list[BenchResult] = []
    for backend in BACKENDS:
        detector = Detector(model, backend=backend, threads=threads)
        median, slow = np.percentile(time_calls(detector, frames, seconds), [50, 99]).round(2).tolist()
        results.append({"backend": backend, "precision": detector.info.precision, "median_ms": median, "p99_ms": slow})
    return results

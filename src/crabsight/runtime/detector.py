"""The detector that users call."""

import copy
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.detections import Detections
from crabsight.core.errors import CrabsightError
from crabsight.core.files import PathLike
from crabsight.core.photos import ImageLike, Photo, as_photo, read_photo
from crabsight.runtime.backends import CORES, Backend, OnnxRuntime, is_tiny, open_model
from crabsight.runtime.body_width import body_span
from crabsight.runtime.model_info import SHIPPED_MODELS
from crabsight.runtime.pipeline import Pipeline
from crabsight.runtime.taught import TaughtPipeline

_MOST_WORKERS = 4  # a fifth of a detection is Python, which threads cannot share


class Detector:
    """A model file, or a shipped model: "bundled" is fast, and "general" accurate. Threads may share one.

    `backend` is "openvino" or "onnxruntime", and by default suits the model. `threads` limits the cores used.
    """

    def __init__(self, path: PathLike | None = None, *, backend: str | None = None, threads: int = 0) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise CrabsightError(
                f'The model is a {type(path).__name__}. Give the path of a model.onnx, "bundled" or "general".'
            )
        if not isinstance(threads, int) or threads < 0:
            raise CrabsightError(f"threads is {threads!r}. Give a whole number, or 0 for as many as help.")
        name = "bundled" if path is None else os.fspath(path)
        self.is_shipped, self.path = name in SHIPPED_MODELS, SHIPPED_MODELS.get(name, Path(name))
        self.info, networks = open_model(self.path, backend, threads)
        self.workers = min(threads or CORES, _MOST_WORKERS)  # photos that are worth working on at once
        self._use(networks, threading.Lock())  # OpenVINO has one set of buffers, and either runtime takes every core

    def _use(self, networks: list[Backend], lock: AbstractContextManager[object]) -> None:
        self.networks, self.backend, self._lock = networks, networks[0].name, lock
        self._pipeline = (TaughtPipeline if self.info.taught else Pipeline)(self.info, networks)

    def concurrent(self) -> Detector:
        """The same model for several threads at once. A tiny one does more on a core a photo than on two in turn.

        The first call takes as long as loading the model. Other models give themselves.
        """
        return self._single_threaded or self

    @cached_property
    def _single_threaded(self) -> Detector | None:
        on_cpu = [network for network in self.networks if isinstance(network, OnnxRuntime) and not network.uses_cuda]
        if on_cpu != self.networks or not is_tiny(self.info) or self.workers == 1:
            return None
        with ThreadPoolExecutor() as pool:
            (other := copy.copy(self))._use([*pool.map(OnnxRuntime.single_threaded, on_cpu)], nullcontext())
        return other

    @property
    def is_slow(self) -> bool:
        """Whether it is `general` or taught from that, and so takes a fifth of a second or more."""
        return "dinov2" in str(self.info.trained_on.get("backbone")) or self.info.taught is not None

    @classmethod
    def of(cls, model: Detector | PathLike | None, default: str = "bundled") -> Detector:
        return model if isinstance(model, Detector) else cls(default if model is None else model)

    def __call__(self, image: ImageLike | Photo, min_score: float | None = None) -> Detections:
        """Detect in a photo's path or bytes, a PIL image, or an RGB or grey array.

        `min_score` defaults to the model's own threshold.
        """
        if min_score is None:
            min_score = self.info.threshold
        elif not (isinstance(min_score, int | float | np.floating) and 0 <= min_score <= 1):
            raise CrabsightError(f"The minimum score is {min_score!r}. Give a number from 0 to 1.")
        photo = as_photo(image, self.info.preprocess.decode_size)
        with self._lock:
            return self._pipeline.predict(photo, min_score)

    def others(
        self, pixels: Pixels, min_score: float, expected: Array, only: Array | None = None
    ) -> tuple[Detections, Array]:
        """For following crabs: all but those that are still at the (n, 4) `expected` boxes, and (n,) which are.

        With the boxes `only`, a cascade looks nowhere else for new ones.
        """
        with self._lock:
            return self._pipeline.predict_others(pixels, min_score, expected, only)

    def at(self, photo: Photo, boxes: Array, min_score: float, known: Array | None = None) -> Detections:
        """What a cascade reads when it is shown these (n, 4) `boxes`, but for the bodies at `known` ones."""
        with self._lock:
            return self._pipeline.predict_at(photo, boxes, min_score, known)

    def body_span(self, pixels: Pixels, box: Array) -> Array:
        """(2, 2): the ends of the width of the body in `box`, whichever way it lies."""
        with self._lock:
            return body_span(box, partial(self._pipeline.turned_boxes, pixels))

    def warmup(self) -> None:
        """Compile the networks for crops now, which would otherwise delay the first crab."""
        preprocess = self.info.preprocess
        crops = zip(self.networks[1:], preprocess.crop_networks.values(), strict=True)
        with self._lock:
            for network, roi in crops if preprocess.is_cascade else [(self.networks[0], preprocess.roi)]:
                if roi:
                    network(np.zeros((1, roi.size, roi.size, 3), np.uint8))

    def read(self, path: Path) -> Photo:
        """Decode a photo no larger than this model needs it."""
        return read_photo(path, self.info.preprocess.decode_size)

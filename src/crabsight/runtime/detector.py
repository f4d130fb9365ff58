"""The detector that users call."""

import threading
from pathlib import Path

import numpy as np

from crabsight.core.arrays import Pixels
from crabsight.core.detections import Detections
from crabsight.core.errors import CrabsightError
from crabsight.core.files import PathLike
from crabsight.core.photos import Photo, read_photo
from crabsight.runtime.backends import open_model
from crabsight.runtime.model_info import BUNDLED_FOLDER
from crabsight.runtime.pipeline import Pipeline


class Detector:
    """A model file, or the bundled green-crab model, ready to run. Threads may share one.

    `backend` is "openvino" or "onnxruntime", and by default suits the model. `threads` limits the cores used.
    """

    def __init__(self, path: PathLike | None = None, *, backend: str | None = None, threads: int = 0) -> None:
        self.path = BUNDLED_FOLDER / "model.onnx" if path is None else Path(path)
        self.is_bundled = path is None
        self.network = open_model(self.path, backend, threads)
        self.backend, self.info = self.network.name, self.network.info
        self._pipeline = Pipeline(self.info, self.network)
        self._lock = threading.Lock()  # a back end has one set of buffers

    @classmethod
    def of(cls, model: "Detector | PathLike | None") -> "Detector":
        return model if isinstance(model, Detector) else cls(model)

    def __call__(self, image: PathLike | Pixels | Photo, min_score: float | None = None) -> Detections:
        """Detect in a photo file or an RGB uint8 array. `min_score` defaults to the model's own threshold."""
        if min_score is None:
            min_score = self.info.threshold
        if not 0 <= min_score <= 1:
            raise CrabsightError(f"The minimum score is {min_score}. Give a number from 0 to 1.")
        if isinstance(image, np.ndarray):
            image = Photo.of(_checked(image))
        elif not isinstance(image, Photo):
            image = self.read(Path(image))
        with self._lock:
            return self._pipeline.predict(image, min_score)

    def warmup(self) -> None:
        """Compile the close-up now, which would otherwise delay the first crab."""
        if roi := self.info.preprocess.roi:
            with self._lock:
                self.network(np.zeros((roi.size, roi.size, 3), np.uint8))

    def read(self, path: Path) -> Photo:
        """Decode a photo no larger than this model needs it."""
        return read_photo(path, self.info.preprocess.decode_size)


def _checked(pixels: Pixels) -> Pixels:
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise CrabsightError(
            f"The image is a {pixels.dtype} array of shape {pixels.shape}. Give RGB uint8, as (height, width, 3)."
        )
    return np.ascontiguousarray(pixels)

"""Photos that are one picture, though renamed, resized or recompressed. Other photos of a fixed scene are not."""

from pathlib import Path

import cv2
import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.errors import CrabsightError
from crabsight.core.photos import Photo, read_photo

_SKETCH, _DETAIL = 16, 256  # sides in pixels: of what is kept of every photo, and of a closer comparison
_SKETCH_DIFFERENCE, _DETAIL_DIFFERENCE = 7, 11  # the most, in grey levels, that recompression makes in any one place
_COMPARED = 4  # the nearest earlier photos


class DuplicateFinder:
    def __init__(self) -> None:
        self._paths, self._sketches = list[Path](), np.empty((64, _SKETCH**2), np.int16)

    def original_of(self, path: Path, photo: Photo) -> Path | None:
        """An earlier photo that this repeats. If there is none, this one is remembered."""
        detail, count = _detail(photo), len(self._paths)
        sketch = cv2.resize(detail, (_SKETCH, _SKETCH), interpolation=cv2.INTER_AREA).ravel().round()
        differences = abs(self._sketches[:count] - sketch.astype(np.int16)).max(axis=1)
        for at in differences.argsort()[:_COMPARED].tolist():
            if differences[at] <= _SKETCH_DIFFERENCE and self._is_same(self._paths[at], detail):
                return self._paths[at]
        if count == len(self._sketches):
            self._sketches = np.resize(self._sketches, (2 * count, _SKETCH**2))
        self._sketches[count] = sketch
        self._paths.append(path)
        return None

    def _is_same(self, earlier: Path, detail: Array) -> bool:
        try:
            difference = _detail(read_photo(earlier, 3 * _DETAIL)) - detail
        except CrabsightError:
            return False
        return bool(cv2.blur(abs(cv2.GaussianBlur(difference, (0, 0), 1.2)), (3, 3)).max() <= _DETAIL_DIFFERENCE)


def _detail(photo: Photo) -> Array:
    grey = cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (_DETAIL, _DETAIL), interpolation=cv2.INTER_AREA).astype(np.float32)

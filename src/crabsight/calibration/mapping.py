"""A calibration: a lens, a plane, and the area in which they were measured. docs/model-file.md describes its file."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from crabsight.core.arrays import Array
from crabsight.core.errors import CrabsightError, refuse_newer
from crabsight.core.files import PathLike, write_file

FORMAT_VERSION = 1
_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6)  # the default five rounds are too few at corners
_MARGIN = 0.05  # of the image's long side: how far beyond the measured points the fit is trusted


@dataclass(frozen=True, eq=False)
class Lens:
    matrix: Array  # (3, 3)
    distortion: Array  # k1, k2, p1, p2, k3, as in OpenCV

    def undistort(self, pixels: Array) -> Array:
        """(n, 2) pixels to where an ideal lens would put them."""
        points = pixels.astype(float).reshape(-1, 1, 2)
        return cv2.undistortPoints(points, self.matrix, self.distortion, P=self.matrix, criteria=_UNTIL).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class Fit:
    lens: Lens
    homography: Array  # (3, 3), from undistorted pixels to millimetres

    def to_mm(self, pixels: ArrayLike) -> Array:
        """(..., 2) pixels as x, y to millimetres of the same shape. NaN stays NaN."""
        if (points := np.asarray(pixels)).shape[-1:] != (2,) or points.dtype.kind not in "iuf":
            raise CrabsightError(f"Pixels of shape {points.shape} are not x, y pairs. For boxes, reshape(-1, 2, 2).")
        return (
            project(self.lens.undistort(points), self.homography).reshape(points.shape)
            if points.size
            else points.astype(float)
        )


@dataclass(frozen=True, eq=False)
class Calibration(Fit):
    """Its plane is at the height of the tail."""

    size: tuple[int, int]  # width and height of the frames that it is for
    area: Array  # (n, 2): the convex hull of the measured points, in pixels
    measured: dict[str, Any] = field(default_factory=dict)  # how it was made, and its errors

    def covers(self, pixel: Array) -> bool:
        return cv2.pointPolygonTest(self.area.astype(np.float32), pixel.tolist(), True) >= -_MARGIN * max(self.size)

    def heading(self, axis: Array) -> float:
        """Of the (2, 2) pixels from one point to another, in degrees from the robot's +x towards +y."""
        start, end = self.to_mm(axis)
        return math.degrees(math.atan2(*(end - start)[::-1]))

    def save(self, path: Path) -> None:
        write_file(path, self.to_json())

    def to_json(self) -> str:
        arrays = {
            "camera_matrix": self.lens.matrix,
            "distortion": self.lens.distortion,
            "plane": self.homography,
            "area": self.area,
        }
        stored = {"format_version": FORMAT_VERSION, "image_size": self.size, **self.measured}
        return json.dumps(stored | {name: array.tolist() for name, array in arrays.items()}, indent=1)

    @classmethod
    def load(cls, path: PathLike) -> Calibration:
        if not (path := Path(path)).is_file():
            raise CrabsightError(f"{path}: no such calibration. Make one with `crabsight calibrate`.")
        return cls.from_json(path.read_bytes(), path)

    @classmethod
    def from_json(cls, text: str | bytes, path: Path) -> Calibration:
        try:
            stored = json.loads(text)
            refuse_newer(stored.pop("format_version"), FORMAT_VERSION, path)
            shapes = {"camera_matrix": (3, 3), "distortion": (5,), "plane": (3, 3), "area": (-1, 2)}
            matrix, distortion, homography, area = (
                np.asarray_chkfinite(stored.pop(name), float).reshape(shape) for name, shape in shapes.items()
            )
            width, height = map(int, stored.pop("image_size"))
        except ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError:
            raise CrabsightError(
                f"{path}: not a readable calibration. Make it again with `crabsight calibrate`."
            ) from None
        return cls(Lens(matrix, distortion), homography, (width, height), area, stored)


def project(points: Array, homography: Array) -> Array:
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return mapped[:, :2] / mapped[:, 2:]

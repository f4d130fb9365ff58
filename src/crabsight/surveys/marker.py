"""A printed marker that gives a photo its scale."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from crabsight.core.errors import CrabsightError
from crabsight.core.files import replacing
from crabsight.core.i18n import tr
from crabsight.core.photos import Photo

MARKER_MM = 40  # the side of its black square
_NUMBER, _CELLS, _CELL_DOTS = 777, 7, 70
_MOST_SKEW = 1.1  # its longest side over its shortest: beyond that, the scale varies across the photo


@cache
def _dictionary() -> cv2.aruco.Dictionary:
    return cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_1000)


def print_marker(path: Path) -> None:
    if path.suffix.lower() != ".pdf":
        raise CrabsightError(
            tr("{path}: the marker is a PDF, so that it prints at its true size. Name it .pdf.", path=path)
        )
    side = _CELLS * _CELL_DOTS
    page = Image.fromarray(np.pad(marker_picture(side), 2 * _CELL_DOTS, constant_values=255))
    ImageDraw.Draw(page).text(
        (page.width / 2, page.height - 35), f"{MARKER_MM} mm, 100 %", 0, ImageFont.load_default(36), "mm"
    )
    with replacing(path) as partial:
        page.convert("1").save(partial, "PDF", resolution=25.4 * side / MARKER_MM)


def marker_picture(side: int) -> np.ndarray:
    return _dictionary().generateImageMarker(_NUMBER, side)


def marker_scale(photo: Photo, marker_mm: float) -> float | None:
    """Millimetres a pixel of the full-size photo, if the marker shows squarely."""
    parameters = cv2.aruco.DetectorParameters()
    parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    parameters.adaptiveThreshWinSizeMin = parameters.adaptiveThreshWinSizeMax = 23  # one pass, not three
    corners, numbers, _ = cv2.aruco.ArucoDetector(_dictionary(), parameters).detectMarkers(
        cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY)
    )
    for square, number in zip(corners, () if numbers is None else numbers.ravel(), strict=True):
        points = square.reshape(4, 2) / photo.reduction
        lengths = np.hypot(*(points - np.roll(points, 1, axis=0)).T)
        if number == _NUMBER and lengths.max() < _MOST_SKEW * lengths.min():
            return marker_mm / float(lengths.mean())
    return None

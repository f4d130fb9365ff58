"""Photos as a browser can show them, and the crab under a tap."""

from functools import lru_cache
from pathlib import Path
from threading import BoundedSemaphore
from typing import Annotated

import numpy as np
from fastapi import Response
from pydantic import BaseModel, Field

from crabsight.core.detections import Detections
from crabsight.core.photos import Photo, encode_jpeg, read_photo
from crabsight.core.video import frames_at
from crabsight.runtime.detector import Detector
from crabsight.web.refusals import RefusalError, existing

SHOWN_SIDE = 2400
DECODING = BoundedSemaphore(4)  # a decoded photo can be 600 MB
_TAP_SIZES, _TAP_SCORE = np.geomspace(0.04, 0.55, 8), 0.25  # the former in long sides of the photo

Coordinate = Annotated[float, Field(ge=-1e5, le=1e5)]
Point = tuple[Coordinate, Coordinate]
Box = tuple[Coordinate, Coordinate, Coordinate, Coordinate]


class Tap(BaseModel):
    name: str
    frame: Annotated[int | None, Field(ge=0)] = None
    point: Point
    known: Annotated[list[Box], Field(description="The boxes of the bodies that are marked already.")] = []


def jpeg_response(photo: Photo) -> Response:
    """Its headers give the size of the original, which boxes are measured in."""
    size = {"Photo-Width": str(photo.width), "Photo-Height": str(photo.height)}
    return Response(encode_jpeg(photo.shrunk(SHOWN_SIDE).pixels, 85), media_type="image/jpeg", headers=size)


def shown_photo(path: Path, frame: int | None = None) -> Photo:
    return _decoded(path, frame, existing(path).stat().st_mtime_ns)


def crab_at(detector: Detector, path: Path, tap: Tap) -> Detections:
    """The likeliest body that the tap lies on, with its parts, or nothing."""
    photo, point = shown_photo(path, tap.frame), np.array(tap.point)
    halves = _TAP_SIZES[:, None] * max(photo.width, photo.height) / 2
    found = detector.at(photo, np.hstack([point - halves, point + halves]), _TAP_SCORE, np.reshape(tap.known, (-1, 4)))
    for row, crab in enumerate(found):
        if (
            found.classes[crab.class_id].role == "body"
            and (crab.box[:2] < point).all()
            and (point < crab.box[2:]).all()
        ):
            return found[[row, *np.flatnonzero(found.parent == row)]]
    return found[:0]


@lru_cache(maxsize=3)
def _decoded(path: Path, frame: int | None, _written: int) -> Photo:
    with DECODING:
        if frame is None:
            return read_photo(path, SHOWN_SIDE // 2).shrunk(SHOWN_SIDE)
        for _, pixels in frames_at(path, {frame}):
            return Photo.of(pixels)
    raise RefusalError.missing()

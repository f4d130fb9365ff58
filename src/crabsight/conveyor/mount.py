"""Noticing a bumped camera, by corners in its picture that stay put while the belt runs, such as bolts on a rail."""

import io
from collections.abc import Callable

import cv2
import numpy as np

from crabsight.conveyor.sources.interface import Frame
from crabsight.core.arrays import Array

_SIDE = 640  # pixels, of the picture in which corners are followed
_CHECK_SECONDS = 1
_PATCH, _MOVED, _REACH = 15, 2, 48  # of those pixels
_ALIKE = 0.9  # correlation
_MOST_SEARCHED = 40
_LEARNING_CHECKS, _TRAVEL_A_CHECK = 6, 0.15  # the latter in long sides of a frame
_FEWEST_ANCHORS, _LEAST_SPREAD = 12, 0.4  # the latter along both sides: one shifted tray must not pass for a bump
_CONFIRMING_CHECKS = 3


class MountWatch:
    def __init__(self, stored: bytes | None, store: Callable[[bytes], None]) -> None:
        """`stored` is what an earlier run with the same calibration gave to `store`."""
        self._store, self._checked, self._travel = store, -np.inf, np.zeros(2)
        self._reference: Array | None = None
        self._anchors, self._survived, self._alarms = np.empty((0, 2), np.float32), 0, 0
        if stored:
            arrays = np.load(io.BytesIO(stored))
            self._reference, self._anchors, self._survived = arrays["reference"], arrays["anchors"], _LEARNING_CHECKS

    @property
    def has_moved(self) -> bool:
        return self._alarms >= _CONFIRMING_CHECKS

    def see(self, frame: Frame, travel: Array) -> None:
        """`travel` is the belt's so far, in pixels."""
        learning, scale = self._survived < _LEARNING_CHECKS, min(1, _SIDE / max(frame.pixels.shape))
        too_soon = np.hypot(*(travel - self._travel)) < _TRAVEL_A_CHECK * max(frame.pixels.shape)
        if frame.seconds - self._checked < _CHECK_SECONDS or (learning and too_soon):
            return
        self._checked, self._travel = frame.seconds, travel
        grey = cv2.cvtColor(cv2.resize(frame.pixels, None, fx=scale, fy=scale), cv2.COLOR_RGB2GRAY)
        if self._reference is None or not _spans(self._anchors, grey):
            corners = cv2.goodFeaturesToTrack(grey, 600, 0.002, 20)
            self._reference, self._survived = grey, 0
            self._anchors = np.reshape([] if corners is None else corners, (-1, 2)).astype(np.float32)
            return
        is_still = np.array([self._search(grey, anchor, 1)[0] > _ALIKE for anchor in self._anchors])
        if learning:
            self._anchors = self._anchors[is_still]
            self._survived = (self._survived + 1) * _spans(self._anchors, grey)
            if self._survived == _LEARNING_CHECKS:
                np.savez_compressed(buffer := io.BytesIO(), reference=self._reference, anchors=self._anchors)
                self._store(buffer.getvalue())
        elif _spans(self._anchors[is_still], grey) and is_still.mean() > 0.5:
            self._alarms = 0
        else:  # they have moved, or are only hidden
            self._alarms += self._moved_together(grey, self._anchors[:: 1 + len(self._anchors) // _MOST_SEARCHED])

    def _moved_together(self, grey: Array, anchors: Array) -> bool:
        correlations, places = map(
            np.array, zip(*(self._search(grey, anchor, _REACH) for anchor in anchors), strict=True)
        )
        before, after = (points[correlations > _ALIKE].astype(np.float32) for points in (anchors, places))
        if len(before) < _FEWEST_ANCHORS:
            return False
        is_rigid = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=1.5)[1].ravel() > 0
        moves = np.hypot(*(after - before)[is_rigid].T)
        return _spans(before[is_rigid], grey) and len(moves) > len(anchors) / 2 and bool(np.median(moves) >= _MOVED)

    def _search(self, grey: Array, anchor: Array, reach: int) -> tuple[float, Array]:
        """The best correlation of the anchor's patch within `reach` pixels, and its place."""
        assert self._reference is not None
        patch, around = (
            cv2.getRectSubPix(picture, (_PATCH + 2 * margin,) * 2, anchor.tolist())
            for picture, margin in ((self._reference, 0), (grey, reach))
        )
        _, best, _, corner = cv2.minMaxLoc(cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED))
        return best, anchor + corner - reach


def _spans(points: Array, grey: Array) -> bool:
    return len(points) >= _FEWEST_ANCHORS and bool(
        (np.ptp(points, axis=0) > _LEAST_SPREAD * np.array(grey.shape[::-1])).all()
    )

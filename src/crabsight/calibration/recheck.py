"""Whether a calibration still holds, by a new photo of the board or by newly touched points."""

from pathlib import Path
from typing import TypedDict

import numpy as np

from crabsight.calibration.board import Board
from crabsight.calibration.mapping import Calibration
from crabsight.calibration.points import read_points
from crabsight.core.arrays import Array
from crabsight.core.errors import CrabsightError
from crabsight.core.photos import read_photo


class Errors(TypedDict):
    count: int
    median: float
    p95: float
    max: float


def errors_of(lengths: Array | list[float]) -> Errors | None:
    if not len(lengths):
        return None
    median, p95, worst = np.percentile(lengths, [50, 95, 100]).round(2).tolist()
    return Errors(count=len(lengths), median=median, p95=p95, max=worst)


def board_errors(calibration: Calibration, path: Path, board: Board) -> Errors | None:
    """Of its corners in millimetres, once it is shifted, turned or mirrored into place: so of shape and scale alone."""
    photo = read_photo(path)
    if (photo.width, photo.height) != calibration.size:
        raise CrabsightError(f"{path}: not of the calibration's size. Take it with the line's camera.")
    _, pixels, mm = board.require_corners(photo.pixels, path)
    measured, printed = (points - points.mean(axis=0) for points in (calibration.to_mm(pixels), mm))
    left, _, right = np.linalg.svd(printed.T @ measured)  # orthogonal Procrustes
    return errors_of(np.hypot(*(printed @ left @ right - measured).T))


def point_errors(calibration: Calibration, path: Path) -> Errors | None:
    _, pixels, touched = read_points(path)
    if not len(pixels):
        raise CrabsightError(f"{path}: has no points. Fill in x_mm and y_mm.")
    return errors_of(np.hypot(*(calibration.to_mm(pixels) - touched).T))

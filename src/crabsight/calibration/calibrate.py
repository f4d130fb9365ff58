"""Make a calibration from board photos, from points that the robot touched, or from both."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, TypedDict

import cv2
import numpy as np

from crabsight.calibration.board import Board, calibrate_lens
from crabsight.calibration.fitting import FEWEST_POINTS, best_fit, homography_at_height, max_residual, spans_a_plane
from crabsight.calibration.mapping import Calibration, Fit
from crabsight.calibration.pictures import error_map, numbered_corners
from crabsight.calibration.points import COLUMNS, read_points
from crabsight.core.arrays import Array
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike, as_paths, write_file
from crabsight.core.photos import encode_jpeg, read_photo
from crabsight.core.tables import write_csv
from crabsight.runtime.sources import list_sources

_WORST_RESIDUAL = 0.015  # of the points' span: no lens bends so much, so a number is wrong
_WORST_SLIP = 0.003  # the same, for a residual that one point alone causes


class CalibrationSummary(TypedDict):
    millimetres_of: Literal["robot", "board"]
    points: int
    lens_error_px: float | None
    tail_height_mm: float
    error_mm: dict[str, float] | None  # median, p95 and max, on points left out


def calibrate(
    out: PathLike,
    *,
    points: PathLike | None = None,
    image_size: Sequence[int] | None = None,
    board_photo: PathLike | None = None,
    lens_photos: PathLike | Sequence[PathLike] = (),
    board: Board | None = None,
    tail_height_mm: float = 0,
    camera_height_mm: float | None = None,
) -> CalibrationSummary:
    """Write the calibration `out`, with its pictures beside it, and return how it was made and its errors.

    The plane comes from `points` if they are given, and otherwise from `board_photo`, in the board's own millimetres.
    """
    path, board = Path(out), board or Board()
    if not points and not board_photo:
        raise CrabsightError("Give --points that the robot touched, or a --board-photo of the board lying on the belt.")
    if not abs(tail_height_mm) < 1e4 or (camera_height_mm is not None and not 0 < camera_height_mm < 1e5):
        raise CrabsightError("Heights are millimetres above the calibrated plane, and the camera's must be above 0.")
    if tail_height_mm and not (lens_photos or camera_height_mm):
        raise CrabsightError("To correct for the tail's height, add --lens-photos or --camera-height-mm.")
    if path.exists():
        try:
            Calibration.load(path)
        except CrabsightError:
            raise CrabsightError(
                f"{path}: not a calibration, so it is not overwritten. Choose another --out."
            ) from None

    sizes, lens, lens_error = {(image_size[0], image_size[-1])} if image_size else set(), None, None
    if lens_photos:
        sources, missing = list_sources(as_paths(lens_photos))
        if missing:
            raise missing[0]
        lens, size, lens_error = calibrate_lens(board, [source.path for source in sources])
        sizes.add(size)
    if board_photo:
        size, pixels, mm = _from_board(Path(board_photo), board, path)
        names, source = [f"corner at ({u:.0f}, {v:.0f})" for u, v in pixels], Path(board_photo)
        sizes.add(size)
    if points:
        lines, pixels, mm = read_points(source := Path(points))
        names = [f"line {line}" for line in lines]
    if len(sizes) != 1:
        found = " and ".join("{}x{}".format(*size) for size in sizes)
        raise CrabsightError(
            f"The sizes {found} differ. Use one resolution throughout."
            if sizes
            else "Add --image-size, such as 1280x960."
        )
    (size,) = sizes

    _require_usable(source, names, pixels, mm, size)
    fit, errors = best_fit(pixels, mm, size, lens)
    _require_consistent(
        source, names, pixels, mm, fit, errors, partial(max_residual, size=size, lens=lens, count=len(mm))
    )
    lengths = np.hypot(*errors[np.isfinite(errors[:, 0])].T)
    if not len(lengths):
        log.warning("So few points cannot be checked, and ignore the lens. Touch nine or more, out to the corners.")
    measured: CalibrationSummary = {
        "millimetres_of": "robot" if points else "board",
        "points": len(pixels),
        "lens_error_px": lens_error and round(lens_error, 3),
        "tail_height_mm": tail_height_mm,
        "error_mm": dict(
            zip(("median", "p95", "max"), np.percentile(lengths, [50, 95, 100]).round(3).tolist(), strict=True)
        )
        if len(lengths)
        else None,
    }
    homography = (
        homography_at_height(fit, pixels, tail_height_mm, camera_height_mm) if tail_height_mm else fit.homography
    )
    calibration = Calibration(
        fit.lens, homography, size, cv2.convexHull(pixels.astype(np.float32)).reshape(-1, 2), dict(measured)
    )
    calibration.save(path)
    write_file(path.with_suffix(".errors.png"), error_map(calibration, pixels, errors))
    return measured


def _from_board(path: Path, board: Board, out: Path) -> tuple[tuple[int, int], Array, Array]:
    """The photo's size and its corners, which are also written out numbered, to take the robot's millimetres."""
    photo = read_photo(path)
    numbers, pixels, mm = board.require_corners(photo.pixels, path)
    picture, sheet = out.with_suffix(".corners.jpg"), out.with_suffix(".corners.csv")
    write_file(picture, encode_jpeg(numbered_corners(photo.pixels, numbers, pixels)))
    if sheet.exists():
        log.info(f"{sheet} is left as it is, because it may hold your numbers. Delete it if the board has moved.")
    else:
        write_csv(
            sheet,
            [
                ("corner", *COLUMNS),
                *([number, *at, "", ""] for number, at in zip(numbers.tolist(), pixels.round(2).tolist(), strict=True)),
            ],
        )
        log.info(
            f"Touch corners of {picture} with the robot, type their places into {sheet}, and give that as --points."
        )
    return (photo.width, photo.height), pixels, mm


def _require_usable(source: Path, names: Sequence[str], pixels: Array, mm: Array, size: tuple[int, int]) -> None:
    if len(pixels) < FEWEST_POINTS:
        raise CrabsightError(f"{source}: has {len(pixels)} points. Give at least {FEWEST_POINTS}; nine are usual.")
    if (outside := ((pixels < 0) | (pixels > size)).any(axis=1)).any():
        raise CrabsightError(
            f"{source}, {names[int(outside.argmax())]}: outside a frame of {size[0]}x{size[1]}. Check u and v."
        )
    if not all(
        len(points) >= FEWEST_POINTS and spans_a_plane(points)
        for points in (np.unique(pixels, axis=0), np.unique(mm, axis=0))
    ):
        raise CrabsightError(
            f"{source}: the points are collinear, or all but one are. Spread them over the whole belt."
        )


def _require_consistent(
    source: Path,
    names: Sequence[str],
    pixels: Array,
    mm: Array,
    fit: Fit,
    errors: Array,
    worst: Callable[[Array, Array], float],
) -> None:
    """Refuse points that fit badly, or far better without one of them."""
    span, with_all, hint = np.hypot(*np.ptp(mm, axis=0)), worst(pixels, mm), "Check that no two are swapped."
    slipped = False
    if with_all > _WORST_SLIP * span and len(mm) > FEWEST_POINTS + 1:
        suspects = np.argsort(-np.hypot(*errors.T))[:9].tolist()
        without, culprit = min((worst(np.delete(pixels, at, 0), np.delete(mm, at, 0)), at) for at in suspects)
        slipped, hint = len(mm) >= 8 and without < with_all / 5, f"Check {names[culprit]} first."
    # A plane seen from one side keeps every point on one side of its horizon.
    depths = np.column_stack([fit.lens.undistort(pixels), np.ones(len(mm))]) @ fit.homography[2]
    if slipped or with_all > _WORST_RESIDUAL * span or depths.min() * depths.max() <= 0:
        raise CrabsightError(f"{source}: the points do not lie on one plane as a camera sees it. {hint}")

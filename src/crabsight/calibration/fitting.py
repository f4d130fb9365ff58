"""Fitting a plane, and if need be a lens, to points that are known both in pixels and in millimetres."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from crabsight.calibration.mapping import Fit, Lens, project
from crabsight.core.arrays import Array
from crabsight.core.errors import CrabsightError

FEWEST_POINTS = 4
_LENS_TERMS = (0, 1, 2, 4, 6)  # how many of k1, k2, the centre and the tangential pair are fitted
_CLEARLY_BETTER = 0.85  # a richer lens must cut the error on points left out to this share
_FOLDS = 20


def spans_a_plane(points: Array) -> bool:
    """Whether four of them lie with no three on a line, which is what a homography needs."""
    for left_out in range(len(points)):
        rest = np.delete(points, left_out, axis=0)
        long, short = np.linalg.svd(rest - rest.mean(axis=0), compute_uv=False)
        if short <= 0.02 * long:
            return False
    return True


def best_fit(pixels: Array, mm: Array, size: tuple[int, int], lens: Lens | None) -> tuple[Fit, Array]:
    """The fit, and each point's (x, y) error in mm when it was left out: NaN where the others are too few.

    Without a `lens`, distortion is estimated from the points too, with as many terms as those left out reward.
    """
    fitters: list[Callable[[Array, Array], Fit]] = (
        [partial(_fit_homography, lens)]
        if lens
        else [
            partial(_fit_lens_and_homography, size, terms)
            for terms in _LENS_TERMS
            if not terms or 2 * (len(pixels) - 1) >= 8 + terms + 3
        ]
    )
    chosen, errors = fitters[0], _cross_validation_errors(fitters[0], pixels, mm)
    for fitter in fitters[1:]:
        richer = _cross_validation_errors(fitter, pixels, mm)
        if np.nansum(richer**2) < _CLEARLY_BETTER**2 * np.nansum(errors**2):
            chosen, errors = fitter, richer
    return chosen(pixels, mm), errors


def max_residual(pixels: Array, mm: Array, size: tuple[int, int], lens: Lens | None, count: int) -> float:
    """The worst residual in mm, with a lens so plain for `count` points that it cannot bend to a wrong one."""
    if not spans_a_plane(mm):
        return np.inf
    terms = 4 if count >= 16 else int(count >= 8)
    fit = _fit_homography(lens, pixels, mm) if lens else _fit_lens_and_homography(size, terms, pixels, mm)
    return float(np.hypot(*(fit.to_mm(pixels) - mm).T).max())


def homography_at_height(fit: Fit, pixels: Array, height: float, camera_height: float | None) -> Array:
    """The plane `height` mm nearer to the camera. Without `camera_height`, the lens must have its true focal length."""
    undistorted, matrix = fit.lens.undistort(pixels), fit.lens.matrix.copy()
    on_plane = np.column_stack([project(undistorted, fit.homography), np.zeros(len(pixels))])
    for _ in range(30 if camera_height else 1):
        _, rvec, tvec = cv2.solvePnP(on_plane, undistorted, matrix, None)
        camera = -cv2.Rodrigues(rvec)[0].T @ tvec.ravel()
        matrix[[0, 1], [0, 1]] *= (camera_height or 1) / abs(camera[2])  # the focal length that puts it at that height
    above = camera_height or abs(camera[2])
    if not height < above / 2:
        raise CrabsightError(f"A tail {height:g} mm up is too near a camera {above:.0f} mm up. Check both heights.")
    shrink = 1 - height / above  # towards the point under the camera
    return (
        np.array([[shrink, 0, (1 - shrink) * camera[0]], [0, shrink, (1 - shrink) * camera[1]], [0, 0, 1]])
        @ fit.homography
    )


def _cross_validation_errors(fitter: Callable[[Array, Array], Fit], pixels: Array, mm: Array) -> Array:
    errors, folds = np.full_like(mm, np.nan), np.arange(len(mm)) % _FOLDS
    for out in (folds == fold for fold in set(folds.tolist())):
        if np.count_nonzero(~out) >= FEWEST_POINTS and spans_a_plane(mm[~out]):
            errors[out] = fitter(pixels[~out], mm[~out]).to_mm(pixels[out]) - mm[out]
    return errors


def _fit_homography(lens: Lens, pixels: Array, mm: Array) -> Fit:
    return Fit(lens, cv2.findHomography(lens.undistort(pixels), mm)[0])


def _fit_lens_and_homography(size: tuple[int, int], terms: int, pixels: Array, mm: Array) -> Fit:
    """Gauss-Newton on the lens's terms, with the plane fitted afresh inside each trial."""

    def fitted(values: Array) -> Fit:
        k1, k2, dx, dy, p1, p2 = np.pad(values, (0, 6 - terms))
        focal = max(size)  # one view cannot tell it, and any other only rescales the terms
        matrix = np.array([[focal, 0, size[0] / 2 + focal * dx], [0, focal, size[1] / 2 + focal * dy], [0, 0, 1]])
        return _fit_homography(Lens(matrix, np.array([k1, k2, p1, p2, 0])), pixels, mm)

    def residuals(values: Array) -> Array:
        return (fitted(values).to_mm(pixels) - mm).ravel()

    values, damping = np.zeros(terms), 1e-3
    for _ in range(15 if terms else 0):
        now = residuals(values)
        jacobian = np.column_stack([(residuals(values + step) - now) / 1e-3 for step in 1e-3 * np.eye(terms)])
        normal = jacobian.T @ jacobian
        trial = values - np.linalg.solve(
            normal + damping * np.trace(normal) * 1e-2 * np.eye(terms) + 1e-9 * np.eye(terms), jacobian.T @ now
        )
        better = abs(trial).max() < 3 and np.square(residuals(trial)).sum() < np.square(now).sum()
        values, damping = (trial, damping / 5) if better else (values, damping * 10)
    return fitted(values)

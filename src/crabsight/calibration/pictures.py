"""Pictures for the person who calibrates."""

import cv2
import numpy as np

from crabsight.calibration.mapping import Calibration
from crabsight.core.arrays import Array, Pixels
from crabsight.core.drawing import caption, paste
from crabsight.core.plots import picture_of, plotting


def numbered_corners(pixels: Pixels, numbers: Array, corners: Array) -> Pixels:
    canvas, size = pixels.copy(), max(12, max(pixels.shape) // 70)
    for number, (x, y) in zip(numbers.tolist(), corners.astype(int).tolist(), strict=True):
        tag = caption(str(number), round(size * (0.6 * len(str(number)) + 0.45)), size)
        paste(tag & (255, 230, 60), canvas, x + size // 3, y + size // 3)
        cv2.circle(canvas, (x, y), size // 4, (255, 40, 40), -1, cv2.LINE_AA)
    return canvas


def error_map(calibration: Calibration, pixels: Array, errors: Array) -> bytes:
    """A PNG of the frame, with the calibrated area and each point's error."""
    width, height = calibration.size
    lengths = np.hypot(*errors.T)
    with plotting(size=(7.5, 6.4 * height / width + 0.4)) as (figure, axes):
        axes.fill(*calibration.area.T, color="#e3f1f0")
        axes.scatter(*pixels.T, c="grey", s=8)
        dots = axes.scatter(*pixels.T, c=lengths, cmap="viridis", vmin=0, s=60)
        for (x, y), length in zip(pixels[:60], lengths, strict=False):
            axes.annotate(
                f"{length:.2f}".replace("nan", "?"), (x, y), (0, 7), textcoords="offset points", ha="center", size=7
            )
        figure.colorbar(dots, label="Error when left out, mm", shrink=0.8)
        axes.set(xlim=(0, width), ylim=(height, 0), aspect=1, xlabel="u, pixels", ylabel="v, pixels")
        axes.set_title("The calibrated area is shaded", size=10)
        return picture_of(figure, "").data

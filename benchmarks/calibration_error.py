"""True error of each way to calibrate, through a simulated tilted camera with lens distortion.

usage: python benchmarks/calibration_error.py

Touched points are off by 0.05 mm, and pixels that a person reads off by 0.3, as standard deviations.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import crabsight
from crabsight.calibration.board import Board
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from test_calibration import CAMERA, as_robot, error_of, grid, write_points


def main() -> None:
    rng, picture = np.random.default_rng(7), Board().picture(150)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        out, lens = folder / "camera.json", {"lens_photos": folder / "lens"}
        write_file(folder / "belt.jpg", encode_jpeg(CAMERA.photograph(picture, 6, rng)))
        for index in range(18):
            moved = replace(
                CAMERA, turn=tuple(rng.uniform(-0.45, 0.45, 3)), aim=tuple(rng.uniform((50, 30), (200, 145)))
            )
            write_file(folder / f"lens/{index}.jpg", encode_jpeg(moved.photograph(picture, 6, rng)))

        def touched(across: int, down: int) -> Path:
            pixels = grid(across, down)
            mm = as_robot(CAMERA.to_mm(pixels)) + rng.normal(0, 0.05, pixels.shape)
            return write_points(folder / "points.csv", pixels + rng.normal(0, 0.3, pixels.shape), mm)

        crabsight.calibrate(out, board_photo=folder / "belt.jpg", **lens)
        print(f"Lens photos and the board: {error_of(out, frame=lambda mm: mm):.2f} mm")
        crabsight.calibrate(out, points=touched(3, 3), tail_height_mm=30, **lens)
        print(f"Lens photos and 9 touched points, for a tail 30 mm up: {error_of(out, height=30):.2f} mm")
        for shape in ((3, 3), (4, 4)):
            crabsight.calibrate(out, points=touched(*shape), image_size=CAMERA.size)
            print(f"{np.prod(shape)} touched points alone: {error_of(out):.2f} mm")


if __name__ == "__main__":
    main()

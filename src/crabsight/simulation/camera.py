"""A tilted camera with a distorting lens, whose truth is known."""

from dataclasses import dataclass

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels


@dataclass(frozen=True)
class SimulatedCamera:
    """It looks down on the plane z = 0, with z pointing away from it. Lengths are millimetres."""

    size: tuple[int, int] = (1280, 960)
    focal: float = 1900
    distortion: tuple[float, ...] = (-0.3, 0.12, 0.001, -0.0007, 0)
    turn: tuple[float, ...] = (0.22, -0.12, 0.05)  # a rotation vector
    aim: tuple[float, float] = (125, 87)  # the point of the plane on its axis
    distance: float = 520

    @property
    def _matrix(self) -> Array:
        return np.array([[self.focal, 0, self.size[0] / 2 + 9], [0, self.focal, self.size[1] / 2 - 6], [0, 0, 1]])

    @property
    def _pose(self) -> tuple[Array, Array]:
        rotation = cv2.Rodrigues(np.array(self.turn, float))[0]
        return rotation, np.array([0, 0, self.distance]) - rotation @ [*self.aim, 0]

    def to_pixels(self, mm: Array, height: float = 0) -> Array:
        points = np.column_stack([mm, np.full(len(mm), -float(height))])
        return cv2.projectPoints(points, *self._pose, self._matrix, np.array(self.distortion, float))[0].reshape(-1, 2)

    def to_mm(self, pixels: Array) -> Array:
        until = (cv2.TERM_CRITERIA_COUNT, 12, 0)
        rays = cv2.undistortPoints(
            pixels.astype(float).reshape(-1, 1, 2), self._matrix, np.array(self.distortion, float), criteria=until
        )
        rotation, shift = self._pose
        return cv2.perspectiveTransform(rays, np.linalg.inv(np.column_stack([rotation[:, :2], shift]))).reshape(-1, 2)

    def photograph(self, picture: Pixels, pixels_a_mm: float, rng: np.random.Generator) -> Pixels:
        """A grey `picture` that lies on white from the origin on, with a little blur and noise."""
        width, height = self.size
        centres = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).reshape(-1, 2) + 0.5
        source = (self.to_mm(centres) * pixels_a_mm - 0.5).reshape(height, width, 2).astype(np.float32)
        grey = cv2.remap(
            cv2.GaussianBlur(picture, (0, 0), 0.2 * pixels_a_mm), source, None, cv2.INTER_LINEAR, borderValue=(255,)
        )
        noisy = 25 + 0.8 * grey + 3 * rng.standard_normal(grey.shape, np.float32)
        return cv2.cvtColor(noisy.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)

"""One drawn crab.

Shapes are laid out in the crab's own frame, in half body widths: x to its side, y from its eyes to its rear edge.
"""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import affine, bounding_box, rotation, transform
from crabsight.data.labels import LabelledObject

REACH = 1.15  # from the body's centre to the tip of a leg, in body widths

# Right halves of outlines, from front to rear.
_SHELL = np.array([[0.2, -0.84], [0.55, -0.76], [0.86, -0.5], [1, -0.1], [0.93, 0.35], [0.68, 0.72], [0.3, 0.84]])
# A flap runs from its tip (y = -1) to its hinge (y = 0): a dome on a female, a narrow spire on a male.
_FLAPS = {
    "female": np.array([[0, -1], [0.2, -0.9], [0.44, -0.7], [0.57, -0.45], [0.57, -0.2], [0.4, -0.04], [0, 0]]),
    "male": np.array([[0, -1], [0.09, -0.9], [0.16, -0.64], [0.26, -0.4], [0.41, -0.2], [0.47, -0.03], [0, 0]]),
}
# A young female's flap is still a triangle. If she matures early, it grows round and covers the breast.
_JUVENILE_FEMALE_FLAPS = {
    "normal": np.array([[0, -1], [0.13, -0.86], [0.28, -0.64], [0.42, -0.4], [0.53, -0.2], [0.5, -0.03], [0, 0]]),
    "precocious": np.array(
        [[0, -1.2], [0.34, -1.12], [0.64, -0.88], [0.76, -0.55], [0.7, -0.24], [0.46, -0.04], [0, 0]]
    ),
}
_SHELL_COLOURS = np.array([[74, 82, 48], [92, 74, 46], [56, 66, 56], [120, 70, 44]])
_BELLY_COLOURS = np.array([[226, 216, 186], [206, 190, 128], [204, 140, 84], [176, 184, 150]])


@dataclass(frozen=True)
class DrawnCrab:
    x: float  # centre of the body, in pixels
    y: float
    width: float  # of the body without legs, in pixels
    heading: float  # degrees from hinge to tip, from +x towards +y
    sex: Literal["female", "male"]
    shell_up: bool = False
    seed: int = 0  # colours, proportions and the pose of the legs
    maturity: Literal["precocious", "normal"] | None = None  # of a juvenile; None for an adult

    @property
    def label(self) -> str:
        return "back" if self.shell_up else f"{self.maturity}_{self.sex}" if self.maturity else self.sex


def draw_crab(canvas: Pixels, crab: DrawnCrab, group: int) -> list[LabelledObject]:
    """Draw on `canvas`, and return the body and, for an adult's underside, the tail with its points."""
    rng = np.random.default_rng(crab.seed)
    linear = rotation(crab.heading + 90) @ np.diag([1, rng.uniform(0.92, 1.08)]) * crab.width / 2
    pen = _Pen(canvas, affine(linear, np.zeros(2), np.array([crab.x, crab.y])), crab.width / 2)
    shell = rng.choice(_SHELL_COLOURS) * rng.uniform(0.75, 1.25)
    belly = rng.choice(_BELLY_COLOURS) * rng.uniform(0.8, 1.1)
    fur = 0.34 if crab.maturity is None else 0.6 if crab.label == "precocious_male" else 0
    _draw_limbs(pen, shell if crab.shell_up else (shell + belly) / 2, fur, rng)
    outline = _mirrored(_SHELL)
    body = bounding_box(pen.place(outline)).reshape(2, 2)
    if crab.shell_up:
        _draw_back(pen, outline, shell, rng)
        return [LabelledObject(crab.label, body, group=group)]

    _draw_belly(pen, outline, belly, rng)
    hinge = np.array([0, _SHELL[-1, 1]])
    shape = _JUVENILE_FEMALE_FLAPS[crab.maturity] if crab.maturity and crab.sex == "female" else _FLAPS[crab.sex]
    half_flap = hinge + shape * rng.uniform(0.82, 1.02, 2)
    flap = np.concatenate([half_flap, half_flap[-2:0:-1] * (-1, 1)])
    colour = belly * rng.uniform(*((0.4, 0.85) if crab.sex == "female" else (0.8, 1.05)))
    pen.fill(flap, colour, edge=0.022)
    for x, y in half_flap[1:-2]:
        pen.stroke([[-x, y], [0, y - 0.025], [x, y]], colour * 0.7, 0.012)
    if crab.maturity:
        return [LabelledObject(crab.label, body, group=group)]
    (hinge_x, hinge_y), (tip_x, tip_y) = pen.place(half_flap[[-1, 0]]).tolist()
    points = {"hinge": (hinge_x, hinge_y), "tip": (tip_x, tip_y)}
    return [LabelledObject(crab.sex, body, group=group), LabelledObject("tail", pen.place(flap), points, group)]


@dataclass(frozen=True)
class _Pen:
    """Draws in the crab's frame, to a sixteenth of a pixel."""

    canvas: Pixels
    matrix: Array
    unit: float  # pixels in half a body width

    def place(self, points: Array | list[list[float]]) -> Array:
        return transform(np.asarray(points), self.matrix)

    def fill(self, outline: Array, colour: Array, edge: float = 0) -> None:
        cv2.fillPoly(self.canvas, [self._fixed(outline)], colour.tolist(), cv2.LINE_AA, shift=4)
        if edge:
            self.stroke(np.concatenate([outline, outline[:1]]), colour * 0.45, edge)

    def stroke(self, path: Array | list[list[float]], colour: Array, width: float) -> None:
        thickness = max(1, round(width * self.unit))
        cv2.polylines(self.canvas, [self._fixed(path)], False, colour.tolist(), thickness, cv2.LINE_AA, shift=4)

    def _fixed(self, points: Array | list[list[float]]) -> Array:
        return ((self.place(points) - 0.5) * 16).round().astype(np.int32)


def _mirrored(half: Array) -> Array:
    return np.concatenate([half, half[::-1] * (-1, 1)])


def _draw_limbs(pen: _Pen, colour: Array, fur: float, rng: np.random.Generator) -> None:
    """`fur` is the width of the mitten on each claw."""
    for side in (-1, 1):
        for y, degrees in ((0.6, 48), (0.35, 22), (0.05, -2), (-0.25, -24)):
            angles = degrees + np.cumsum(rng.normal((0, 14, 22), 9))
            _draw_limb(pen, np.array([0.75, y]), side, angles, (0.62, 0.45, 0.36), (0.18, 0.13, 0.06), colour)
        angles = np.cumsum(rng.normal((-48, -70, -35), 8))
        wrist = _draw_limb(pen, np.array([0.72, -0.45]), side, angles, (0.5, 0.36, 0.3), (0.22, 0.3, 0.1), colour)
        if fur:
            pen.stroke(np.array([wrist, wrist]), colour * (0.79 - fur), fur)


def _draw_limb(
    pen: _Pen,
    root: Array,
    side: int,
    angles: Array,
    lengths: tuple[float, ...],
    widths: tuple[float, ...],
    colour: Array,
) -> Array:
    """Draw jointed segments, and return the last joint."""
    steps = [rotation(angle)[:, 0] * length for angle, length in zip(angles, lengths, strict=True)]
    joints = np.cumsum([root, *steps], axis=0) * (side, 1)
    for index, width in enumerate(widths):
        pen.stroke(joints[index : index + 2], colour * 0.5, width)
        pen.stroke(joints[index : index + 2], colour, width * 0.72)
    return joints[-2]


def _draw_back(pen: _Pen, outline: Array, colour: Array, rng: np.random.Generator) -> None:
    pen.fill(outline, colour, edge=0.03)
    for shrink in np.linspace(0.92, 0.3, 8):
        pen.fill(outline * shrink - (0, 0.05), colour * (1.4 - 0.4 * shrink))
    for spot in rng.uniform(-0.6, 0.6, (70, 2)) * (1.2, 1):
        pen.stroke(np.array([spot, spot]), colour * rng.uniform(0.7, 1.5), rng.uniform(0.015, 0.05))
    pen.stroke([[-0.22, 0.08], [0.22, 0.08]], colour * 0.7, 0.025)
    for side in (-1, 1):
        pen.stroke([[0.5 * side, -0.4], [0.22 * side, 0.08], [0.3 * side, 0.5]], colour * 0.7, 0.025)
        pen.stroke([[0.26 * side, -0.78], [0.3 * side, -0.79]], np.full(3, 20.0), 0.08)


def _draw_belly(pen: _Pen, outline: Array, colour: Array, rng: np.random.Generator) -> None:
    pen.fill(outline, colour * 0.75, edge=0.03)
    pen.fill(outline * (0.82, 0.8) + (0, 0.14), colour)
    for side in (-1, 1):
        mouthpart = np.array([[0.02, -0.74], [0.22, -0.72], [0.25, -0.45], [0.02, -0.4]])
        pen.fill(mouthpart * (side, 1), colour * 0.9, edge=0.015)
        for y in np.linspace(-0.25, 0.5, 4) + rng.normal(0, 0.015, 4):
            pen.stroke([[0.1 * side, 0.7 * y + 0.1], [0.5 * side, y], [0.78 * side, y - 0.03]], colour * 0.6, 0.018)

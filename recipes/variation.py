"""Variations of a cut-out green crab, towards the mitten crab and towards other ways of lying.

A mitten crab's body is nearly square, and its underside cream white. A female's flap is a dome over 95 % of the body's
width and 70 % of its length; a male's is a bell, of 60 % each. Its claws carry dark fur. It is olive or nearly black
when alive, and orange when cooked.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from cutouts import Cutout, moved, soften

from crabsight.core.arrays import Array
from crabsight.core.geometry import centres, ellipse, sides

_SHELLS = np.array(
    [[78, 82, 52], [46, 50, 42], [104, 88, 58], [232, 104, 36], [214, 70, 34], [238, 140, 62], [90, 104, 110]]
)
_BELLIES = np.array([[228, 222, 200], [206, 202, 186], [222, 204, 160], [240, 200, 150], [168, 168, 150]])
# Half widths of a flap from hinge to tip, and its greatest width and length in those of the body.
_FLAPS = {
    "female": ([0.55, 0.9, 1, 1, 0.93, 0.78, 0.5, 0], (0.92, 0.7)),
    "male": ([0.9, 1, 0.9, 0.74, 0.58, 0.46, 0.26, 0], (0.6, 0.6)),
}
_ANGLES = np.linspace(-np.pi, np.pi, 20, endpoint=False)


def vary(cutout: Cutout, donors: Sequence[Cutout], rng: np.random.Generator) -> Cutout:
    """`donors` lend their limbs. Things are recoloured as crabs are, so that colour is no clue."""
    if not cutout.objects:
        return recolour(cutout, rng) if rng.random() < 0.4 else cutout
    if rng.random() < (0.4 if cutout.objects[1:] else 0.7):
        cutout = graft_limbs(cutout, donors[rng.integers(len(donors))].resized(cutout.side), rng)
    if rng.random() < 0.55:
        cutout = reshape(cutout, rng)
    if rng.random() < 0.55:
        cutout = recolour(cutout, rng)
    if rng.random() < 0.25:
        cutout = add_fur(cutout, rng)
    return tie(cutout, rng) if rng.random() < 0.06 else cutout


def limbs_alone(crab: Cutout) -> Cutout:
    """What a detector most often mistakes for a crab."""
    return Cutout(crab.pixels, (crab.alpha * (crab.inside(crab.objects[0], 0.04)[..., 0] < 0.1)).astype(np.uint8))


def graft_limbs(crab: Cutout, donor: Cutout, rng: np.random.Generator) -> Cutout:
    limbs = donor.pixels * (_mean_colour(crab) / _mean_colour(donor)) ** rng.uniform(0.7, 1) * rng.uniform(0.7, 1.2)
    return Cutout(
        _blend(limbs, crab.pixels, crab.alpha[..., None] / 255), np.maximum(crab.alpha, donor.alpha), crab.objects
    )


def reshape(crab: Cutout, rng: np.random.Generator) -> Cutout:
    """A longer and squarer body, and a fuller flap, by a thin-plate spline."""
    body, *tail = crab.objects
    middle, (width, length) = centres(body.box), sides(body.box)
    stretch = np.array([1, (0.95 * width / length) ** rng.uniform(0, 1)]) * (width / max(width, length)) ** 0.5
    rim, squared = _by_angle(body.outline, middle), np.abs(np.sin(2 * _ANGLES))[:, None]
    rounder = middle + (_by_angle(ellipse(body.box), middle) - middle) * (1 + rng.uniform(0, 0.2) * squared)
    far = middle + np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])[::2] * crab.side * 0.45
    source, target = np.vstack([far, rim]), np.vstack([far, rim + rng.uniform(0, 1) * (rounder - rim)])
    if tail and len(tail[0].points) == 2:
        (half_widths, size), hinge = _FLAPS[body.label], np.array(tail[0].points["hinge"])
        half = np.column_stack([half_widths, -np.linspace(0, 1, len(half_widths))]) * size * (width / 2, length)
        wanted = hinge + np.vstack([half, half[::-1] * (-1, 1)])
        own = _by_angle(tail[0].outline, (hinge + tail[0].points["tip"]) / 2)
        grown = own + min(1, rng.uniform(0.2, 1.3)) * (_by_angle(wanted, hinge + half[-1] / 2) - own)
        # The flap may push the rim outwards.
        free = [
            cv2.pointPolygonTest(cv2.convexHull(np.float32([*grown, *own])), point, True) < -0.1 * width
            for point in source.tolist()
        ]
        source, target = np.vstack([source[free], own]), np.vstack([target[free], grown])
    target = middle + (target - middle) * stretch
    grid = (np.mgrid[:42, :42].T.reshape(-1, 2) + 0.5) * crab.side / 42
    places = cv2.resize(np.float32(_spline(target, source)(grid) - 0.5).reshape(42, 42, 2), crab.alpha.shape)
    pixels, alpha = (cv2.remap(own, places, None, cv2.INTER_LINEAR) for own in (crab.pixels, crab.alpha))
    return Cutout(pixels, alpha, moved(crab.objects, _spline(source, target)))


def recolour(cutout: Cutout, rng: np.random.Generator) -> Cutout:
    """Keep the fine relief, and replace the broad colours. An underside gets its own, flap and all."""
    pixels, weight = cutout.pixels + np.float32(12), cutout.alpha[..., None] / np.float32(255) + np.float32(0.01)
    sigma = rng.uniform(0.04, 0.12) * cutout.unit
    broad = soften(pixels * weight, sigma) / soften(weight[..., 0], sigma)[..., None].clip(0.005)
    relief = (pixels / broad.clip(5)) ** np.float32(rng.uniform(0.55, 1.1)) * (
        broad.clip(5) / _mean_colour(cutout)
    ) ** np.float32(rng.uniform(0.1, 0.6))
    grey = relief.mean(axis=2, keepdims=True)
    colour = rng.choice(_SHELLS) * rng.normal(1, 0.07, 3)
    if cutout.objects[1:] or (not cutout.objects and rng.random() < 0.3):
        belly = rng.choice(_BELLIES) * rng.normal(0.95, 0.03, 3)
        inside = cutout.inside(cutout.objects[0], 0.06) if cutout.objects else 1
        colour = colour + np.maximum(inside, rng.uniform(0, 0.8)) * (belly - colour)
    shaded = (grey + np.float32(rng.uniform(0, 0.8)) * (relief - grey)) * np.float32(colour)
    return replace(cutout, pixels=_blend(cutout.pixels, shaded, weight.clip(max=1) * min(1, rng.uniform(0.6, 1.4))))


def add_fur(crab: Cutout, rng: np.random.Generator) -> Cutout:
    """Two dark, ragged mittens in front of the body."""
    box, fur = crab.objects[0].box, np.zeros(crab.alpha.shape, np.float32)
    for side in (-1, 1):
        centre = centres(box) + sides(box) * (side * rng.uniform(0.2, 0.6), -rng.uniform(0.45, 0.7))
        cv2.ellipse(
            fur, (centre.tolist(), (rng.uniform(0.22, 0.42, 2) * crab.unit).tolist(), rng.uniform(0, 180)), 1, -1
        )
    grain = cv2.resize(rng.standard_normal((130, 130), np.float32), fur.shape)
    fur = soften(fur, 0.025 * crab.unit)
    fur = (3 * fur * (1 + 0.4 * grain) - 1).clip(0, 1)[..., None]
    colour = np.float32([56, 46, 32]) * rng.uniform(0.4, 1.6) * (1 + 0.22 * grain[..., None])
    return Cutout(_blend(crab.pixels, colour, fur), np.maximum(crab.alpha, np.uint8(255 * fur[..., 0])), crab.objects)


def tie(crab: Cutout, rng: np.random.Generator) -> Cutout:
    """Crabs are sold tied with string."""
    pixels, colour = crab.pixels.copy(), rng.uniform(30, 240) * rng.uniform(0.5, 1.1, 3)
    for angle in rng.choice([0, np.pi / 2], rng.integers(1, 5)) + rng.normal(0, 0.1):
        ends = (
            crab.side / 2
            + rng.normal(0, 0.1 * crab.unit, (2, 2))
            + np.outer([-0.7, 0.7], [np.cos(angle), np.sin(angle)]) * crab.unit
        )
        cv2.line(pixels, *ends.astype(int).tolist(), colour.tolist(), 1 + int(0.025 * crab.unit), cv2.LINE_AA)
    return replace(crab, pixels=pixels)


def _blend(under: Array, over: Array, share: Array) -> Array:
    return (under + np.float32(share) * (np.float32(over) - under)).clip(0, 255).astype(np.uint8)


def _mean_colour(cutout: Cutout) -> Array:
    return np.float32(cv2.mean(cutout.pixels, cutout.alpha)[:3]) + 12


def _by_angle(outline: Array, centre: Array) -> Array:
    """The points at which rays from `centre` leave `outline`."""
    x, y = (np.linspace(outline, np.roll(outline, 1, axis=0), 8).reshape(-1, 2) - centre).T
    radii = np.interp(_ANGLES, np.arctan2(y, x), np.hypot(x, y), period=2 * np.pi)
    return centre + radii[:, None] * np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def _spline(source: Array, target: Array) -> Callable[[Array], Array]:
    scale = np.ptp(source)

    def basis(points: Array) -> Array:
        squares = np.square((points[:, None] - source) / scale).sum(axis=2)
        return np.column_stack([squares * np.log(squares + 1e-12), np.ones(len(points)), points / scale])

    rows = basis(source) + 1e-5 * np.eye(len(source), len(source) + 3)
    system = np.vstack([rows, np.pad(rows[:, -3:].T, ((0, 0), (0, 3)))])
    weights = np.linalg.solve(system, np.pad(target, ((0, 3), (0, 0))))
    return lambda points: basis(points) @ weights

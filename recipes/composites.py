"""Scenes of 0 to 60 cut-out crabs, among other things that are cut out and pasted in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from clutter import draw_clutter
from cutouts import BODY, CANVAS, Cutout, moved, soften
from variation import limbs_alone, vary

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import affine, rotation, transform, warp
from crabsight.data.labels import LabelledObject
from crabsight.simulation.scenes import draw_belt

WIDTH, HEIGHT = 896, 672
_SIZES = (1 / 24, 1 / 2.4)  # of a body, in widths of the scene
_MOST_CRABS = 60


@dataclass(frozen=True)
class Materials:
    crabs: Sequence[Cutout]  # with repeats, for those that should be drawn more often
    donors: Sequence[Cutout]  # of limbs
    things: Sequence[Cutout]
    grounds: Sequence[Pixels]


def compose(
    materials: Materials, rng: np.random.Generator, *, in_hand: bool = False
) -> tuple[Pixels, tuple[LabelledObject, ...]]:
    """`in_hand` makes all crabs small, and keeps more of each one's surroundings."""
    backlit = rng.random() < 0.1
    scene = np.float32(
        _plain(rng.uniform(225, 255) * rng.uniform(0.93, 1, 3), rng) if backlit else _ground(materials, rng)
    )
    size = WIDTH * np.exp(rng.uniform(*np.log((1 / 16, 1 / 6) if in_hand else _SIZES)))
    spread, spacing = (
        0.5 if rng.random() < 0.2 else 0.1,
        rng.choice([1.5, 1.9, 2.3] if in_hand else [0.85, 1, 1.3, 1.8]),
    )
    count = 1 + int((1 if in_hand else rng.random()) * min(_MOST_CRABS, 0.7 * WIDTH * HEIGHT / (spacing * size) ** 2))
    crab_share = rng.choice([0, 0.5, 0.8, 1], p=[0.1, 0.15, 0.25, 0.5])
    light = rng.uniform(0.35, 0.8) if backlit else rng.uniform(0.8, 1.25)
    shadow = np.zeros(3) if backlit else np.array([*rng.normal(0, 0.05, 2), rng.uniform(0, 0.6)])
    surroundings = rng.random() < 0.14 or in_hand
    places, objects = _places(count, size, spread, spacing, rng), []
    # Things go first, so that they hide no crab.
    for index, is_crab in enumerate(np.sort(rng.random(len(places)) < crab_share)):
        side = min(CANVAS, round(places[index, 2] * CANVAS / BODY))
        source = _any(materials.crabs if is_crab or rng.random() < 0.15 else materials.things, rng)
        cutout = (
            _with_surroundings(source.resized(side), 0.7 if in_hand else 0.45, rng)
            if surroundings
            else vary(source.resized(side), materials.donors, rng)
        )
        if cutout.objects and not is_crab:
            cutout = limbs_alone(cutout)
        shapes = paste(scene, cutout, places[index], light * rng.uniform(0.85, 1.15), shadow, rng)
        objects += [replace(shape, group=index) for shape in shapes]
    if rng.random() < 0.05:
        scene[:] = scene.mean(axis=2, keepdims=True)
    return scene.clip(0, 255).astype(np.uint8), tuple(objects)


def _any(choices: Sequence, rng: np.random.Generator):
    return choices[rng.integers(len(choices))]


def _places(count: int, size: float, spread: float, spacing: float, rng: np.random.Generator) -> Array:
    """At most `count` rows of x, y and body width, whose centres are `spacing` widths apart or more."""
    places = np.empty((0, 3))
    for _ in range(12 * count):
        width = np.clip(size * np.exp(rng.normal(0, spread)), 0.8 * WIDTH * _SIZES[0], 0.5 * WIDTH)
        centre = rng.uniform(0.35 * width, np.array([WIDTH, HEIGHT]) - 0.35 * width)
        if len(places) < count and (np.hypot(*(places[:, :2] - centre).T) > spacing * (places[:, 2] + width) / 2).all():
            places = np.vstack([places, [*centre, width]])
    return places


def _with_surroundings(cutout: Cutout, reach: float, rng: np.random.Generator) -> Cutout:
    """With a ragged piece of its photo, so that a crab need not stand out from what is next to it."""
    noise = cv2.resize(rng.normal(0, 0.18, (7, 7)), cutout.alpha.shape, interpolation=cv2.INTER_CUBIC)
    distance = cv2.distanceTransform(np.uint8(cutout.alpha < 128), cv2.DIST_L2, 3) / cutout.unit
    return replace(cutout, alpha=np.maximum(cutout.alpha, 255 * np.uint8(distance < rng.uniform(0.1, reach) + noise)))


def paste(
    scene: Array, cutout: Cutout, place: Array, light: float, shadow: Array, rng: np.random.Generator
) -> tuple[LabelledObject, ...]:
    """`shadow` is its offset in body widths, and its depth."""
    linear = (
        rotation(rng.uniform(0, 360)) @ np.diag([rng.choice([-1, 1]), rng.uniform(0.9, 1.05)]) * place[2] / cutout.unit
    )
    (x0, y0), (x1, y1) = (
        np.clip(place[:2] + reach * place[2], 0, (WIDTH, HEIGHT)).astype(int).tolist() for reach in (-1.45, 1.45)
    )
    matrix, window = affine(linear, np.full(2, cutout.side / 2), place[:2] - (x0, y0)), scene[y0:y1, x0:x1]
    shifted = matrix + np.pad(shadow[:2, None] * place[2], ((0, 0), (2, 0)))
    alpha, shade = (
        cv2.warpAffine(cutout.alpha, own, (x1 - x0, y1 - y0)) / np.float32(255) for own in (matrix, shifted)
    )
    window *= 1 - np.float32(shadow[2]) * soften(shade, 0.04 * place[2])[..., None]
    window += alpha[..., None] * (warp(cutout.pixels, matrix, x1 - x0, y1 - y0) * np.float32(light) - window)
    return moved(cutout.objects, lambda points: transform(points, matrix) + np.array([x0, y0]))


def _ground(materials: Materials, rng: np.random.Generator) -> Pixels:
    kind = rng.choice(["photo", "belt", "plain", "mesh", "clutter"], p=[0.4, 0.17, 0.25, 0.08, 0.1])
    if kind == "belt":
        return draw_belt(WIDTH, HEIGHT, rng)
    if kind in {"photo", "clutter"}:
        photo = _any(materials.grounds, rng) if kind == "photo" else draw_clutter(rng)
        size = np.array(photo.shape[1::-1])
        linear = rotation(rng.uniform(0, 360)) * WIDTH / size.max() * rng.uniform(0.7, 3)
        matrix = affine(linear, size * rng.random(2), np.array([WIDTH, HEIGHT]) / 2)
        return cv2.warpAffine(photo, matrix, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)
    ground = _plain(rng.uniform(15, 240) * np.exp(rng.normal(0, rng.choice([0.03, 0.4]), 3)), rng)
    if kind == "mesh":
        pitch, shade = rng.integers(8, 50), rng.uniform(0.3, 1.5)
        bars = (np.mgrid[:HEIGHT, :WIDTH] % pitch < rng.uniform(0.15, 0.6) * pitch).any(axis=0)
        ground = soften(np.where(bars[..., None], ground * shade, ground).clip(0, 255).astype(np.uint8), 0.5)
    return ground


def _plain(colour: Array, rng: np.random.Generator) -> Pixels:
    light = cv2.resize(rng.normal(1, rng.uniform(0, 0.1), (3, 4)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    return (light[..., None] * colour).clip(0, 255).astype(np.uint8)

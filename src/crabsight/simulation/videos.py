"""Drawn juveniles in a tank, and drawn crabs on a moving belt, with exact truth."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from crabsight.core.arrays import Array, Pixels
from crabsight.core.geometry import affine, rotation, warp
from crabsight.core.video import writing_video
from crabsight.simulation.crab import REACH, DrawnCrab, draw_crab
from crabsight.simulation.scenes import draw_belt

SIZE, FPS = (1280, 960), 15
_JUVENILE_WIDTHS = (0.055, 0.072)  # of the frame's long side
_PERSONAL_SPACE = 1.5  # body widths: nearer crabs drift apart, though not so hard that they never overlap


def juveniles(
    number: int, precocious_share: float, rng: np.random.Generator, size: tuple[int, int] = SIZE
) -> list[DrawnCrab]:
    """Scattered over a frame of `size`, some of them overlapping."""
    crabs = []
    for index in rng.permutation(number):
        width = max(size) * rng.uniform(*_JUVENILE_WIDTHS)
        x, y = rng.uniform(width, np.subtract(size, width)).tolist()
        crab = DrawnCrab(x, y, width, rng.uniform(-180, 180), "female" if rng.random() < 0.5 else "male")
        early = index < round(precocious_share * number)
        crabs.append(replace(crab, seed=int(rng.integers(2**31)), maturity="precocious" if early else "normal"))
    return crabs


def tank_frames(crabs: Sequence[DrawnCrab], frames: int, rng: np.random.Generator) -> Iterator[Pixels]:
    """The crabs walk about and over one another, under a hand-held camera."""
    floor, size = draw_belt(*SIZE, rng), np.array(SIZE)
    places, widths = np.array([[crab.x, crab.y] for crab in crabs]), np.array([[crab.width] for crab in crabs])
    headings, walk, shake = np.array([crab.heading for crab in crabs]), np.zeros_like(places), np.zeros(3)
    for _ in range(frames):
        walk = 0.95 * walk + rng.normal(0, 0.18, places.shape) * widths  # pixels a second
        apart = places[:, None] - places
        nearness = np.maximum(1 - np.linalg.norm(apart, axis=2) / (_PERSONAL_SPACE * widths), 0)
        places = (places + (walk + (apart * nearness[..., None]).sum(axis=1)) / FPS).clip(widths, size - widths)
        headings = headings + rng.normal(0, 2, len(crabs))
        canvas = floor.copy()
        for crab, (x, y), heading in zip(crabs, places.tolist(), headings.tolist(), strict=True):
            draw_crab(canvas, replace(crab, x=x, y=y, heading=heading), 0)
        shake = 0.85 * shake + rng.normal(0, (7, 7, 0.25))  # pixels, pixels and degrees
        yield warp(canvas, affine(rotation(shake[2]), size / 2, size / 2 + shake[:2]), *SIZE)


def along_belt(crabs: Iterable[DrawnCrab], gap: float, rng: np.random.Generator) -> Iterator[DrawnCrab]:
    """The crabs in a queue to the left of the frame, about `gap` body widths apart along it."""
    x = 0.0
    for crab in crabs:
        x -= gap * crab.width * rng.uniform(0.7, 1.3)
        yield replace(crab, x=x - REACH * crab.width)


def adults(rng: np.random.Generator) -> Iterator[DrawnCrab]:
    """An endless supply for a processing line, a quarter of them shell up."""
    while True:
        width, y, heading = rng.uniform((240, 250, -180), (330, SIZE[1] - 250, 180)).tolist()
        sex, seed = "female" if rng.random() < 0.5 else "male", int(rng.integers(2**31))
        yield DrawnCrab(0, y, width, heading, sex, rng.random() < 0.25, seed)  # type: ignore[arg-type]


def belt_frames(queue: Iterable[DrawnCrab], speed: int, rng: np.random.Generator, shake: float = 0) -> Iterator[Pixels]:
    """Frames until the last crab has left. In frame n, a crab is at its x plus n times `speed`."""
    belt, waiting = np.tile(draw_belt(*SIZE, rng), (1, 2, 1)), iter(queue)
    riding: list[DrawnCrab] = []
    for moved in count(0, speed):
        while (not riding or riding[-1].x + moved > -2 * SIZE[0] // 5) and (crab := next(waiting, None)):
            riding.append(crab)
        if not (riding := [rider for rider in riding if rider.x + moved < SIZE[0] + REACH * rider.width]):
            return
        start = -moved % SIZE[0]
        canvas = belt[:, start : start + SIZE[0]].copy()
        for rider in riding:
            if rider.x + moved > -REACH * rider.width:
                draw_crab(canvas, replace(rider, x=rider.x + moved), 0)
        yield _shifted(canvas, rng.normal(0, shake, 2)) if shake else canvas


def _shifted(pixels: Pixels, shift: Array) -> Pixels:
    return cv2.warpAffine(pixels, np.column_stack([np.eye(2), shift]), SIZE, borderMode=cv2.BORDER_REPLICATE)


def write_video(path: Path, frames: Iterable[Pixels], fps: float = FPS) -> Path:
    with writing_video(path, fps) as append:
        for frame in frames:
            append(frame)
    return path

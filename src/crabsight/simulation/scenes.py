"""Drawn crabs on a belt, alone or as a labelled folder."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from crabsight.core.arrays import Pixels
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg
from crabsight.data.formats.labelme import save_labelme
from crabsight.data.labels import LabelledObject, LabelledPhoto
from crabsight.simulation.crab import REACH, DrawnCrab, draw_crab

_BELT_COLOURS = np.array([[40, 96, 160], [44, 116, 84], [214, 216, 210], [48, 50, 54], [150, 154, 160]])


def draw_belt(width: int, height: int, rng: np.random.Generator) -> Pixels:
    """An empty belt, with slats, scratches and drops of water."""
    colour = rng.choice(_BELT_COLOURS) * rng.uniform(0.8, 1.15, 3) ** 0.5
    belt = np.empty((height, width, 3), np.uint8)
    belt[:] = colour.clip(0, 255)
    for x in range(rng.integers(40), width, rng.integers(40, 300)):
        cv2.line(belt, (x, 0), (x, height), (colour * 0.82).tolist(), 2)
    for x, y in rng.integers((width, height), size=(rng.integers(25), 2)).tolist():
        shade = (colour * rng.uniform(0.7, 1.25)).tolist()
        if rng.random() < 0.5:
            cv2.line(belt, (x, y), (x + int(rng.integers(150)), y + int(rng.integers(-9, 9))), shade, 1, cv2.LINE_AA)
        else:
            cv2.circle(belt, (x, y), int(rng.integers(2, 12)), shade, -1, cv2.LINE_AA)
    return belt


def scatter_crabs(count: int, width: int, height: int, rng: np.random.Generator) -> list[DrawnCrab]:
    """Up to `count` crabs, as many as fit whole and apart."""
    crabs: list[DrawnCrab] = []
    for _ in range(40 * count):
        size = min(width, height) * rng.uniform(*((0.28, 0.5) if count == 1 else (0.24, 0.32)))
        x, y = rng.uniform(0.7 * size, (width - 0.7 * size, height - 0.7 * size)).tolist()
        if len(crabs) < count and all(np.hypot(x - c.x, y - c.y) > 0.7 * REACH * (size + c.width) for c in crabs):
            heading, shell_up, seed = rng.uniform(-180, 180), rng.random() < 0.25, int(rng.integers(2**31))
            crabs.append(DrawnCrab(x, y, size, heading, "female" if rng.random() < 0.5 else "male", shell_up, seed))
    return crabs


def draw_scene(
    crabs: Sequence[DrawnCrab], width: int, height: int, rng: np.random.Generator
) -> tuple[Pixels, tuple[LabelledObject, ...]]:
    """The crabs on a belt under uneven light, and their exact labels."""
    canvas = draw_belt(width, height, rng)
    objects = [shape for group, crab in enumerate(crabs, 1) for shape in draw_crab(canvas, crab, group)]
    for cells, deviation in (((4, 5), 0.07), ((height // 4 + 1, width // 4 + 1), 0.035)):  # lighting, then grain
        light = cv2.resize(rng.normal(1, deviation, cells).astype(np.float32), (width, height))
        canvas = cv2.multiply(canvas, cv2.merge([light] * 3), dtype=cv2.CV_8U)
    return canvas, tuple(objects)


def write_scenes(
    folder: Path, crab_counts: Sequence[int], *, seed: int, width: int = 1024, height: int = 768
) -> list[LabelledPhoto]:
    """A photo with its Labelme file for each of `crab_counts`. Every crab is a different animal."""
    photos = []
    for index, count in enumerate(crab_counts):
        rng = np.random.default_rng([seed, index])
        pixels, objects = draw_scene(scatter_crabs(count, width, height, rng), width, height, rng)
        photos.append(write_scene(folder / f"crab_{index:04d}.jpg", pixels, objects))
    return photos


def write_scene(path: Path, pixels: Pixels, objects: tuple[LabelledObject, ...]) -> LabelledPhoto:
    photo = LabelledPhoto(path, pixels.shape[1], pixels.shape[0], objects, name=path.name)
    write_file(path, encode_jpeg(pixels))
    save_labelme(photo, path)
    return photo

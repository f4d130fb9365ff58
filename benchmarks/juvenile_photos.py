"""Labelled photos of drawn juveniles."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from crabsight.core.geometry import areas, intersection_area
from crabsight.data.labels import LabelledPhoto
from crabsight.simulation.scenes import draw_scene, write_scene
from crabsight.simulation.videos import SIZE, juveniles


def write_juvenile_photos(
    folder: Path, photos: int, *, seed: int, size: tuple[int, int] = SIZE, zoom: float = 1
) -> list[LabelledPhoto]:
    """A body that is mostly hidden under others has no label."""
    written = []
    for index in range(photos):
        rng = np.random.default_rng([seed, index])
        crabs = [
            replace(crab, width=crab.width * zoom) for crab in juveniles(int(rng.integers(10, 40)), 0.5, rng, size)
        ]
        pixels, objects = draw_scene(crabs, *size, rng)
        boxes = np.array([shape.box for shape in objects])
        hidden = np.triu(intersection_area(boxes, boxes), 1).sum(axis=1) / areas(boxes)
        shown = tuple(shape for shape, share in zip(objects, hidden, strict=True) if share < 0.7)
        written.append(write_scene(folder / f"sample_{index:04d}" / "juveniles.jpg", pixels, shown))
    return written

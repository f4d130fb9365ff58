"""Belts of cut-out crabs, for the line's benchmarks. A crab is a round cut-out of a labelled photo."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

import crabsight
from crabsight.conveyor.sources.interface import Frame
from crabsight.core.geometry import affine, centres, ellipse, rotation, sides, transform, warp
from crabsight.core.photos import read_photo
from crabsight.data.labels import LabelledPhoto
from crabsight.simulation.scenes import draw_belt

FPS, BODY, DISC = 25, 130, 200
MM_A_PIXEL, COUNTS_A_PIXEL = 0.5, 5
_DISC = cv2.circle(np.zeros((DISC, DISC), np.uint8), (DISC // 2,) * 2, DISC // 2, 1, -1) > 0


@dataclass(frozen=True)
class Cutout:
    pixels: np.ndarray  # (DISC, DISC, 3)
    body: np.ndarray  # its mask
    hinge: np.ndarray | None  # from the middle


@dataclass(frozen=True)
class Belt:
    travel: Callable[[int], float]  # pixels that it has moved by a frame
    pitch: float = 380
    spread: float = 120  # of the crabs across the belt, in pixels either way
    hand: bool = False
    fired: bool = False
    is_station: bool = False  # crabs are put down in view, and the belt stands still
    swap_frames: int = 0  # in each second and a half, for which a station is empty
    drops: float = 0  # the chance that the line begins to miss frames
    size: tuple[int, int] = (960, 540)


def jogging(frame: int) -> float:
    return 30 * (frame - 2 * np.clip(frame - 50, 0, 25) - 2 * np.clip(frame - 130, 0, 15))


def single_crabs(folder: Path) -> list[LabelledPhoto]:
    return [photo for photo in crabsight.read_dataset(folder).photos if (photo.truth.labels != "tail").sum() == 1]


def cut_out(photo: LabelledPhoto, degrees: float) -> Cutout:
    truth = photo.truth
    body, hinges = truth.boxes[truth.labels != "tail"][0], truth.points[truth.labels == "tail", :1].reshape(-1, 2)
    matrix = affine(rotation(degrees) * BODY / sides(body).max(), centres(body), np.full(2, DISC / 2))
    disc = warp(cv2.blur(read_photo(photo.path).pixels, (3, 3)), matrix, DISC, DISC)
    mask = cv2.fillPoly(np.zeros((DISC, DISC), np.uint8), [transform(ellipse(body), matrix).astype(np.int32)], 1) > 0
    return Cutout(disc, mask, transform(hinges[0], matrix) - DISC / 2 if len(hinges) else None)


def load(
    belt: Belt, photos: Sequence[LabelledPhoto], count: int, rng: np.random.Generator
) -> tuple[list[Cutout], np.ndarray]:
    """Crabs, and where they lie before the belt starts."""
    crabs = [cut_out(photos[at], rng.uniform(0, 360)) for at in rng.choice(len(photos), count, replace=False)]
    across = belt.size[1] / 2 + rng.uniform(-belt.spread, belt.spread, count)
    return crabs, np.column_stack([-DISC - belt.pitch * np.arange(count), across]).astype(int)


def frames(belt: Belt, crabs: Sequence[Cutout], places: np.ndarray, rng: np.random.Generator) -> Iterator[Frame]:
    """Where cut-outs overlap, every body lies above every surrounding, and a later body above an earlier."""
    (width, height), seconds, dropping = belt.size, 0.0, False
    ground = np.tile(draw_belt(width, height, rng), (1, 4, 1))
    for index in range(100_000):
        if (travel := round(belt.travel(index))) + places[:, 0].min() > width + DISC:
            return
        seconds += rng.uniform(0.5, 60) if belt.fired else 1 / FPS
        if belt.drops and (dropping := rng.random() < (0.55 if dropping else belt.drops)):
            continue
        moved = 0 if belt.is_station else travel
        canvas = ground[:, -moved % width :][:, : width + 2 * DISC].copy()
        for surroundings in (True, False):
            for crab, (x, y) in zip(crabs, places + np.array([travel + DISC // 2, -DISC // 2]), strict=True):
                if 0 <= x <= width + DISC and index % 38 >= belt.swap_frames:
                    np.copyto(
                        canvas[y : y + DISC, x : x + DISC],
                        crab.pixels,
                        where=(_DISC if surroundings else crab.body)[..., None],
                    )
        if belt.hand and index % 45 > 25:  # against the belt
            x = width + 2 * DISC - 70 * (index % 45 - 25)
            cv2.ellipse(canvas, (x, height // 3), (190, height), 8, 0, 360, (214, 160, 130), -1)
        yield Frame(
            index, seconds, seconds, np.ascontiguousarray(canvas[:, DISC:-DISC]), encoder=moved * COUNTS_A_PIXEL
        )

"""Belts of cut-out crabs that hide, jog back, stand at a fixed pitch or are swapped, through the line's decisions.

usage: python benchmarks/hard_belts.py PHOTOS [--seeds N] [--model FILE] [BELT...]

A crab is a round cut-out of a labelled photo. This tests that each gets one result, and is no figure of accuracy.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

import crabsight
from crabsight.conveyor.decision import Decider
from crabsight.conveyor.demo import flat_calibration
from crabsight.conveyor.settings import load_settings
from crabsight.conveyor.sources.interface import Frame
from crabsight.core.geometry import affine, centres, rotation, sides, transform, warp
from crabsight.core.photos import read_photo
from crabsight.data.labels import LabelledPhoto
from crabsight.runtime.tracking import WEAK_SHARE
from crabsight.simulation.scenes import draw_belt

WIDTH, HEIGHT, FPS, CRABS, BODY, DISC = 960, 540, 25, 8, 130, 200
_DISC = cv2.circle(np.zeros((DISC, DISC), np.uint8), (DISC // 2,) * 2, DISC // 2, 1, -1) > 0


@dataclass(frozen=True)
class Belt:
    travel: Callable[[int], float]  # pixels that it has moved by a frame
    pitch: float = 380
    spread: float = 120  # of the crabs across the belt, in pixels either way
    hand: bool = False
    fired: bool = False
    swap_frames: int = 0  # in each second and a half, for which a fixed station is empty


BELTS = {
    "plain": Belt(lambda frame: 30 * frame),
    "hand": Belt(lambda frame: 30 * frame, hand=True),
    "fixed-pitch": Belt(lambda frame: 0.65 * 205 * frame, 205, 0),
    "reversing": Belt(lambda frame: 30 * (frame - 2 * np.clip(frame - 50, 0, 25) - 2 * np.clip(frame - 130, 0, 15))),
    "stop-and-start": Belt(lambda frame: 40 * (frame // 40 * 15 + min(frame % 40, 15))),
    "station": Belt(lambda frame: 2000 * (frame // 38) + WIDTH / 2 + DISC, 2000, 10, swap_frames=17),
    "fired-station": Belt(lambda frame: 2000 * frame + WIDTH / 2 + DISC, 2000, 10, fired=True),
    "fired-belt": Belt(lambda frame: 420 * frame, fired=True),
}


def cut_out(photo: LabelledPhoto, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
    """The disc, and the hinge from its middle if the crab shows one."""
    truth = photo.truth
    body, hinges = truth.boxes[truth.labels != "tail"][0], truth.points[truth.labels == "tail", :1].reshape(-1, 2)
    matrix = affine(rotation(rng.uniform(0, 360)) * BODY / sides(body).max(), centres(body), np.full(2, DISC / 2))
    disc = warp(cv2.blur(read_photo(photo.path).pixels, (3, 3)), matrix, DISC, DISC)
    return disc, transform(hinges[0], matrix) - DISC / 2 if len(hinges) else None


def frames(belt: Belt, discs: Sequence[np.ndarray], places: np.ndarray, rng: np.random.Generator) -> Iterator[Frame]:
    ground, seconds = np.tile(draw_belt(WIDTH, HEIGHT, rng), (1, 3, 1)), 0.0
    for index in range(10_000):
        if (travel := round(belt.travel(index))) + places[-1, 0] > WIDTH + DISC:
            return
        start = 0 if belt.pitch > WIDTH else -travel % WIDTH
        canvas = ground[:, start : start + WIDTH + 2 * DISC].copy()
        for disc, (x, y) in zip(discs, places.astype(int) + np.array([travel + DISC // 2, -DISC // 2]), strict=True):
            if 0 <= x <= WIDTH + DISC and index % 38 >= belt.swap_frames:
                canvas[y : y + DISC, x : x + DISC][_DISC] = disc[_DISC]
        if belt.hand and index % 45 > 25:  # against the belt
            x = WIDTH + 2 * DISC - 70 * (index % 45 - 25)
            cv2.ellipse(canvas, (x, HEIGHT // 3), (190, HEIGHT), 8, 0, 360, (214, 160, 130), -1)
        seconds += rng.uniform(0.5, 60) if belt.fired else 1 / FPS
        yield Frame(index, seconds, seconds, np.ascontiguousarray(canvas[:, DISC:-DISC]))


def run(
    belt: Belt, photos: Sequence[LabelledPhoto], detector: crabsight.Detector, rng: np.random.Generator
) -> Counter[str]:
    discs, hinges = zip(
        *(cut_out(photos[at], rng) for at in rng.choice(len(photos), CRABS, replace=False)), strict=True
    )
    places = np.column_stack(
        [-DISC - belt.pitch * np.arange(CRABS), HEIGHT / 2 + rng.uniform(-belt.spread, belt.spread, CRABS)]
    )
    settings = load_settings(None, **{"triggered": True, "tcp_port": 0} if belt.fired else {})
    decider, decisions = Decider(detector.info, settings, flat_calibration((WIDTH, HEIGHT), 1)), []
    for frame in frames(belt, discs, places, rng):
        decisions += decider.see(frame, detector(frame.pixels, WEAK_SHARE * detector.info.threshold), demand=belt.fired)
    statuses, counts = (
        [Counter() for _ in discs],
        Counter(crabs=CRABS, undersides=sum(hinge is not None for hinge in hinges)),
    )
    for result in (decision.result for decision in decisions + decider.stop(fault=False)):
        offsets = np.subtract(result["pixel"], (belt.travel(result["frame"]), 0)) - places
        at = np.hypot(*offsets.T).argmin()
        statuses[at][result["status"]] += 1
        if result["status"] == "pick":
            counts["wrong"] += hinges[at] is None or bool(np.hypot(*(offsets[at] - hinges[at])) > 0.15 * BODY)
    for own in statuses:
        counts.update(picked=own["pick"] > 0, twice=own["pick"] > 1, none=not own.total(), several=own.total() > 1)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("belts", nargs="*", default=BELTS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    photos = [
        photo for photo in crabsight.read_dataset(arguments.photos).photos if (photo.truth.labels != "tail").sum() == 1
    ]
    detector = crabsight.Detector(arguments.model)
    for name in arguments.belts:
        counts = Counter()
        for seed in range(arguments.seeds):
            counts.update(run(BELTS[name], photos, detector, np.random.default_rng(seed)))
        figures = "picked {picked} of {undersides}, wrong {wrong}, twice {twice}; "
        figures += "of {crabs}, no result {none}, several {several}"
        print(f"{name:15} {figures.format_map(counts)}", flush=True)


if __name__ == "__main__":
    main()

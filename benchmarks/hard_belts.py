"""Cut-out crabs that hide, jog back, touch, stand at a fixed pitch or are swapped, through the line's decisions.

usage: python benchmarks/hard_belts.py PHOTOS [BELT...] [--seeds N] [--model FILE]

Each belt runs with an encoder and without. This tests that each crab gets one result, and is no figure of accuracy.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from cutout_belts import (
    BODY,
    COUNTS_A_PIXEL,
    DISC,
    MM_A_PIXEL,
    Belt,
    Cutout,
    cut_out,
    frames,
    jogging,
    load,
    single_crabs,
)

import crabsight
from crabsight.conveyor.decision import Decider, Decision
from crabsight.conveyor.demo import flat_calibration
from crabsight.conveyor.settings import load_settings
from crabsight.core.geometry import centres
from crabsight.data.labels import LabelledPhoto

CRABS, STATION = 8, 480 + DISC
BELTS = {
    "plain": Belt(lambda frame: 30 * frame),
    "hand": Belt(lambda frame: 30 * frame, hand=True),
    "fixed-pitch": Belt(lambda frame: 0.65 * 205 * frame, 205, 0),
    "reversing": Belt(jogging),
    "stop-and-start": Belt(lambda frame: 40 * (frame // 40 * 15 + min(frame % 40, 15))),
    "station": Belt(lambda frame: 2000 * (frame // 38) + STATION, 2000, 10, is_station=True, swap_frames=17),
    "fired-station": Belt(lambda frame: 2000 * frame + STATION, 2000, 10, fired=True, is_station=True),
    "fired-belt": Belt(lambda frame: 420 * frame, fired=True),
    "all-at-once": Belt(jogging, hand=True, drops=0.1),
    "overloaded": Belt(jogging, hand=True, drops=0.5),
    "touching": Belt(lambda frame: 30 * frame, 0.8 * BODY, 0),
}
ENCODERS = {"picture": None, "encoder": {"mm_per_count": MM_A_PIXEL / COUNTS_A_PIXEL}}
FIGURES = "picked {picked} of {undersides}, wrong {wrong}, twice {twice}, covered {covered}; "
FIGURES += "of {crabs}, no result {none}, several {several}"


def run(
    belt: Belt, photos: Sequence[LabelledPhoto], detector: crabsight.Detector, seed: int
) -> dict[str, Counter[str]]:
    crabs, places = load(belt, photos, CRABS, rng := np.random.default_rng(seed))
    fired, calibration = (
        {"triggered": True, "tcp_port": 0} if belt.fired else {},
        flat_calibration(belt.size, MM_A_PIXEL),
    )
    deciders = {
        name: Decider(detector, load_settings(None, encoder=encoder, **fired), calibration)
        for name, encoder in ENCODERS.items()
    }
    decisions = {name: [] for name in deciders}
    for frame in frames(belt, crabs, places, rng):
        for name, decider in deciders.items():
            decisions[name] += decider.see(frame, *decider.look(frame)) + (decider.answer() if belt.fired else [])
    return {name: count(belt, crabs, places, own + deciders[name].stop(fault=False)) for name, own in decisions.items()}


def count(belt: Belt, crabs: Sequence[Cutout], places: np.ndarray, decisions: Sequence[Decision]) -> Counter[str]:
    covered = [is_covered(at, crabs, places) for at in range(len(crabs))]
    undersides = sum(crab.hinge is not None and not hidden for crab, hidden in zip(crabs, covered, strict=True))
    statuses, counts = [Counter() for _ in crabs], Counter(crabs=len(crabs), undersides=undersides)
    for decision in decisions:
        result, now = decision.result, places + np.array([belt.travel(decision.frame.index), 0])
        at = np.hypot(*(centres(decision.box) - now).T).argmin()
        statuses[at][result["status"]] += 1
        if result["status"] == "pick":
            is_wrong = crabs[at].hinge is None or np.hypot(*(now[at] + crabs[at].hinge - result["pixel"])) > 0.15 * BODY
            counts.update(wrong=int(is_wrong), covered=covered[at])
    for own in statuses:
        counts.update(picked=own["pick"] > 0, twice=own["pick"] > 1, none=not own.total(), several=own.total() > 1)
    return counts


def is_covered(at: int, crabs: Sequence[Cutout], places: np.ndarray) -> bool:
    """Whether the next crab lies on its hinge."""
    if crabs[at].hinge is None or at + 1 == len(crabs):
        return False
    x, y = (places[at] + crabs[at].hinge - places[at + 1] + DISC / 2).astype(int)
    return bool(0 <= x < DISC and 0 <= y < DISC and crabs[at + 1].body[y, x])


def width_spreads(photos: Sequence[LabelledPhoto], detector: crabsight.Detector) -> list[float]:
    """For each crab, the range of its width over eight angles, in percent of the mean."""
    spreads, belt = [], Belt(lambda frame: 2000 * frame + STATION, is_station=True)
    for photo in photos:
        widths = []
        for degrees in np.arange(8) * 22.5 + 7:
            frame = next(frames(belt, [cut_out(photo, degrees)], np.array([[-DISC, 270]]), np.random.default_rng(0)))
            found = detector(frame.pixels)
            for box in found.boxes[found.labels != "tail"][:1]:
                widths.append(np.hypot(*np.subtract(*detector.body_span(frame.pixels, box))))
        spreads.append(100 * np.ptp(widths) / np.mean(widths))
    return spreads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("belts", nargs="*", default=[*BELTS, "width"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    photos, detector = single_crabs(arguments.photos), crabsight.Detector(arguments.model, threads=1)
    for name in arguments.belts:
        if name == "width":
            spreads = np.array(width_spreads(photos[:: max(1, len(photos) // 70)], detector))
            figures = "median {:.1f} %, 95th percentile {:.1f} %, worst {:.1f} %".format(
                *np.percentile(spreads, [50, 95, 100])
            )
            print(f"width over eight angles: {figures}; {(spreads <= 4).sum()} of {len(spreads)} within 4 %")
            continue
        runs = [run(BELTS[name], photos, detector, seed) for seed in range(arguments.seeds)]
        for way in ENCODERS:
            print(f"{name:15}{way:8} {FIGURES.format_map(sum((own[way] for own in runs), Counter()))}", flush=True)


if __name__ == "__main__":
    main()

"""Counting drawn juveniles in videos whose truth is exact, and a survey's time and memory. Linux only.

usage: python benchmarks/surveys.py WORK_FOLDER PHOTOS [--seeds 101 102 103]

It trains `edge` on drawn juveniles in WORK_FOLDER, unless that is done. This tests the software: it says nothing
of accuracy on real crabs. PHOTOS is a folder of at least 200 real ones, for the timing.
"""

import argparse
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from juvenile_photos import write_juvenile_photos
from measure import run_command

import crabsight
from crabsight.simulation import videos
from crabsight.simulation.crab import DrawnCrab

HOUR = 3600 * videos.FPS


def report(name: str, video: Path, crabs: list[DrawnCrab], model: Path) -> None:
    found, truth = crabsight.survey(video, model), Counter(crab.label for crab in crabs)
    share = 100 * sum(crab.maturity == "precocious" for crab in crabs) / len(crabs)
    print(
        f"{name}, taken as {found['mode']}: {found['total']} of {len(crabs)}, {found['unsure']} unsure; "
        f"share {found['precocious_share']['percent']:.1f} % of {share:.1f} %; "
        f"by class off by {[count - truth[label] for label, count in found['counts'].items()]}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=[101, 102, 103])
    parser.add_argument("--accuracy-only", action="store_true")
    arguments = parser.parse_args()
    work, model = arguments.work, arguments.work / "run" / "model.onnx"
    if not model.exists():
        write_juvenile_photos(work / "juveniles", 120, seed=1)
        crabsight.train(work / "juveniles", work / "run", steps=1500)
    for seed in arguments.seeds:
        rng = np.random.default_rng(seed)
        in_tank = videos.juveniles(30, 0.2, rng)
        on_belt = list(videos.along_belt(videos.juveniles(300, 0.15, rng), 0.9, rng))
        scenes = {
            "tank": (in_tank, videos.tank_frames(in_tank, 15 * videos.FPS, rng)),
            "belt": (on_belt, videos.belt_frames(on_belt, 45, rng, shake=4)),
        }
        for kind, (crabs, frames) in scenes.items():
            if not (video := work / f"{kind}-{seed}.mp4").exists():
                videos.write_video(video, frames)
            report(video.stem, video, crabs, model)
    if arguments.accuracy_only:
        return

    key_frames = sorted(arguments.photos.rglob("*.jpg"))[:200]
    print("200 photos:", run_command("survey", *key_frames, "--model", "bundled"))
    print("200 photos, with the report:", run_command("survey", *key_frames, "--model", "bundled", "--out", "survey"))
    rng = np.random.default_rng(0)
    loop = videos.belt_frames(videos.along_belt(islice(videos.adults(rng), 12), 2.2, rng), 60, rng)
    small = [cv2.resize(frame, (320, 240), interpolation=cv2.INTER_AREA) for frame in loop]
    for frames in (HOUR // 10, HOUR):
        if not (video := work / f"{frames}-frames.mp4").exists():
            videos.write_video(video, islice(cycle(small), frames))
        print(f"{frames // videos.FPS // 60} minutes of belt:", run_command("survey", video, "--model", "bundled"))


if __name__ == "__main__":
    main()

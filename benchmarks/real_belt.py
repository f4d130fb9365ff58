"""Whole labelled photos, unscaled and side by side on a grey belt, through `crabsight line`.

usage: python benchmarks/real_belt.py PHOTOS WORK_FOLDER [--model FILE] [--target box-centre]
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import crabsight
from crabsight.conveyor.demo import flat_calibration
from crabsight.core.geometry import centres
from crabsight.core.photos import read_photo
from crabsight.data.labels import LabelledPhoto
from crabsight.data.reader import read_dataset
from crabsight.simulation.videos import write_video

WIDTH, HEIGHT, SPEED, MM_A_PIXEL = 1280, 1024, 40, 0.25


def corners_of(photos: Sequence[LabelledPhoto]) -> np.ndarray:
    """Each photo's top left in frame 0. The belt moves left."""
    lefts = WIDTH + np.cumsum([0, *(photo.width for photo in photos[:-1])])
    return np.column_stack([lefts, [(HEIGHT - photo.height) // 2 for photo in photos]])


def frames(photos: Sequence[LabelledPhoto]) -> Iterator[np.ndarray]:
    corners = corners_of(photos)
    belt = np.full((HEIGHT, corners[-1, 0] + photos[-1].width + WIDTH + SPEED, 3), 114, np.uint8)
    for photo, (left, top) in zip(photos, corners, strict=True):
        belt[top : top + photo.height, left : left + photo.width] = read_photo(photo.path).pixels
    return (belt[:, left : left + WIDTH] for left in range(0, belt.shape[1] - WIDTH, SPEED))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--target")
    arguments = parser.parse_args()
    photos = read_dataset(arguments.photos).photos
    video, calibration = arguments.work / f"{arguments.photos.name}-belt.mp4", arguments.work / "flat.json"
    if not video.exists():
        write_video(video, frames(photos), 25)
    flat_calibration((WIDTH, HEIGHT), MM_A_PIXEL).save(calibration)
    results = list(crabsight.line(video, calibration=calibration, model=arguments.model, target=arguments.target))

    corners, errors, given = corners_of(photos), [], [Counter() for _ in photos]
    for result in results:
        on_belt = np.add(result["pixel"], (SPEED * result["frame"], 0))
        at = corners[:, 0].searchsorted(on_belt[0]) - 1
        given[at][result["status"] + (f" ({result['reason']})" if result["reason"] else "")] += 1
        tails = photos[at].truth[photos[at].truth.labels == "tail"]
        if result["status"] == "pick" and len(tails):
            targets = centres(tails.boxes) if arguments.target else tails.points[:, 0]
            wanted = (targets + corners[at] - (SPEED * result["frame"], 0)) * MM_A_PIXEL
            errors.append(np.hypot(*(wanted - (result["x_mm"], result["y_mm"])).T).min())
    truths = [
        Counter({"tail": "pick", "back": "flip"}[label] for label in photo.truth.labels if label in {"tail", "back"})
        for photo in photos
    ]
    for photo, truth, got in zip(photos, truths, given, strict=True):
        if truth != got and not (arguments.target and not got and "pick" not in truth):
            print(f"{photo.name}: wanted {dict(truth)}, got {dict(got)}")
    print(f"Wanted {dict(sum(truths, Counter()))}, got {dict(Counter(result['status'] for result in results))}")
    print("Error in mm: median {:.2f}, 95th percentile {:.2f}".format(*np.percentile(errors, [50, 95])))


if __name__ == "__main__":
    main()

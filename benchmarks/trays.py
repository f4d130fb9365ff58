"""The shipped models on trays: round cut-outs of labelled crabs, in a grid on a plain ground.

usage: python benchmarks/trays.py PHOTOS WORK_FOLDER [MODEL...]

A tray tests size and number, not accuracy in the field. Training uses neither round cut-outs nor grids.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from measure import run_command

import crabsight
from crabsight.core.geometry import affine, box_iou, centres, rotation, sides, transform, warp
from crabsight.core.photos import read_photo
from crabsight.data.labels import LabelledObject, LabelledPhoto
from crabsight.evaluation.bench import time_calls
from crabsight.simulation.scenes import write_scene

# Columns, rows and the width in pixels. A body spans half of its cell.
LAYOUTS = [(3, 2, 1280), (4, 3, 1280), (6, 4, 1280), (10, 7, 4000)]
GROUNDS = [(235, 235, 230), (40, 96, 160), (50, 52, 56), (44, 116, 84), (150, 154, 160)]


def tray(
    photos: Sequence[LabelledPhoto], layout: tuple[int, int, int], rng: np.random.Generator
) -> tuple[np.ndarray, tuple[LabelledObject, ...]]:
    columns, rows, width = layout
    cell, objects = width // columns, []
    pixels = np.full((3 * width // 4, width, 3), rng.choice(GROUNDS), np.uint8)
    disc = cv2.circle(np.zeros((cell, cell), np.uint8), (cell // 2, cell // 2), int(0.48 * cell), 1, -1) > 0
    for group, ((row, column), photo) in enumerate(zip(product(range(rows), range(columns)), photos, strict=False)):
        body = next(shape.box for shape in photo.objects if shape.label != "tail")
        zoom, corner = cell / 2 / sides(body).max(), cell * np.array([column, row])
        matrix = affine(zoom * rotation(90 * rng.integers(4)), centres(body), np.full(2, cell / 2))
        crab = warp(cv2.GaussianBlur(read_photo(photo.path).pixels, (0, 0), 0.35 / zoom), matrix, cell, cell)
        pixels[corner[1] : corner[1] + cell, corner[0] : corner[0] + cell][disc] = crab[disc]
        matrix[:, 2] += corner
        for shape in photo.objects:
            points = {name: tuple(transform(np.array(at), matrix).tolist()) for name, at in shape.points.items()}
            objects.append(LabelledObject(shape.label, transform(shape.outline, matrix), points, group))
    return pixels, tuple(objects)


def write_trays(folder: Path, layout: tuple[int, int, int], work: Path) -> list[LabelledPhoto]:
    """Enough to show each photo of a single crab about twice."""
    photos = [photo for photo in crabsight.read_dataset(folder).photos if (photo.truth.labels != "tail").sum() == 1]
    rng, size = np.random.default_rng(0), layout[0] * layout[1]
    order = np.resize(
        np.concatenate([rng.permutation(len(photos)) for _ in range(2)]), (max(1, round(2 * len(photos) / size)), size)
    )
    return [
        write_scene(work / f"{size}" / f"tray_{index}.jpg", *tray([photos[at] for at in chosen], layout, rng))
        for index, chosen in enumerate(order)
    ]


def count(truth: crabsight.Detections, found: crabsight.Detections) -> Counter[str]:
    """A body is found at IoU 0.4. A tail is right at IoU 0.5, with its heading within 15 degrees."""
    counts, ious = (
        Counter(),
        box_iou(truth.boxes, found.boxes) * ((truth.labels == "tail")[:, None] == (found.labels == "tail")),
    )
    for label, points, overlaps in zip(truth.labels, truth.points, ious, strict=True):
        best = overlaps.argmax() if overlaps.max(initial=0) >= (0.5 if label == "tail" else 0.4) else None
        if label == "tail":
            wanted, got = (
                np.diff(own @ (1, 1j))[0] for own in (points, points if best is None else found.points[best])
            )
            counts.update(tails=1, right=int(best is not None and abs(np.angle(got / wanted, deg=True)) <= 15))
        else:
            counts.update(crabs=1, found=int(best is not None))
            if label != "back":
                counts.update(undersides=1, sexed=int(best is not None and found.labels[best] == label))
    counts["false"] = int((found.labels != "tail").sum()) - counts["found"]
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("models", nargs="*", default=["bundled", "general"])
    arguments = parser.parse_args()
    detectors = {name: crabsight.Detector(name) for name in arguments.models}
    for layout in LAYOUTS:
        trays = write_trays(arguments.photos, layout, arguments.work)
        for name, detector in detectors.items():
            counts = Counter()
            for photo in trays:
                counts.update(count(photo.truth, detector(photo.path)))
            figures = "found {found} of {crabs}, sexed {sexed} of {undersides}, tails {right} of {tails}, false {false}"
            print(f"{layout[0] * layout[1]:2} at 1/{2 * layout[0]:<2} {name}: {figures.format_map(counts)}")
            print(f"    {np.median(time_calls(detector, [trays[0].path], 1)):.0f} ms a photo, with decoding")
    for name in detectors:
        print(f"The last tray as a command, with {name}:", run_command("detect", trays[0].path, "--model", name))


if __name__ == "__main__":
    main()

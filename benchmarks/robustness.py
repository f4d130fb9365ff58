"""A shipped model on spoilt copies of labelled photos, and on photos without any crab.

usage: python benchmarks/robustness.py PHOTOS [CRAB_FREE_DATASET...] [--model general]

Of each crab-free dataset, the test split is used.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import crabsight
from crabsight.core.geometry import affine, centres, sides, warp
from crabsight.core.photos import encode_jpeg, read_photo
from crabsight.data.labels import LabelledPhoto
from crabsight.data.reader import read_dataset
from crabsight.evaluation.metrics import MIN_SCORE, Evaluation

rng = np.random.default_rng(0)


def glare(pixels: np.ndarray, photo: LabelledPhoto) -> np.ndarray:
    """A white disc a quarter of the body's width across, somewhere on the body."""
    body = photo.truth.boxes[sides(photo.truth.boxes).max(axis=1).argmax()]
    centre = centres(body) + rng.uniform(-0.35, 0.35, 2) * sides(body)
    return cv2.circle(pixels.copy(), centre.astype(int).tolist(), round(sides(body).max() / 8), (255, 255, 255), -1)


SPOILERS: dict[str, Callable[[np.ndarray, LabelledPhoto], np.ndarray]] = {
    "as it is": lambda pixels, _: pixels,
    "gain 0.4": lambda pixels, _: cv2.convertScaleAbs(pixels, alpha=0.4),
    "glare": glare,
    "15 px of motion blur": lambda pixels, _: cv2.blur(pixels, (15, 1)),
    "noise of deviation 15": lambda pixels, _: (pixels + rng.normal(0, 15, pixels.shape)).clip(0, 255).astype(np.uint8),
    "JPEG quality 20": lambda pixels, _: cv2.imdecode(
        np.frombuffer(encode_jpeg(pixels, 20), np.uint8), cv2.IMREAD_COLOR_RGB
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("crab_free", type=Path, nargs="*")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    detector, photos = crabsight.Detector(arguments.model), read_dataset(arguments.photos).photos

    def report(name: str, found: list[crabsight.Detections]) -> None:
        tail = Evaluation(photos, found, detector.info.threshold).summary()["classes"]["tail"]
        print(f"{name:24} tail AP {tail['AP']:5.1f}   recall {tail['recall']:5.1f}")

    for name, spoil in SPOILERS.items():
        report(name, [detector(spoil(read_photo(photo.path).pixels, photo), MIN_SCORE) for photo in photos])
    for zoom in (0.7, 0.5, 0.35):
        matrix = affine(zoom * np.eye(2), np.zeros(2), np.zeros(2))
        found = [
            detector(warp(read_photo(photo.path).pixels, matrix, photo.width, photo.height), MIN_SCORE)
            for photo in photos
        ]
        report(f"{zoom} of the size", [replace(detections, boxes=detections.boxes / zoom) for detections in found])
    for folder in arguments.crab_free:
        labels = [
            detector(photo.path).labels.tolist() for photo in read_dataset(folder).photos if photo.split == "test"
        ]
        tails, anything = sum("tail" in names for names in labels), sum(map(bool, labels))
        print(f"{folder}: of {len(labels)} photos, {tails} give a tail and {anything} some detection")


if __name__ == "__main__":
    main()

"""How many labelled photos it takes to move to a different-looking crab: from females only, to males.

usage: python benchmarks/learning_curve.py GREENCRAB WORK_FOLDER

GREENCRAB holds train/ and test/, with a folder for each animal: F* for females and M* for males. The tail is
scored on every photo of the test males. Run it again to resume.
"""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import crabsight
from crabsight.data.formats.labelme import save_labelme
from crabsight.data.formats.writing import copy_photos
from crabsight.data.labels import LabelledPhoto
from crabsight.data.reader import read_dataset

FEMALE_STEPS, MALE_STEPS = 3000, 1500  # the latter takes under 3 minutes


def folder_of(photos: Sequence[LabelledPhoto], folder: Path) -> Path:
    for photo in copy_photos([replace(photo, split=None) for photo in photos], folder):
        save_labelme(photo, photo.path)
    return folder


def trained(data: Path, run: Path, **options: object) -> Path:
    if not (run / "metrics.json").exists():
        # Three males are too few to set two aside, so validation takes photos of the animals that train.
        crabsight.train(data, run, reading=crabsight.Reading(group_by="photo"), classes=("tail",), **options)
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.ERROR)
    work, photos = arguments.work, read_dataset(arguments.photos).photos
    females, males, test_males = (
        [photo for photo in photos if photo.name.startswith(start)] for start in ("train/F", "train/M", "test/M")
    )
    undersides = [males[index] for index in np.random.default_rng(0).permutation(len(males))]
    undersides = [photo for photo in undersides if "tail" in photo.truth.labels]

    base = trained(folder_of(females, work / "females"), work / "base", start="imagenet", steps=FEMALE_STEPS)
    runs = {(0, "females"): base}
    for count in (10, 25, len(undersides)):
        data = folder_of(undersides[:count], work / f"males-{count}")
        for name, start in (("females", str(base)), ("imagenet", "imagenet")):
            runs[count, name] = trained(data, work / f"{name}-{count}", start=start, steps=MALE_STEPS)
    test = folder_of(test_males, work / "test")
    for (count, name), run in runs.items():
        tail = crabsight.evaluate(run / "model.onnx", test)["classes"]["tail"]
        print(f"{count:3} males, from {name:8}  AP50 {tail['AP50']:5.1f}  AP {tail['AP']:5.1f} {tail['AP_interval']}")


if __name__ == "__main__":
    main()

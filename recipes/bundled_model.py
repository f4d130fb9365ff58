"""Train the bundled model and copy it into the package.

usage: python recipes/bundled_model.py GREENCRAB_TRAIN_FOLDER WORK_FOLDER

Run it again with the same folders to resume. docs/model-card.md describes the result.
"""

import argparse
import logging
import shutil
from pathlib import Path

import numpy as np

import crabsight
from crabsight.core.files import write_file
from crabsight.core.geometry import areas, sides
from crabsight.core.photos import encode_jpeg, read_photo
from crabsight.data.formats.labelme import write_labelme
from crabsight.data.labels import LabelledPhoto
from crabsight.data.reader import Reading, read_dataset
from crabsight.data.split_file import write_split_file
from crabsight.runtime.model_info import BUNDLED_FOLDER
from crabsight.simulation.scenes import write_scenes

# There are only three known males, and their pale flaps are the hard case, so all of them train. Validation, which
# here only sets the threshold and checks INT8, is the female with the fewest photos and a few drawn crabs.
VALIDATION_ANIMAL, DRAWN_FOR_VALIDATION = "F8", 8
DRAWN_CRABS = [1] * 38 + [2] * 8 + [3] * 4
EMPTY_BELTS = [0] * 24
STEPS = 24_000


def write_crab_free_crop(photo: LabelledPhoto, folder: Path) -> None:
    """The largest strip of the photo that is clear of every body and most of its legs."""
    boxes = photo.truth.boxes
    margin = 0.35 * sides(boxes).max()
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0) - margin, boxes[:, 2:].max(axis=0) + margin
    width, height = photo.width, photo.height
    strips = np.array([[0, 0, left, height], [right, 0, width, height], [0, 0, width, top], [0, bottom, width, height]])
    x0, y0, x1, y1 = strips[areas(strips).argmax()].astype(int).tolist()
    if min(x1 - x0, y1 - y0) >= 280:
        path = folder / photo.path.name
        write_file(path, encode_jpeg(read_photo(photo.path).pixels[y0:y1, x0:x1]))
        write_file(path.with_suffix(".json"), write_labelme(LabelledPhoto(path, x1 - x0, y1 - y0, ()), path.name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    drawn, crab_free, split_file, run = (arguments.work / name for name in ("drawn", "crab-free", "split.json", "run"))

    photos = read_dataset(arguments.photos).photos
    splits = {photo.name: "valid" if photo.path.parent.name == VALIDATION_ANIMAL else "train" for photo in photos}
    scenes = write_scenes(drawn, DRAWN_CRABS + EMPTY_BELTS, seed=1)
    splits |= {scene.name: "valid" if index < DRAWN_FOR_VALIDATION else "train" for index, scene in enumerate(scenes)}
    write_split_file(split_file, splits)
    for photo in photos:
        if splits[photo.name] == "train":
            write_crab_free_crop(photo, crab_free)

    reading = Reading(split_file=split_file)
    crabsight.train(
        [arguments.photos, drawn, crab_free], run, reading=reading, start="imagenet", input_size=192, steps=STEPS
    )
    for name in ("model.onnx", "weights.safetensors"):
        shutil.copyfile(run / name, BUNDLED_FOLDER / name)


if __name__ == "__main__":
    main()

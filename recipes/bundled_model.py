"""Train the bundled model and copy it into the package.

usage: python recipes/bundled_model.py GREENCRAB_TRAIN_FOLDER WORK_FOLDER

Run it again with the same folders to resume. docs/model-card.md describes the result.
"""

import argparse
import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from clutter import draw_clutter
from narrowing import narrow

import crabsight
from crabsight.core.files import write_file
from crabsight.core.geometry import areas, sides
from crabsight.core.photos import encode_jpeg, read_photo
from crabsight.data.formats.labelme import save_labelme
from crabsight.data.labels import LabelledPhoto
from crabsight.data.reader import Reading, read_dataset
from crabsight.data.split_file import write_split_file
from crabsight.exporting.onnx_graph import write_model
from crabsight.models.recipes import Augmentation
from crabsight.runs.folder import RunFolder
from crabsight.runs.weights import Model
from crabsight.runtime.model_info import BUNDLED_FOLDER
from crabsight.simulation.scenes import write_scenes
from crabsight.training.data.augment import Augmenter
from crabsight.training.data.dataset import load_samples

# There are only three known males, and their pale flaps are the hard case, so all of them train. Validation, which
# here only checks INT8, is the female with the fewest photos and a few drawn crabs.
VALIDATION_ANIMAL, DRAWN_FOR_VALIDATION = "F8", 8
DRAWN_CRABS = [1] * 38 + [2] * 8 + [3] * 4
EMPTY_BELTS = [0] * 24
CLUTTERED_PHOTOS = 100
INPUT_SIZE, GLANCE_SIZE = 192, 128
# So few validation photos allow any threshold from 0.2 to 0.7. A higher one takes fewer other things for crabs.
THRESHOLD = 0.56
DENSE = {"steps": 24_000, "batch_size": 8}
NARROW = {"steps": 5_500, "batch_size": 16, "learning_rate": 0.002}

# The layers that make some channels, the convolution that reads them, its batch norm, and how many stay. These two
# cost much and lose little. Narrowing or dropping later blocks loses 2 to 6 AP on other animals.
NARROWINGS = [
    (["conv_stem", "bn1"], "blocks.0.0.conv", "blocks.0.0.bn1", 16),
    (["blocks.1.0.conv", "blocks.1.0.bn1"], "blocks.1.1.conv", "blocks.1.1.bn1", 64),
]


def write_crab_free_crop(photo: LabelledPhoto, folder: Path) -> None:
    """The largest strip of the photo that is clear of every body and most of its legs."""
    boxes = photo.truth.boxes
    margin = 0.35 * sides(boxes).max()
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0) - margin, boxes[:, 2:].max(axis=0) + margin
    width, height = photo.width, photo.height
    strips = np.array([[0, 0, left, height], [right, 0, width, height], [0, 0, width, top], [0, bottom, width, height]])
    x0, y0, x1, y1 = strips[areas(strips).argmax()].astype(int).tolist()
    if min(x1 - x0, y1 - y0) >= 280:
        write_unlabelled(read_photo(photo.path).pixels[y0:y1, x0:x1], folder / photo.path.name)


def write_unlabelled(pixels: np.ndarray, path: Path) -> None:
    write_file(path, encode_jpeg(pixels))
    save_labelme(LabelledPhoto(path, *pixels.shape[1::-1], ()), path)


def narrowed(dense: Model, photos: Sequence[LabelledPhoto], cache: Path) -> Model:
    network = dense.network
    with load_samples(photos, dense.info, cache) as examples:
        images, _ = Augmenter(examples, dense.info, Augmentation()).batch(64, np.random.default_rng(0), mosaic=True)
    backbone = network.backbone.model
    for narrowing in NARROWINGS:
        lost = narrow(backbone, *narrowing, lambda: network.eval()(torch.from_numpy(images)))
        logging.info(f"{narrowing[1]} loses {lost:.1%} of its variance.")
    return dense


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    drawn, crab_free, split_file = (arguments.work / name for name in ("drawn", "crab-free", "split.json"))
    dense, cut, final = (RunFolder(arguments.work / name) for name in ("dense", "narrowed", "final"))

    photos = read_dataset(arguments.photos).photos
    splits = {photo.name: "valid" if photo.path.parent.name == VALIDATION_ANIMAL else "train" for photo in photos}
    scenes = write_scenes(drawn, DRAWN_CRABS + EMPTY_BELTS, seed=1)
    splits |= {scene.name: "valid" if index < DRAWN_FOR_VALIDATION else "train" for index, scene in enumerate(scenes)}
    write_split_file(split_file, splits)
    training = [photo for photo in photos if splits[photo.name] == "train"]
    for photo in training:
        write_crab_free_crop(photo, crab_free)
    for index in range(CLUTTERED_PHOTOS):
        write_unlabelled(draw_clutter(np.random.default_rng(index)), crab_free / f"clutter_{index}.jpg")

    data, reading = [arguments.photos, drawn, crab_free], Reading(split_file=split_file)
    if not dense.weights.exists():
        crabsight.train(data, dense.path, reading=reading, start="imagenet", input_size=INPUT_SIZE, **DENSE)
    if not cut.weights.exists():
        narrowed(Model.load(dense.weights), training, dense.cache).save(cut.weights)
    if not final.weights.exists():
        crabsight.train(data, final.path, reading=reading, start=str(cut.path), input_size=INPUT_SIZE, **NARROW)

    model = Model.load(final.weights)
    info = replace(model.info, preprocess=replace(model.info.preprocess, glance_size=GLANCE_SIZE))
    Model(model.network, info).save(final.weights)
    exported = crabsight.export(final.path, final.model, precision="int8")
    write_model(onnx.load(final.model), replace(exported.info, threshold=THRESHOLD), BUNDLED_FOLDER / final.model.name)
    shutil.copyfile(final.weights, BUNDLED_FOLDER / final.weights.name)


if __name__ == "__main__":
    main()

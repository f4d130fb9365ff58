"""Draw docs/crabs.jpg: `bundled` on cut-outs of crabs that it did not train on.

usage: python recipes/readme_picture.py GREENCRAB_TEST_FOLDER WORK_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from composites import HEIGHT, WIDTH, paste
from cutouts import cut_crab, with_body_outline
from segment import stored_masks

import crabsight
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg
from crabsight.simulation.scenes import draw_belt

PHOTOS = slice(None, None, 7)


def belt_of_crabs(folder: Path, work: Path) -> np.ndarray:
    photos, rng = crabsight.read_dataset(folder).photos[PHOTOS][:12], np.random.default_rng(2)
    scene = np.float32(draw_belt(WIDTH, HEIGHT, rng))
    for index, (photo, masks) in enumerate(zip(photos, stored_masks(photos, work / "test-masks"), strict=True)):
        centre = (np.array([index % 4, index // 4]) + rng.uniform(0.38, 0.62, 2)) * WIDTH / 4
        crab = cut_crab(with_body_outline(photo, masks), masks).resized(336)
        paste(scene, crab, np.array([*centre, 120]), 1.15, np.array([0.03, 0.04, 0.4]), rng)
    return scene.clip(0, 255).astype(np.uint8)


def main(folder: Path, work: Path) -> None:
    pixels = belt_of_crabs(folder, work)
    write_file(
        Path(__file__).parents[1] / "docs/crabs.jpg",
        encode_jpeg(crabsight.annotate(pixels, crabsight.Detector()(pixels))),
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""Time and memory of `crabsight data check` as a dataset grows. Linux only.

usage: python benchmarks/check_speed.py PHOTOS [--sizes 1000 10000]

Each photo is a different, turned and zoomed 1024x768 crop of one in PHOTOS, with a Labelme file.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from measure import run_command

from crabsight.core.files import write_file
from crabsight.core.geometry import affine, rotation, warp
from crabsight.core.photos import encode_jpeg, read_photo
from crabsight.data.formats.labelme import save_labelme
from crabsight.data.labels import LabelledObject, LabelledPhoto


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000])
    arguments = parser.parse_args()
    originals, rng, made = sorted(arguments.photos.rglob("*.jpg")), np.random.default_rng(0), 0
    objects = (LabelledObject("tail", np.array([[400, 300], [600, 500]])),)
    with tempfile.TemporaryDirectory() as folder:
        for size in sorted(arguments.sizes):
            for index in range(made, size):
                pixels = read_photo(originals[index % len(originals)]).pixels
                focus = rng.uniform(0.35, 0.65, 2) * pixels.shape[1::-1]
                matrix = affine(rotation(rng.uniform(0, 360)) * rng.uniform(1.4, 2), focus, np.array([512, 384]))
                path = Path(folder, "data", f"{index}.jpg")
                write_file(path, encode_jpeg(warp(pixels, matrix, 1024, 768)))
                save_labelme(LabelledPhoto(path, 1024, 768, objects), path)
            made = size
            print(f"{size} photos:", run_command("data", "check", Path(folder, "data")))


if __name__ == "__main__":
    main()

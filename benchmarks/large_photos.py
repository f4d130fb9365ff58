"""Memory and tiling when training on 12-megapixel photos of small drawn juveniles. Linux only.

usage: python benchmarks/large_photos.py WORK_FOLDER [--photos 700] [--minutes 6]
"""

import argparse
import os
from pathlib import Path

from juvenile_photos import write_juvenile_photos
from measure import run_command

import crabsight

DRAWN = 20  # drawing takes a second each, so the rest are links to these, which cost a reader just as much


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--photos", type=int, default=700)
    parser.add_argument("--minutes", type=float, default=6)
    arguments = parser.parse_args()
    data, run = arguments.work / "photos", arguments.work / "run"
    drawn = write_juvenile_photos(data, DRAWN, seed=2, size=(4032, 3024), zoom=0.55)
    for index in range(DRAWN, arguments.photos):
        original = drawn[index % DRAWN].path
        (folder := original.parent / str(index)).mkdir()
        for path in (original, original.with_suffix(".json")):
            os.link(path, folder / path.name)
    print(f"{arguments.photos} photos:", run_command("train", data, "--out", run, "--minutes", arguments.minutes))
    print(crabsight.Detector(run / "model.onnx").info.preprocess.describe())


if __name__ == "__main__":
    main()

"""Whole commands, from the start of the process: `crabsight detect` beside `yolo predict`, taking turns.

usage: python benchmarks/command_speed.py PEER_PYTHON WORK PHOTOS LARGE_PHOTOS VIDEO

PHOTOS is a labelled folder of 1 MP photos, and LARGE_PHOTOS a folder of 8 MP ones. The peer draws and saves nothing,
and runs as whichever of its exports is quicker for the job.
"""

import tempfile
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from frame_speed import frames_with_tails
from measure import Cost, run_command, run_program
from peer_models import SCRIPTS, Setting, peer_parser, started_peer

FASTEST_FRAME, FASTEST_START = Setting("yolo26n.yaml"), Setting("yolo26n.yaml", "onnx", "float")


def linked(folder: Path, photos: Sequence[Path], count: int) -> Path:
    folder.mkdir()
    for index, photo in zip(range(count), cycle(photos)):
        (folder / f"{index}.jpg").symlink_to(photo.absolute())
    return folder


def middle(costs: Sequence[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]


def main() -> None:
    arguments = peer_parser(__doc__, "photos", "large_photos", "video").parse_args()
    small, large = (sorted(folder.rglob("*.jpg")) for folder in (arguments.photos, arguments.large_photos))
    mixed = [photo for pair in zip(small, cycle(large)) for photo in pair]
    with started_peer(arguments) as peer, tempfile.TemporaryDirectory() as scratch:
        frames = frames_with_tails(arguments.photos)
        both = [peer.exported(setting, frames) for setting in (FASTEST_FRAME, FASTEST_START)]
        jobs = {  # a source, the peer's models, and the rounds
            "One photo": (small[0], both, 3),
            "100 photos of 1 and 8 MP": (linked(Path(scratch, "mixed"), mixed, 100), both, 3),
            "2,000 photos of 1 MP": (linked(Path(scratch, "many"), small, 2000), both[:1], 1),
            "The video": (arguments.video, both[:1], 1),
        }
        for name, (source, models, rounds) in jobs.items():
            words = ["predict", "task=detect", f"source={source.absolute()}", "imgsz=256,320", "save=False"]
            turns = [
                [run_command("detect", source)]
                + [run_program(peer.python, SCRIPTS / "command.py", *words, f"model={model}") for model in models]
                for _ in range(rounds)
            ]
            ours, *others = map(middle, zip(*turns, strict=True))
            theirs = min(others, key=lambda cost: cost.seconds)
            print(f"{name:26} crabsight {ours}   peer {theirs}   {theirs.seconds / ours.seconds:.1f}x", flush=True)


if __name__ == "__main__":
    main()

"""Train an Ultralytics model for some minutes on the CPU. Runs in the peer's environment.

usage: PEER_PYTHON benchmarks/peer/train.py DATA_YAML WORK [--minutes 30] [--upside-down]
"""

import argparse
from pathlib import Path

from offline import ultralytics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default="yolo26n")
    parser.add_argument("--size", type=int, default=320)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--upside-down", action="store_true", help="for objects that have no right way up")
    arguments = parser.parse_args()
    ultralytics.YOLO(f"{arguments.model}.yaml").train(
        data=str(arguments.data.absolute()),
        project=str(arguments.work.absolute().parent),
        name=arguments.work.name,
        imgsz=arguments.size,
        time=arguments.minutes / 60,
        flipud=0.5 * arguments.upside_down,
        # Short of time, it gains from a step after every small batch, and from wasting none on checks and plots.
        batch=8,
        nbs=8,
        cache="ram",
        val=False,
        plots=False,
        pretrained=False,
        device="cpu",
    )


if __name__ == "__main__":
    main()

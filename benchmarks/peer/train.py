"""Train an Ultralytics model for some minutes on the CPU. Runs in the peer's environment.

usage: PEER_PYTHON benchmarks/peer/train.py DATA_YAML WORK [--minutes 30] [--upside-down] [--coco WEIGHTS_NPZ]

Labels must be plain boxes: Ultralytics takes a row with key points for a polygon.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from offline import ultralytics


def from_coco(weights: Path, target: Path) -> ultralytics.YOLO:
    """YOLOv5nu with the backbone and neck of YOLOv5n, whose head is of another kind."""
    model = ultralytics.YOLO("yolov5n.yaml")
    tensors = {name: torch.from_numpy(array) for name, array in np.load(weights).items()}
    assert not model.model.load_state_dict(tensors, strict=False).unexpected_keys
    torch.save({"model": model.model}, target)
    return ultralytics.YOLO(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default="yolo26n")
    parser.add_argument("--size", type=int, default=320)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--upside-down", action="store_true", help="for objects that have no right way up")
    parser.add_argument("--coco", type=Path, help="YOLOv5n's weights, to start from in place of --model")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    start = arguments.work.with_name(f"{arguments.work.name}-start.pt")
    model = from_coco(arguments.coco, start) if arguments.coco else ultralytics.YOLO(f"{arguments.model}.yaml")
    model.train(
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
        pretrained=bool(arguments.coco),
        seed=arguments.seed,
        device="cpu",
    )


if __name__ == "__main__":
    main()

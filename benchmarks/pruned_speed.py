"""A pruned SPSD's whole `Detector` call, beside YOLOv7-tiny in eager PyTorch and in the same runtime.

usage: python benchmarks/pruned_speed.py PRUNED_RUN PHOTOS

PRUNED_RUN holds weights.safetensors and model.onnx. YOLOv7-tiny has fresh weights, so only its network is timed.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from frame_speed import frames_with_tails

import crabsight
from crabsight.evaluation.bench import time_calls
from crabsight.exporting.export import trial_detector
from crabsight.models.families import MODELS, build
from crabsight.runs.weights import WEIGHTS_NAME, Model
from crabsight.runtime.preprocess import whole_views


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("photos", type=Path)
    arguments = parser.parse_args()
    pruned, frames = Model.load(arguments.run / WEIGHTS_NAME), frames_with_tails(arguments.photos)
    tiny = Model(build(replace(MODELS["yolov7-tiny"], implicit=False)).eval(), pruned.info)
    views = [whole_views(frame, pruned.info.preprocess)[0][0][None] for frame in frames]
    detector, photos = (
        crabsight.Detector(arguments.run / "model.onnx"),
        crabsight.read_dataset(arguments.photos).photos[:4],
    )
    eager = torch.inference_mode()(lambda view: tiny.network(torch.as_tensor(view)))
    timers = {
        "YOLOv7-tiny, eager float32, network alone": partial(time_calls, eager, views),
        f"Pruned SPSD, {detector.info.precision}, whole call": partial(time_calls, detector, frames),
    }
    for precision in ("float32", "int8"):
        for name, model in (("YOLOv7-tiny", tiny), ("Pruned SPSD", pruned)):
            network = trial_detector(model, precision, photos).networks[0]
            timers[f"{name}, {precision}, network alone"] = partial(time_calls, network, views)
    rounds = [[np.median(timer(0.3)) for timer in timers.values()] for _ in range(4)]
    medians = np.median(rounds, axis=0)
    for name, median in zip(timers, medians, strict=True):
        print(f"{name:44} {median:6.2f} ms   {medians[0] / median:.2f}x")


if __name__ == "__main__":
    main()

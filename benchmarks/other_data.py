"""A run of `edge` beside one of Ultralytics on a dataset's test split: AP by one evaluator, and time in turns.

usage: python benchmarks/other_data.py PEER_PYTHON WORK DATA RUN PEER_WEIGHTS

The peer is scored as it was trained, in float32, but timed in INT8 on OpenVINO, which gives it the best of both.
"""

from functools import partial

import numpy as np
from frame_speed import as_frame, in_turns
from peer_models import Setting, peer_parser, started_peer

import crabsight
from crabsight.data.reader import read_dataset
from crabsight.evaluation.bench import time_calls
from crabsight.evaluation.metrics import Evaluation


def main() -> None:
    arguments = peer_parser(__doc__, "data", "run", "peer_weights").parse_args()
    photos = [photo for photo in read_dataset(arguments.data).photos if photo.split == "test"]
    detector, frames = crabsight.Detector(arguments.run / "model.onnx"), [as_frame(photo.path) for photo in photos[:32]]
    with started_peer(arguments) as peer:
        setting = Setting(str(arguments.peer_weights.absolute()))
        evaluations = {
            "edge": Evaluation.run(detector, detector.info, photos),
            "peer": Evaluation(photos, peer.find(arguments.peer_weights, 320, [photo.path for photo in photos]), 0.25),
        }
        times = in_turns({"edge": partial(time_calls, detector, frames, 0.4), "peer": peer.timer(setting, frames)})
    print(f"edge: {detector.info.preprocess.describe()}; {detector.info.precision}")
    for name, evaluation in evaluations.items():
        figures, by_class = (summary := evaluation.summary())["all"], summary["classes"]
        print(f"{name}   AP50 {figures['AP50']:.1f}   AP {figures['AP']:.1f}   {np.mean(times[name]):.2f} ms")
        print("   ", ", ".join(f"{label} {own['AP']:.1f}" for label, own in by_class.items()))


if __name__ == "__main__":
    main()

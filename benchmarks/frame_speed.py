"""A 1280x960 frame in memory to detections: crabsight beside Ultralytics, taking turns in one run.

usage: python benchmarks/frame_speed.py PEER_PYTHON WORK PHOTOS [--all]

PHOTOS is a labelled folder. The headline times its photos with a tail. Models other than the shipped ones
have random weights and so find nothing, which flatters them a little.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
from peer_models import Setting, peer_parser, started_peer
from trays import tray

import crabsight
from crabsight.core.classes import ObjectClass
from crabsight.core.geometry import affine, warp
from crabsight.core.photos import read_photo
from crabsight.data.labels import LabelledPhoto
from crabsight.data.reader import read_dataset
from crabsight.evaluation.bench import time_calls
from crabsight.exporting.export import trial_detector
from crabsight.models.families import MODELS, build
from crabsight.models.size import multiply_adds
from crabsight.runs.weights import WEIGHTS_NAME, Model
from crabsight.runtime.backends import BACKENDS
from crabsight.runtime.model_info import BUNDLED_FOLDER, ModelInfo, PreprocessConfig

FRAMES, ROUNDS = 32, 5
# Within 1 AP of the peer's best, which is at 320 px.
CONTENDERS = [
    Setting(f"{model}.yaml", runtime, precision)
    for model in ("yolo26n", "yolo11n")
    for runtime, precision in (("openvino", "int8"), ("openvino", "float"), ("onnx", "float"))
]
OTHER_SIZES = [Setting("yolo26n.yaml", size=size) for size in ((256, 192), (640, 480))]
FOR_TWELVE = Setting("yolo26n.yaml", size=(448, 352))  # the least at which it finds them

type Timer = Callable[[], list[float]]


def as_frame(path: Path) -> np.ndarray:
    pixels = read_photo(path).pixels
    return cv2.resize(np.rot90(pixels, int(len(pixels) > pixels.shape[1])).copy(), (1280, 960))


def frames_with_tails(folder: Path) -> list[np.ndarray]:
    photos = [photo for photo in read_dataset(folder).photos if "tail" in photo.truth.labels]
    return [as_frame(photos[index].path) for index in np.linspace(0, len(photos) - 1, FRAMES, dtype=int)]


def in_turns(timers: dict[str, Timer]) -> dict[str, list[float]]:
    times = defaultdict(list)
    for _ in range(ROUNDS):
        for name, timer in timers.items():
            time.sleep(0.1)  # until the last one's threads stop spinning
            times[name] += timer()
    return times


def published_timers(frames: Sequence[np.ndarray], photos: Sequence[LabelledPhoto]) -> dict[str, Timer]:
    """At the sizes that their accuracy was measured at."""
    timers = {}
    for name, size, precision in (("spsd", 320, "int8"), ("rtnet", 416, "float32")):
        (network := build(MODELS[name]).eval()).fold()
        info = ModelInfo((ObjectClass("crab"),), PreprocessConfig(size, size, network.config.strides, square=True))
        detector = trial_detector(Model(network, info), precision, photos[:1])
        timers[f"{name}, {precision}, {size}"] = partial(time_calls, detector, frames[:1], 0.3)
    return timers


def multiply_adds_a_frame() -> float:
    """Of a 4:3 view and its crops of one underside."""
    model = Model.load(BUNDLED_FOLDER / WEIGHTS_NAME)
    (proposer, *others), preprocess = model.network.cascade_stages, model.info.preprocess
    view = 0.75 * sum(multiply_adds(proposer, preprocess.input_size).values())
    crops = zip(others, preprocess.crop_networks.values(), strict=True)
    return view + sum(sum(multiply_adds(network, roi.size).values()) for network, roi in crops)


def peak_multiply_adds_a_millisecond(side: int = 1024) -> float:
    """The best that all cores reach on a large INT8 matrix product."""
    weights = onnx.numpy_helper.from_array(np.ones((side, side), np.int8), "w")
    text = f'<ir_version: 8, opset_import: ["" : 17]> g (uint8[{side},{side}] x) => (int32[{side},{side}] y)'
    graph = onnx.parser.parse_model(text + "{ y = MatMulInteger(x, w) }")
    graph.graph.initializer.append(weights)
    session = onnxruntime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
    return side**3 / min(time_calls(lambda x: session.run(None, {"x": x}), [np.ones((side, side), np.uint8)], 1))


def main() -> None:
    parser = peer_parser(__doc__, "photos")
    parser.add_argument("--all", action="store_true", help="add the peer's other sizes and the published models")
    arguments = parser.parse_args()
    frames, detector = frames_with_tails(arguments.photos), crabsight.Detector()
    halved = [warp(frame, affine(np.eye(2) / 2, np.zeros(2), np.array([320, 240])), 1280, 960) for frame in frames]
    cases = {"crabsight": (detector, frames)}
    cases |= {f"crabsight, {name}": (crabsight.Detector(backend=name), frames) for name in BACKENDS}
    cases |= {"crabsight, crabs half the size": (detector, halved)}
    cases |= {"crabsight, nothing in view": (detector, [np.full_like(frame, 90) for frame in frames])}
    cases |= {f"crabsight, {name}": (crabsight.Detector(name), frames[::8]) for name in ("general", "spsd")}
    photos, rng = read_dataset(arguments.photos).photos, np.random.default_rng(0)
    trays = [tray([photos[at] for at in rng.choice(len(photos), 12)], (4, 3, 1280), rng)[0] for _ in range(8)]
    cases |= {"crabsight, twelve crabs": (detector, trays)}
    timers: dict[str, Timer] = {name: partial(time_calls, *case, 0.4) for name, case in cases.items()}
    with started_peer(arguments) as peer:
        timers |= {
            str(contender): peer.timer(contender, frames)
            for contender in (CONTENDERS + OTHER_SIZES if arguments.all else CONTENDERS)
        }
        timers[str(FOR_TWELVE)] = peer.timer(FOR_TWELVE, frames)
        times = in_turns(timers | (published_timers(frames, photos) if arguments.all else {}))

    means = {name: np.mean(values) for name, values in times.items()}
    best = min(means[str(contender)] for contender in CONTENDERS)
    for name, mean in means.items():
        print(f"{name:36} {mean:7.2f} ms   median {np.median(times[name]):7.2f}   {best / mean:.2f}x")
    print(f"Twelve crabs: {means[str(FOR_TWELVE)] / means['crabsight, twelve crabs']:.2f}x")
    work, peak = multiply_adds_a_frame(), peak_multiply_adds_a_millisecond()
    share = work / means["crabsight"] / peak
    print(f"A frame is {work / 1e6:.0f} M multiply-adds: {share:.0%} of the peak, {peak / 1e6:.0f} G a second.")


if __name__ == "__main__":
    main()

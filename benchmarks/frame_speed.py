"""A 1280x960 frame in memory to detections: crabsight beside Ultralytics YOLO26n, taking turns in one run.

usage: python benchmarks/frame_speed.py PEER_PYTHON PHOTOS

PEER_PYTHON is the interpreter of an environment with ultralytics, openvino and nncf. PHOTOS is a labelled folder.
Only photos with a tail are timed, because the close-up makes them crabsight's slower case.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

import crabsight
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg, read_photo
from crabsight.data.reader import read_dataset
from crabsight.runtime.backends import BACKENDS
from crabsight.workflows.bench import time_calls

FRAMES, ROUNDS = 16, 8
# In a process of its own, so that only the detector counts. Linux only.
MEMORY = """
import numpy, crabsight
detector, frames = crabsight.Detector(), numpy.load("frames.npy", mmap_mode="r")
for _ in range(1000): detector(frames[0])
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // 1024)
"""


def frames_with_tails(folder: Path) -> list[np.ndarray]:
    photos = [photo for photo in read_dataset(folder).photos if "tail" in photo.truth.labels]
    pixels = (read_photo(photo.path).pixels for photo in photos[:: max(1, len(photos) // FRAMES)][:FRAMES])
    return [cv2.resize(np.rot90(one, int(len(one) > one.shape[1])).copy(), (1280, 960)) for one in pixels]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer_python")
    parser.add_argument("photos", type=Path)
    arguments = parser.parse_args()
    frames, times = frames_with_tails(arguments.photos), defaultdict(list)
    detectors = {backend: crabsight.Detector(backend=backend) for backend in BACKENDS}
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "frames.npy"), frames)
        for index, frame in enumerate(frames):
            write_file(Path(folder, "images", f"{index}.jpg"), encode_jpeg(frame))
        write_file(Path(folder, "data.yaml"), json.dumps({"train": "images", "val": "images", "names": ["tail"]}))
        command = [Path(arguments.peer_python).absolute(), Path(__file__).absolute().with_name("peer.py")]
        with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
            hello = json.loads(peer.stdout.readline())
            for _ in range(ROUNDS):
                for setting in hello["settings"]:
                    print(setting, file=peer.stdin, flush=True)
                    times[f"YOLO26n, {setting}"] += json.loads(peer.stdout.readline())
                for backend, detector in detectors.items():
                    time.sleep(0.3)  # until the last one's threads stop spinning
                    times[f"crabsight, {backend}"] += time_calls(detector, frames, 0.6)
                time.sleep(0.3)
        memory = subprocess.check_output([sys.executable, "-c", MEMORY], cwd=folder, text=True).strip()

    medians = {name: np.median(values) for name, values in times.items()}
    best = min(median for name, median in medians.items() if name.startswith("YOLO"))
    print(f"Ultralytics {hello['version']}; crabsight's process peaks at {memory} MiB")
    for name, median in medians.items():
        print(f"{name:28} {median:6.2f} ms   p95 {np.percentile(times[name], 95):6.2f}   {best / median:.2f}x")


if __name__ == "__main__":
    main()

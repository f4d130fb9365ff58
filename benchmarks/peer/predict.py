"""Answer requests, a JSON line each, with a JSON line each. Runs in the peer's environment.

A request names a model, its size, and either a .npy of RGB frames to time or a list of photos to detect in.
"""

import json
import sys
import time
from functools import cache

answers, sys.stdout = sys.stdout, sys.stderr

import numpy as np  # noqa: E402
from offline import ultralytics  # noqa: E402


@cache
def loaded(path: str) -> ultralytics.YOLO:
    return ultralytics.YOLO(path, task="detect")


@cache
def bgr_frames(path: str) -> list[np.ndarray]:
    return [np.ascontiguousarray(frame[..., ::-1]) for frame in np.load(path)]


def milliseconds(model: str, size: list[int], frames: str, method: str) -> list[float]:
    times, options = [], {"persist": True, "tracker": "bytetrack.yaml"} if method == "track" else {}
    for frame in bgr_frames(frames) * 2:
        start = time.perf_counter()
        getattr(loaded(model), method)(frame, imgsz=size, verbose=False, **options)
        times.append(1000 * (time.perf_counter() - start))
    return times[len(times) // 2 :]  # the first round warms up


def detections(model: str, size: list[int], photos: list[str]) -> list[list[dict]]:
    results = (loaded(model).predict(photo, imgsz=size, conf=0.001, verbose=False)[0] for photo in photos)
    return [
        [{"box": row[:4], "score": row[4], "label": result.names[int(row[5])]} for row in result.boxes.data.tolist()]
        for result in results
    ]


for line in sys.stdin:
    request = json.loads(line)
    print(json.dumps((milliseconds if "frames" in request else detections)(**request)), file=answers, flush=True)

"""Ultralytics YOLO26n, timed in its own environment on behalf of frame_speed.py.

It is AGPL, so it is only ever a separate process. Its weights are random: this model has no NMS, so its time does
not depend on them. Reads a setting's name on each line of standard input, and answers with a line of timings.
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ.update(YOLO_OFFLINE="1", YOLO_CONFIG_DIR=str(Path.cwd()), OPENVINO_TELEMETRY_OPTOUT="1")
answers, sys.stdout = sys.stdout, sys.stderr

import numpy as np  # noqa: E402
import ultralytics  # noqa: E402

INT8 = {"int8": True, "data": "data.yaml"}
SETTINGS = {  # OpenVINO runs a float model in bfloat16 where the CPU has it
    "float, 320x320": {"imgsz": 320},
    "INT8, 320x320": {"imgsz": 320, **INT8},
    "float, 320x256": {"imgsz": (256, 320)},
    "INT8, 320x256": {"imgsz": (256, 320), **INT8},
}


def main() -> None:
    ultralytics.settings.update(sync=False)
    frames = [np.ascontiguousarray(frame[..., ::-1]) for frame in np.load("frames.npy")]
    models = {}
    for index, (name, options) in enumerate(SETTINGS.items()):
        exported = Path(ultralytics.YOLO("yolo26n.yaml").export(format="openvino", **options))
        models[name] = ultralytics.YOLO(exported.rename(f"{index}_openvino_model"), task="detect")
    print(json.dumps({"version": ultralytics.__version__, "settings": list(SETTINGS)}), file=answers, flush=True)
    for line in sys.stdin:
        name, times = line.strip(), []
        for frame in frames * 6:
            start = time.perf_counter()
            models[name].predict(frame, imgsz=SETTINGS[name]["imgsz"], verbose=False)
            times.append(1000 * (time.perf_counter() - start))
        print(json.dumps(times[len(frames) :]), file=answers, flush=True)


if __name__ == "__main__":
    main()

"""A line on a real RTSP camera, broker and PLC, each of which is killed and restarted in turn. Linux only.

usage: python benchmarks/line_soak.py WORK_FOLDER [--frames 200000]

It needs the same Debian packages as the tests. Frames are small and fast, so that the soak ends in minutes.
"""

import argparse
import json
import sys
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from itertools import cycle, islice, pairwise
from pathlib import Path

import cv2
import numpy as np

from crabsight.conveyor.demo import flat_calibration
from crabsight.conveyor.monitor import read_status
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg
from crabsight.simulation.videos import adults, along_belt, belt_frames

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from peers import broker, crabsight_process, free_port, rtsp_camera

SIZE, FPS = (320, 240), 250
UP, DOWN = 35, 5  # seconds between kills, and until the restart
FAULTS = {"camera": "no picture", "broker": "broker cannot be reached", "plc": "PLC has stopped"}


def resident_mebibytes(pid: int) -> float:
    """Of a process and its children."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(int(Path(f"/proc/{process_id}/statm").read_text().split()[1]) / 256 for process_id in (pid, *children))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--frames", type=int, default=200_000)
    arguments = parser.parse_args()
    work, rng = arguments.work, np.random.default_rng(0)
    work.mkdir(parents=True)
    # One crab in view at a time, each heading another way than the last, so that a repeated pick shows.
    crabs = [replace(crab, width=230 + 45 * at, shell_up=False) for at, crab in enumerate(islice(adults(rng), 4))]
    for index, frame in enumerate(belt_frames(along_belt(crabs, 6, rng), 20, rng)):
        write_file(work / f"frames/{index}.jpg", encode_jpeg(cv2.resize(frame, SIZE, interpolation=cv2.INTER_AREA)))
    flat_calibration(SIZE, 1).save(work / "flat.json")
    camera, mqtt, modbus = free_port(), free_port(), free_port()
    peers = {
        "camera": lambda: rtsp_camera(camera, work / "frames", FPS),
        "broker": lambda: broker(mqtt),
        "plc": lambda: crabsight_process("plc", "--port", modbus, log=work / "plc.log"),
    }
    source = f"rtsp://line:s3cret@127.0.0.1:{camera}/belt"
    options = ["--calibration", work / "flat.json", "--json", work / "line.jsonl", "--monitor", work]
    options += ["--modbus-port", modbus, "--mqtt", f"mqtt://127.0.0.1:{mqtt}", "--keep", work / "kept"]
    kills, memory = Counter(), []
    with ExitStack() as stack:
        running = {name: stack.enter_context(start()) for name, start in peers.items()}
        line = stack.enter_context(crabsight_process("line", source, *options, log=work / "line.log"))
        for name in cycle(peers):
            time.sleep(UP)
            memory.append((status := read_status(work), resident_mebibytes(line.pid)))
            print(f"{status['frames']} frames, {status['dropped']} dropped, {memory[-1][1]:.0f} MiB", flush=True)
            if status["frames"] >= arguments.frames:
                break
            running[name].kill()
            kills[name] += 1
            time.sleep(DOWN)
            running[name] = stack.enter_context(peers[name]())

    log = (work / "line.log").read_text("utf-8")
    for name, words in FAULTS.items():
        print(f"{name}: killed {kills[name]} times, reported {log.count(words)} times")
    picks = [
        result
        for result in map(json.loads, (work / "line.jsonl").read_bytes().splitlines())
        if result["status"] == "pick"
    ]
    read = [json.loads(text) for text in (work / "plc.log").read_bytes().splitlines() if text.startswith(b"{")]
    # The same crab comes round again only after the other three, or after the camera has started its film afresh.
    repeats = sum(
        abs(a["heading_deg"] - b["heading_deg"]) < 20 and b["clock"] - a["clock"] < 1 for a, b in pairwise(picks)
    )
    oldest = max(result["age_ms"] for result in read if result["status"] == "pick")
    print(f"{len(picks)} picks, {repeats} of them of the crab just picked; counts {status['counts']}")
    twice = len(read) - len({result["id"] for result in read})
    print(f"The PLC read {len(read)} results, {twice} of them twice; the oldest pick was {oldest} ms old")
    print(f"Password in the log: {'s3cret' in log}")


if __name__ == "__main__":
    main()

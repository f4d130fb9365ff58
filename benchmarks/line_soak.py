"""A line on a real RTSP camera, broker and PLC, each of which is killed and restarted in turn. Linux only.

usage: python benchmarks/line_soak.py PHOTOS WORK_FOLDER [--frames 200000] [--fps 150]

It needs the same Debian packages as the tests. Frames are small and fast, so that the soak ends in minutes.
The film is a loop of cut-out crabs on a belt that jogs back, under a passing hand.
"""

import argparse
import json
import sqlite3
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from cutout_belts import BODY, Belt, frames, jogging, load, single_crabs

import crabsight
from crabsight.conveyor.demo import flat_calibration
from crabsight.conveyor.monitor import read_status
from crabsight.core.files import write_file
from crabsight.core.photos import encode_jpeg

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from peers import broker, crabsight_process, free_port, rtsp_camera

SIZE = 480, 270
CRABS = 64  # more than a line knows by their looks: it would take a shorter loop for a belt that jogs back
LANE_STEP, NEIGHBOURS = 15, 7  # each hinge has a lane of its own, well apart from those of so many before it
UP, DOWN = 35, 5  # seconds between kills, and until the restart
FAULTS = {"camera": "no picture", "broker": "broker cannot be reached", "plc": "PLC is not polling"}


def resident_mebibytes(pid: int) -> float:
    """Of a process and its children."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(int(Path(f"/proc/{process_id}/statm").read_text().split()[1]) / 256 for process_id in (pid, *children))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--frames", type=int, default=200_000)
    parser.add_argument("--fps", type=int, default=150, help="lower it if the line drops most frames")
    arguments = parser.parse_args()
    work, rng = arguments.work, np.random.default_rng(0)
    work.mkdir(parents=True)
    belt = Belt(jogging, hand=True)
    undersides = [photo for photo in single_crabs(arguments.photos) if "tail" in photo.truth.labels]
    crabs, places = load(belt, 2 * undersides, CRABS, rng)  # each at an angle of its own
    lanes = np.linspace(170, 370, CRABS)[np.arange(CRABS) * LANE_STEP % CRABS]
    places[:, 1] = lanes - [crab.hinge[1] for crab in crabs]
    for frame in frames(belt, crabs, places, rng):
        small = cv2.resize(frame.pixels, SIZE, interpolation=cv2.INTER_AREA)
        write_file(work / f"frames/{frame.index}.jpg", encode_jpeg(small))
    loop_frames = frame.index + 1
    flat_calibration(SIZE, 1).save(work / "flat.json")
    camera, mqtt, modbus = free_port(), free_port(), free_port()
    peers = {
        "camera": lambda: rtsp_camera(camera, work / "frames", arguments.fps),
        "broker": lambda: broker(mqtt),
        "plc": lambda: crabsight_process("plc", "--port", modbus, log=work / "plc.log"),
    }
    source = f"rtsp://line:s3cret@127.0.0.1:{camera}/belt"
    options = ["--calibration", work / "flat.json", "--json", work / "line.jsonl", "--monitor", work]
    options += [
        "--trace",
        work / "trace.sqlite",
        "--modbus-port",
        modbus,
        "--mqtt",
        f"mqtt://127.0.0.1:{mqtt}",
        "--keep",
        work / "kept",
    ]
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
    # A crab is known by its hinge's place across the belt and its heading. It comes round again with the film.
    repeats = sum(
        abs(earlier["y_mm"] - later["y_mm"]) < BODY / 60
        and abs((earlier["heading_deg"] - later["heading_deg"] + 180) % 360 - 180) < 10
        and later["frame"] - earlier["frame"] < loop_frames / 2
        and later["clock"] - earlier["clock"] < DOWN / 2
        for at, later in enumerate(picks)
        for earlier in picks[max(0, at - NEIGHBOURS) : at]
    )
    oldest = max(result["age_ms"] for result in read if result["status"] == "pick")
    print(f"{len(picks)} picks, {repeats} of them of a crab just picked; counts {status['counts']}")
    twice = len(read) - len({result["id"] for result in read})
    print(f"The PLC read {len(read)} results, {twice} of them twice; the oldest pick was {oldest} ms old")
    with closing(sqlite3.connect(work / "trace.sqlite")) as trace:
        traced = {row[0] for row in trace.execute("SELECT id FROM results")}
    lacking = {result["id"] for result in read} - traced
    print(f"After the kill, the trace lacks {len(lacking)} of the results that were read")
    print(crabsight.replay(work / "trace.sqlite", out=work / "replay.html")["deliveries"])
    has_password = any(b"s3cret" in path.read_bytes() for path in [work / "line.log", *work.glob("trace*")])
    print(f"Password in the log or the trace: {has_password}")


if __name__ == "__main__":
    main()

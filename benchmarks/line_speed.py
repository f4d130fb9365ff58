"""A line's rate with its trace on, and the time from a frame in hand until a Modbus client has its result.

usage: python benchmarks/line_speed.py PHOTOS

Frames are 1280x960, with one cut-out crab in view and with twelve. The client is another process that polls every
millisecond, so its own delay is in the figure.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from cutout_belts import DISC, MM_A_PIXEL, Belt, frames, load, single_crabs

import crabsight
from crabsight.conveyor.demo import flat_calibration
from crabsight.conveyor.line import Line
from crabsight.conveyor.settings import load_settings
from crabsight.conveyor.sources.video import played

SIZE, FPS, FRAMES = (1280, 960), 100, 3000
SPEED, LOOP = 8, 4800  # pixels a frame, which is 0.4 m/s, and until the same crabs come again
CALIBRATION = flat_calibration(SIZE, MM_A_PIXEL)


def belt_loop(photos: Path, in_view: int) -> list[np.ndarray]:
    pitch, rng = min(LOOP / 3, 1320 / in_view), np.random.default_rng(0)
    belt = Belt(lambda frame: SPEED * frame + LOOP, pitch, 0, size=SIZE)
    crabs, places = load(belt, single_crabs(photos), count := round(LOOP / pitch), rng)
    places[:, 1] = np.resize([480, 800, 160, 640, 320], count)
    thrice = np.vstack([places + np.array([DISC + SIZE[0], 0]) - (shift, 0) for shift in (0, LOOP, 2 * LOOP)])
    return [frame.pixels for frame in islice(frames(belt, crabs * 3, thrice, rng), LOOP // SPEED)]


def poll(pipe: Connection) -> None:
    """When each result was read, on the clock that all processes share."""
    read = {}
    for result in crabsight.simulate_plc(pipe.recv(), scan=0.001):
        if result:
            read[result["id"]] = result["read_at"]
        elif pipe.poll():
            return pipe.send(read)
    return None


def timed(loop: Sequence[np.ndarray], count: int = FRAMES) -> Iterator[tuple[float, np.ndarray]]:
    return ((index / FPS, frame) for index, frame in enumerate(islice(cycle(loop), count)))


def free_running(loop: Sequence[np.ndarray], folder: Path, count: int = FRAMES) -> tuple[float, int]:
    """Frames a second from memory, and the number of results."""
    line, start = Line(load_settings(None, trace=folder / "free.sqlite"), CALIBRATION), time.perf_counter()
    results = sum(1 for _ in line.run(played(timed(loop, count), paced=False)))
    return count / (time.perf_counter() - start), results


def measure(loop: Sequence[np.ndarray], folder: Path) -> None:
    print("  {:.0f} frames a second from memory, with {} results".format(*free_running(loop, folder)))

    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=poll, args=[theirs]).start()

    def start_client(ports: dict[str, int]) -> None:
        ours.send(ports["modbus_port"])
        time.sleep(3)

    line = Line(load_settings(None, modbus_port=0, trace=folder / "paced.sqlite"), CALIBRATION)
    results = list(line.run(played(timed(loop), paced=True), start_client))
    ours.send("stop")
    read = ours.recv()
    delays = {result["id"]: 1000 * (read[result["id"]] - result["clock"]) for result in results if result["id"] in read}
    # The crabs of the first frame all fall due together.
    first = [delays.pop(result["id"]) for result in results if result["frame"] < 10 and result["status"] != "unsure"]
    steady = [delays[result["id"]] for result in results if result["frame"] >= 10 and result["id"] in delays]
    median, slow = np.percentile(steady, [50, 99])
    print(f"  {len(read)} of {len(results)} results read: median {median:.1f} ms, 99th percentile {slow:.1f} ms")
    print(f"  {len(first)} in view at the start: the last after {max(first, default=0):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    photos = parser.parse_args().photos
    for in_view in (1, 12):
        loop, detector = belt_loop(photos, in_view), crabsight.Detector()
        print(f"{np.mean([(detector(frame).labels != 'tail').sum() for frame in loop[::10]]):.1f} crabs found a frame:")
        with tempfile.TemporaryDirectory() as folder:
            measure(loop, Path(folder))


if __name__ == "__main__":
    main()

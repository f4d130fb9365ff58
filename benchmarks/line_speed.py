"""A line's rate from memory, and the time from a frame in hand until a Modbus client has its result.

usage: python benchmarks/line_speed.py

The client is another process that polls every millisecond, so its own delay is in the figure.
"""

import multiprocessing
import time
from itertools import cycle, islice
from multiprocessing.connection import Connection

import numpy as np

import crabsight
from crabsight.conveyor.demo import flat_calibration
from crabsight.conveyor.line import Line
from crabsight.conveyor.settings import load_settings
from crabsight.conveyor.sources.video import played
from crabsight.simulation.videos import SIZE, adults, along_belt, belt_frames

FPS, PACED_FRAMES, FREE_FRAMES = 100, 4000, 3000


def poll(pipe: Connection) -> None:
    """When each result was read, on the clock that all processes share."""
    read = {}
    for result in crabsight.simulate_plc(pipe.recv(), scan=0.001):
        if result:
            read[result["id"]] = result["read_at"]
        elif pipe.poll():
            return pipe.send(read)
    return None


def main() -> None:
    rng, calibration = np.random.default_rng(0), flat_calibration(SIZE, 0.25)
    loop = list(belt_frames(along_belt(islice(adults(rng), 12), 2.2, rng), 80, rng))
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=poll, args=[theirs]).start()

    def frames(count: int, *, paced: bool) -> object:
        return played(((index / FPS, frame) for index, frame in enumerate(islice(cycle(loop), count))), paced=paced)

    def start_client(ports: dict[str, int]) -> None:
        ours.send(ports["modbus_port"])
        time.sleep(3)

    results = list(
        Line(load_settings(None, modbus_port=0), calibration).run(frames(PACED_FRAMES, paced=True), start_client)
    )
    ours.send("stop")
    read = ours.recv()
    delays = [1000 * (read[result["id"]] - result["clock"]) for result in results if result["id"] in read]
    median, slow = np.percentile(delays, [50, 99])
    print(f"{len(delays)} of {len(results)} results read: median {median:.1f} ms, 99th percentile {slow:.1f} ms")

    line, start = Line(load_settings(None), calibration), time.perf_counter()
    count = sum(1 for _ in line.run(frames(FREE_FRAMES, paced=False)))
    print(f"{FREE_FRAMES / (time.perf_counter() - start):.0f} frames a second from memory, with {count} crabs")


if __name__ == "__main__":
    main()

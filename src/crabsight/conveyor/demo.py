"""The whole line on a drawn belt, with a simulated PLC."""

import threading
from collections.abc import Generator
from itertools import islice

import numpy as np

from crabsight.calibration.mapping import Calibration, Lens
from crabsight.conveyor.line import Line
from crabsight.conveyor.protocols.plc import simulate_plc
from crabsight.conveyor.results import LineResult
from crabsight.conveyor.settings import LineSettings
from crabsight.conveyor.sources.video import played
from crabsight.core.errors import log
from crabsight.core.geometry import corners
from crabsight.core.parallel import prefetched
from crabsight.simulation.videos import SIZE, adults, along_belt, belt_frames

_MM_A_PIXEL, _PIXELS_A_FRAME, _FPS = 0.25, 24, 25


def flat_calibration(size: tuple[int, int], mm_a_pixel: float) -> Calibration:
    """Of a perfect camera that looks straight down."""
    homography = np.diag([mm_a_pixel, mm_a_pixel, 1])
    return Calibration(Lens(np.eye(3), np.zeros(5)), homography, size, corners(np.array([0, 0, *size])))


def demo_line(settings: LineSettings, crabs: int) -> Generator[LineResult]:
    rng, ended = np.random.default_rng(3), threading.Event()
    frames = belt_frames(along_belt(islice(adults(rng), crabs), 2.2, rng), _PIXELS_A_FRAME, rng)

    def act_as_plc(port: int) -> None:
        for result in simulate_plc(port, settings.host, trigger_every=0.4 if settings.triggered else None):
            if ended.is_set():
                return
            if result and result["status"] != "empty":
                log.info(
                    "PLC: crab {id} is a {status} at ({x_mm}, {y_mm}) mm, read {age_ms} ms after its frame.".format(
                        **result
                    )
                )

    def start_plc(ports: dict[str, int]) -> None:
        if settings.modbus_port == 0:  # one that the user chose is for a PLC of their own
            threading.Thread(target=act_as_plc, args=[ports["modbus_port"]], daemon=True).start()

    try:
        timed = ((index / _FPS, frame) for index, frame in enumerate(prefetched(frames)))
        yield from Line(settings, flat_calibration(SIZE, _MM_A_PIXEL)).run(played(timed, paced=True), start_plc)
    finally:
        ended.set()

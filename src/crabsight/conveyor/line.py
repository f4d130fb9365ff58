"""Run a line: frames in, one result for each crab out."""

import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, cast

import numpy as np

from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.decision import Decider, Decision
from crabsight.conveyor.frame_saver import FrameSaver
from crabsight.conveyor.health import Health
from crabsight.conveyor.monitor import write_monitor
from crabsight.conveyor.protocols.gateway_client import GatewayClient, open_gateway
from crabsight.conveyor.results import LineResult, recorded
from crabsight.conveyor.settings import LineSettings, load_settings
from crabsight.conveyor.sources import source_type
from crabsight.conveyor.sources.interface import Fault, Frame, Frames, Ready, SourceOptions
from crabsight.conveyor.sources.video import played
from crabsight.core.arrays import Pixels
from crabsight.core.detections import Detections
from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import PathLike
from crabsight.core.photos import as_photo
from crabsight.core.video import BrokenVideoError
from crabsight.runtime.detector import Detector
from crabsight.runtime.tracking import WEAK_SHARE

_BEAT, _MONITOR_BEATS = 0.1, 2  # seconds between status messages, and those between pictures
_MAX_TASKS = 8
_ARRAY_RATE = 30  # frames a second, assumed of frames that come from memory


def line(
    source: PathLike | int | Iterable[Pixels] | None = None,
    *,
    settings: PathLike | None = None,
    model: PathLike | None = None,
    calibration: PathLike | Calibration | None = None,
    target: str | None = None,
    triggered: bool | None = None,
    sorting: Mapping[str, Any] | None = None,
    clearance_mm: float | None = None,
    board_millimetres: bool | None = None,
    expire_ms: float | None = None,
    stall_ms: float | None = None,
    forget_ms: float | None = None,
    camera_delay_ms: float | None = None,
    json: PathLike | None = None,
    json_file: PathLike | None = None,
    host: str | None = None,
    modbus_port: int | None = None,
    word_order: str | None = None,
    tcp_port: int | None = None,
    mqtt: str | None = None,
    keep: PathLike | None = None,
    keep_every: int | None = None,
    keep_mb: float | None = None,
    monitor: PathLike | None = None,
) -> Iterator[LineResult]:
    """Yield each crab's result, until a file ends or the caller stops.

    `source` may also be RGB arrays. The keywords are the settings of docs/line.md, and override the TOML file
    `settings`. `json` and `json_file` are one setting.
    """
    given = {name: value for name, value in locals().items() if name in LineSettings.model_fields}
    frames, in_memory = None, calibration if isinstance(calibration, Calibration) else None
    if source is None or isinstance(source, str | int | os.PathLike):
        given["source"] = None if source is None else str(source)
    else:
        timed = ((index / _ARRAY_RATE, as_photo(pixels).pixels) for index, pixels in enumerate(source))
        given["source"], frames = None, played(timed, paced=False)
    given |= {"json_file": json or json_file, "calibration": None if in_memory else calibration}
    chosen = load_settings(Path(settings) if settings else None, **given)
    results = Line(chosen, in_memory).run(frames)
    return recorded(results, chosen) if chosen.json_file else results


class Line:
    """Everything that can be wrong with the settings is found on construction, before anything starts."""

    def __init__(self, settings: LineSettings, calibration: Calibration | None = None) -> None:
        if calibration is None and settings.calibration:
            calibration = Calibration.load(settings.calibration)
        if calibration is None:
            raise CrabsightError("A line needs a --calibration. Make one with `crabsight calibrate`, or try --demo.")
        if calibration.measured.get("millimetres_of") == "board" and not settings.board_millimetres:
            message = (
                "The calibration is in the board's millimetres, not the robot's. Finish it with --points or, if the "
                "robot works in the board's frame, set board_millimetres = true."
            )
            if settings.serves:
                raise CrabsightError(message)
            log.warning(message)
        self._settings, self._size = settings, calibration.size
        self._detector = detector = Detector(settings.model)
        self._decider, self._health = Decider(detector.info, settings, calibration), Health(detector.info)
        self._saver = settings.keep and FrameSaver(settings.keep, settings.keep_mb)
        if settings.monitor:
            settings.monitor.mkdir(parents=True, exist_ok=True)
        self._numbers, self._seen = count(1), count()
        self._trigger: dict[str, Any] | None = None
        self._shown: tuple[Pixels | None, Detections] = None, detector(np.zeros((*self._size[::-1], 3), np.uint8))
        detector.warmup()
        self._background, self._tasks = ThreadPoolExecutor(1), deque[Future[None]]()

    def run(
        self, frames: Frames | None = None, on_start: Callable[[dict[str, int]], None] = lambda _: None
    ) -> Generator[LineResult, None, None]:
        """`frames` are by default those of the settings' source. `on_start` hears the ports that are being served."""
        frames = frames or self._open_source()
        if self._detector.is_shipped:
            log.info("This is a shipped model, which learnt from green crabs only.")
        for limit in self._decider.observer.limits():
            log.warning(f"This model cannot report {limit}.")
        with (
            self._background,
            closing(frames),
            open_gateway(self._settings, self._decider.observer.crab_names) as gateway,
        ):
            for name, port in gateway.ports.items() if gateway else ():
                log.info(f"Listening on {self._settings.host}:{port} ({name}).")
            on_start(gateway.ports if gateway else {})
            ending = "stopped"
            try:
                yield from self._loop(frames, gateway)
            except Exception:
                ending = "stalled"  # a crash must not look like an orderly stop
                raise
            finally:
                self._health.state = ending
                self._show(self._health.status())

    def _loop(self, frames: Frames, gateway: GatewayClient | None) -> Iterator[LineResult]:
        beats, next_beat = count(), 0.0
        try:
            for item in frames:
                in_hand = time.monotonic()
                for message in gateway.messages() if gateway else ():
                    if "trigger" in message:
                        self._trigger = message
                    else:
                        self._health.hear(message)
                state = self._health.state
                results = self._publish(gateway, *self._step(item))
                if isinstance(item, Frame):
                    self._health.count_frame(item, in_hand)
                if in_hand >= next_beat or state != self._health.state:
                    next_beat, status = in_hand + _BEAT, self._health.status()
                    if gateway:
                        gateway.send({"status": status})
                    if next(beats) % _MONITOR_BEATS == 0:
                        self._show(status)
                yield from results
        except BrokenVideoError as error:  # the results that came before the break still stand
            if self._health.state == "starting":
                raise
            log.error(error)
        yield from self._publish(gateway, self._decider.stop(fault=False), None)

    def _step(self, item: Frame | Fault | Ready | None) -> tuple[list[Decision], str | None]:
        """The results that are due, and if they answer a trigger, the status to send should there be none."""
        if isinstance(item, Ready) and self._health.state != "wrong frame size":  # which only a frame can end
            self._health.enter("running")
        if item is None or isinstance(item, Ready):
            return [], None
        if isinstance(item, Fault):
            return self._fail("camera fault", item.reason)
        if (size := item.pixels.shape[1::-1]) != self._size:
            reason = "frames are {}x{}, but the calibration is for {}x{}".format(*size, *self._size)
            if not self._settings.is_live:
                raise CrabsightError(f"The {reason}. Calibrate at this size.")
            return self._fail("wrong frame size", reason)
        self._health.enter("running")
        threshold = self._detector.info.threshold
        found = self._detector(item.pixels, WEAK_SHARE * threshold)
        # A frame that was taken before the trigger cannot answer it.
        demand = self._trigger is not None and item.taken >= self._trigger["clock"]
        decided = self._decider.see(item, found, demand=demand)
        self._shown, seen = (item.pixels, found), next(self._seen)
        if seen % 4 == 0 or item.alone:
            self._health.check_sizes(found[found.scores >= threshold], np.array(size))
        if self._saver and seen % self._settings.keep_every == 0:
            self._in_background(partial(self._saver.keep, item, found[found.scores >= threshold], "sample"))
        return decided, "empty" if demand else None

    def _fail(self, state: str, reason: str) -> tuple[list[Decision], str | None]:
        self._health.enter(state, reason)
        self._shown = None, self._shown[1]
        return self._decider.stop(fault=True), "fault" if self._trigger else None

    def _publish(
        self, gateway: GatewayClient | None, decisions: list[Decision], otherwise: str | None
    ) -> list[LineResult]:
        results = [cast(LineResult, {"id": next(self._numbers), **decision.result}) for decision in decisions]
        sent = cast(list[dict[str, Any]], results)
        if otherwise and self._trigger:
            sent = sent or [{"id": next(self._numbers), "status": otherwise, "clock": time.monotonic()}]
            for more, result in enumerate(reversed(sent)):
                result.update(trigger=self._trigger["trigger"], more=more)
            self._trigger = None
        if gateway and sent:
            gateway.send({"results": sent})
        self._health.count_results(results)
        if self._saver:
            for decision in {
                decision.frame.index: decision for decision in decisions if decision.result["status"] == "unsure"
            }.values():
                self._in_background(partial(self._saver.keep, decision.frame, decision.found, "unsure"))
        return results

    def _show(self, status: dict[str, Any]) -> None:
        if folder := self._settings.monitor:
            (pixels, found), info = self._shown, self._detector.info
            status = status | {"bundled": self._detector.is_shipped}
            names = info.class_names
            sure = found[found.scores >= info.threshold]
            self._in_background(partial(write_monitor, folder, status, pixels, sure, self._decider.marks(), names))

    def _in_background(self, work: Callable[[], None]) -> None:
        """Do it in the background, or not at all if the disk is so slow that tasks pile up."""
        while self._tasks and self._tasks[0].done():
            self._tasks.popleft().result()
        if len(self._tasks) < _MAX_TASKS:
            self._tasks.append(self._background.submit(work))

    def _open_source(self) -> Frames:
        settings = self._settings
        if not settings.source:
            raise CrabsightError("Name a source: a camera's number, an rtsp:// address, a video or a folder.")
        options = SourceOptions(self._size, settings.stall_ms / 1000, settings.camera_delay_ms / 1000, settings.serves)
        return source_type(settings.source)(settings.source, options).frames()

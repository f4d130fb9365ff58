"""A line's loop: frames in, one result for each crab out."""

import gc
import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.decision import Decider, Decision
from crabsight.conveyor.frame_saver import FrameSaver
from crabsight.conveyor.health import Health
from crabsight.conveyor.monitor import write_monitor
from crabsight.conveyor.mount import MountWatch
from crabsight.conveyor.publisher import Publisher, open_publisher
from crabsight.conveyor.results import LineResult
from crabsight.conveyor.settings import LineSettings
from crabsight.conveyor.sources import source_type
from crabsight.conveyor.sources.interface import Fault, Frame, Frames, FrameSource, Ready
from crabsight.conveyor.trace_file import short_hash, trace_path
from crabsight.core.arrays import Pixels
from crabsight.core.detections import Detections
from crabsight.core.errors import CrabsightError, log
from crabsight.core.i18n import tr
from crabsight.core.video import BrokenVideoError
from crabsight.runtime.detector import Detector
from crabsight.runtime.tracking import WEAK_SHARE

_BEAT, _MONITOR_BEATS = 0.1, 2  # seconds between status messages, and those between pictures
_MAX_TASKS = 8
_LATE_TRIGGER = 0.25  # seconds by which a PLC's message may follow the frame that it fired
_ENCODER_GRACE = 3  # seconds from the start, in which the PLC may connect
_MOVED = tr("the camera has moved since it was calibrated")
_ENDINGS = {"stopped": tr("The line has stopped."), "stalled": tr("The line has stalled.")}


class Line:
    """Everything that can be wrong with the settings is found on construction, before anything starts."""

    def __init__(self, settings: LineSettings, calibration: Calibration | None = None) -> None:
        self._settings, self._calibration = settings, _checked_calibration(settings, calibration)
        self._size, self._trace = self._calibration.size, trace_path(settings)
        self._detector = detector = Detector(settings.model)
        self._decider = Decider(detector, settings, self._calibration)
        self._health, self._saver = Health(detector.info), settings.keep and FrameSaver(settings.keep, settings.keep_mb)
        if settings.monitor:
            settings.monitor.mkdir(parents=True, exist_ok=True)
        self._seen, self._mount, self._started = count(), MountWatch(None, lambda _: None), time.perf_counter()
        self._answers_until = -math.inf  # the clock of the latest trigger that the last frame may answer
        self._shown: tuple[Pixels | None, Detections] = None, detector(np.zeros((*self._size[::-1], 3), np.uint8))
        detector.warmup()
        self._background, self._tasks = ThreadPoolExecutor(1), deque[Future[None]]()

    def run(
        self, frames: Frames | None = None, on_start: Callable[[dict[str, int]], None] = lambda _: None
    ) -> Generator[LineResult]:
        """`frames` are by default those of the settings' source. `on_start` hears the ports that are being served."""
        source, observer = None if frames else self._open_source(), self._decider.observer
        frames, fire = (source.frames(), source.fire) if source else (frames, lambda: None)
        assert frames
        if self._detector.is_shipped:
            log.info("This is a shipped model, which learnt from green crabs only.")
        for limit in observer.limits():
            log.warning(f"This model cannot report {limit}.")
        with (
            self._background,
            closing(frames),
            open_publisher(
                self._settings, self._detector, self._calibration, self._health, observer.crab_names, fire
            ) as publisher,
        ):
            for name, port in publisher.ports.items():
                log.info(f"Listening on {self._settings.host}:{port} ({name}).")
            if trace := publisher.trace:
                name = f"mount {short_hash(self._calibration.to_json().encode())}"
                self._mount = MountWatch(trace.recall(name), partial(trace.remember, name))
            on_start(publisher.ports)
            ending = "stopped"
            gc.freeze()  # or a full collection would walk every library's objects, and hold up a result for 40 ms
            try:
                yield from self._loop(frames, publisher)
            except Exception:
                ending = "stalled"  # a crash must not look like an orderly stop
                raise
            finally:
                gc.unfreeze()
                self._health.state = ending
                self._health.record(_ENDINGS[ending], is_fault=ending != "stopped")
                self._show(self._health.status())

    def _loop(self, frames: Frames, publisher: Publisher) -> Iterator[LineResult]:
        beats, next_beat = count(), 0.0
        try:
            for item in frames:
                in_hand, state = time.perf_counter(), self._health.state
                publisher.listen()
                results = self._publish(publisher, self._step(item, publisher))
                if isinstance(item, Frame):
                    self._health.count_frame(item, in_hand)
                if in_hand >= next_beat or state != self._health.state:
                    next_beat, status = in_hand + _BEAT, publisher.publish_status()
                    if next(beats) % _MONITOR_BEATS == 0:
                        self._show(status)
                yield from results
        except BrokenVideoError as error:  # the results that came before the break still stand
            if self._health.state == "starting":
                raise
            log.error(error)
        yield from publisher.publish(self._decider.stop(fault=False))

    def _step(self, item: Frame | Fault | Ready | None, publisher: Publisher) -> list[Decision]:
        if isinstance(item, Ready) and self._health.state in {"starting", "camera fault"}:  # only a frame ends the rest
            self._health.enter("running")
        if item is None or isinstance(item, Ready):
            return []
        if isinstance(item, Fault):
            return self._fail("camera fault", item.reason)
        if (size := item.pixels.shape[1::-1]) != self._size:
            actual, wanted = ("{}x{}".format(*sides) for sides in (size, self._size))
            reason = tr("frames are {actual}, but the calibration is for {wanted}", actual=actual, wanted=wanted)
            if not self._settings.is_live:
                raise CrabsightError(f"The {reason}. Calibrate at this size.")
            return self._fail("wrong frame size", reason)
        if self._settings.watch_mount:
            self._mount.see(item, self._decider.travel.total)
        self._decider.veto = _MOVED if self._mount.has_moved else None
        self._health.enter(*(("camera moved", _MOVED) if self._mount.has_moved else ("running", "")))
        return self._see(item, publisher)

    def _see(self, frame: Frame, publisher: Publisher) -> list[Decision]:
        threshold = self._detector.info.threshold
        found, held = self._decider.look(frame)
        publisher.listen()  # by now a count from after the exposure has come, as a rule
        if publisher.encoder:
            frame = self._with_count(frame, publisher.encoder.count_at(frame.taken))
        decided = self._decider.see(frame, found, held)
        # Any other frame that was taken before a trigger cannot answer it.
        self._answers_until = frame.taken + _LATE_TRIGGER * self._decider.cadence.fired
        self._shown, seen = (frame.pixels, self._decider.found), next(self._seen)
        if seen % 4 == 0 or frame.alone:
            self._health.check_sizes(found[found.scores >= threshold], np.array(self._size))
        if self._saver and seen % self._settings.keep_every == 0:
            self._in_background(partial(self._keep, self._saver, frame, "sample"))
        return decided

    def _with_count(self, frame: Frame, heard: int | None) -> Frame:
        frame, problem = frame if frame.encoder is not None else replace(frame, encoder=heard), None
        if frame.encoder is None and time.perf_counter() - self._started > _ENCODER_GRACE:
            problem = tr("The encoder's count is not being written")
        elif not self._decider.travel.is_trusted:
            problem = tr("The encoder disagrees with the picture. Check it, and its mm_per_count and belt_heading")
        self._health.set_down("encoder", problem)
        return frame

    def _fail(self, state: str, reason: str) -> list[Decision]:
        self._health.enter(state, reason)
        self._shown, self._answers_until = (None, self._shown[1]), -math.inf
        return self._decider.stop(fault=True)

    def _publish(self, publisher: Publisher, decisions: list[Decision]) -> list[LineResult]:
        otherwise = None
        if publisher.trigger and publisher.trigger["clock"] <= self._answers_until:
            decisions, otherwise, self._answers_until = decisions + self._decider.answer(), "empty", -math.inf
        if (
            publisher.trigger
            and (otherwise or self._shown[0] is None)
            and self._health.state not in {"starting", "running"}
        ):
            otherwise = "fault"
        results = publisher.publish(decisions, otherwise)
        unsure = {decision.frame.index: decision for decision in decisions if decision.result["status"] == "unsure"}
        for decision in unsure.values():
            if self._saver:
                self._in_background(partial(self._keep, self._saver, decision.frame, "unsure"))
        return results

    def _keep(self, saver: FrameSaver, frame: Frame, why: str) -> None:
        """It is detected afresh, because the line does not read every crab in every frame."""
        least = self._detector.info.threshold * (WEAK_SHARE if why == "unsure" else 1)
        saver.keep(frame, self._detector(frame.pixels, least), why)

    def _show(self, status: dict[str, Any]) -> None:
        if folder := self._settings.monitor:
            (pixels, found), info = self._shown, self._detector.info
            about = {"bundled": self._detector.is_shipped, "trace": self._trace and str(self._trace.absolute())}
            status = status | self._health.history() | about
            sure = found[found.scores >= info.threshold]
            self._in_background(partial(write_monitor, folder, status, pixels, sure, self._decider.marks()))

    def _in_background(self, work: Callable[[], None]) -> None:
        """Do it in the background, or not at all if the disk is so slow that tasks pile up."""
        while self._tasks and self._tasks[0].done():
            self._tasks.popleft().result()
        if len(self._tasks) < _MAX_TASKS:
            self._tasks.append(self._background.submit(work))

    def _open_source(self) -> FrameSource:
        if not (name := self._settings.source):
            raise CrabsightError("Name a source: a camera's number, an rtsp:// address, a video or a folder.")
        return source_type(name)(name, replace(self._settings.source_options, size=self._size))


def _checked_calibration(settings: LineSettings, calibration: Calibration | None) -> Calibration:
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
    return calibration

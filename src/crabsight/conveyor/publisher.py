"""Where a line's results go: numbered, into the trace, and only then to the controllers."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any, cast

import crabsight
from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.decision import Decision
from crabsight.conveyor.encoder import EncoderLog
from crabsight.conveyor.health import Health
from crabsight.conveyor.json_log import last_logged_id
from crabsight.conveyor.protocols.gateway_client import GatewayClient, open_gateway
from crabsight.conveyor.results import LineResult
from crabsight.conveyor.settings import LineSettings
from crabsight.conveyor.sources.opencv_camera import without_secrets
from crabsight.conveyor.trace import Trace
from crabsight.conveyor.trace_file import short_hash, trace_path
from crabsight.core.errors import log
from crabsight.runtime.detector import Detector

_JUDGING = {"target", "clearance_mm", "sorting", "encoder", "weights"}  # the settings that a replay needs


class Publisher:
    def __init__(
        self, settings: LineSettings, health: Health, trace: Trace | None, gateway: GatewayClient | None
    ) -> None:
        self._serves, self._health, self.trace, self._gateway = settings.serves, health, trace, gateway
        logged = last_logged_id(settings.json_file) if settings.json_file and settings.is_live else 0
        self._last_id = max(logged, trace.last_id if trace else 0)
        self.trigger: dict[str, Any] | None = None  # the one that awaits its answer
        self.encoder = settings.encoder and EncoderLog(settings.encoder.bits)
        self.ports = gateway.ports if gateway else {}

    def listen(self) -> None:
        """Take in what the gateway has said."""
        for message in self._gateway.messages() if self._gateway else ():
            if "trigger" in message:
                self.trigger = message
                if self.trace and message["is_held"]:
                    self.trace.remember("trigger", message["trigger"])
            elif "encoder" in message:
                if self.encoder:
                    self.encoder.hear(message["clock"], message["encoder"])
            elif "delivery" in message:
                self._note_delivery(message["id"], message["delivery"])
            else:
                self._health.hear(message)

    def publish(self, decisions: Sequence[Decision], otherwise: str | None = None) -> list[LineResult]:
        """`otherwise` makes them the answer to the trigger, and is the status to send should there be none."""
        decisions = [
            replace(decision, result=cast(LineResult, {"id": self._next_id(), **decision.result}))
            for decision in decisions
        ]
        results = [decision.result for decision in decisions]
        sent = cast(list[dict[str, Any]], results)
        if otherwise and self.trigger:
            sent = sent or [{"id": self._next_id(), "status": otherwise, "clock": time.perf_counter()}]
            for more, result in enumerate(reversed(sent)):
                result.update(trigger=self.trigger["trigger"], more=more)
            self.trigger = None
            if self.trace and not decisions:
                self.trace.remember("id", self._last_id)
        if self.trace and decisions:
            self.trace.add_results(decisions, "waiting" if self._serves else None)
        if self._gateway and sent:
            self._gateway.send({"results": sent})
        self._health.count_results(results)
        return results

    def publish_status(self) -> dict[str, Any]:
        self._health.set_down("trace", self.trace.problem if self.trace else None)
        status = self._health.status()
        if self._gateway:
            self._gateway.send({"status": status})
        return status

    def _next_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def _note_delivery(self, result_id: int, delivery: str) -> None:
        if self.trace:
            self.trace.set_delivery(result_id, delivery)
        if not delivery.startswith("delivered"):
            log.warning(f"Result {result_id} {delivery}.")


@contextmanager
def open_publisher(
    settings: LineSettings,
    detector: Detector,
    calibration: Calibration,
    health: Health,
    classes: Sequence[str],
    on_trigger: Callable[[], None],
) -> Iterator[Publisher]:
    with ExitStack() as stack:
        trace = None
        if path := trace_path(settings):
            run = _description(settings, detector, calibration)
            trace = opened = stack.enter_context(closing(Trace(path, settings.trace_mb, run, is_live=settings.is_live)))
            health.on_event = lambda text, is_fault: opened.add_event(text, is_fault=is_fault)
            log.info(f"The trace is {path}.")
        # A PLC may go on writing the trigger that the last run answered.
        gateway = stack.enter_context(
            open_gateway(settings, classes, trace.recall("trigger") if trace else None, on_trigger)
        )
        publisher = Publisher(settings, health, trace, gateway)
        try:
            yield publisher
        finally:
            if gateway:
                gateway.finish()
                publisher.listen()


def _description(settings: LineSettings, detector: Detector, calibration: Calibration) -> dict[str, str]:
    return {
        "version": crabsight.__version__,
        "source": without_secrets(settings.source or "frames from a program"),
        "settings": settings.model_dump_json(include=_JUDGING, exclude_none=True),
        "model": str(settings.model or "bundled"),
        "model_hash": short_hash(detector.path.read_bytes()),
        "calibration": (text := calibration.to_json()),
        "calibration_hash": short_hash(text.encode()),
    }

"""How the line is doing: its state, rate, latency and counts, and what it says when those change."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from crabsight.conveyor.results import LineResult
from crabsight.conveyor.sources.interface import Frame
from crabsight.core.arrays import Array
from crabsight.core.detections import Detections
from crabsight.core.errors import log
from crabsight.core.geometry import areas
from crabsight.core.i18n import in_every_language, tr
from crabsight.runtime.model_info import ModelInfo
from crabsight.runtime.tracking import shows_whole

_SIZES_JUDGED = 30  # sightings, whose median is compared with the sizes that the model trained on
_EVENTS, _MINUTES = 20, 30  # that the monitor shows
_PEERS = {
    "plc": tr("PLC"),
    "robot": tr("robot"),
    "broker": tr("broker"),
    "encoder": tr("encoder"),
    "trace": tr("trace"),
}


class Health:
    def __init__(self, info: ModelInfo) -> None:
        self.state, self._reason = "starting", ""
        self._frames = self._dropped = self._next_index = 0
        self._recent: deque[tuple[float, float]] = deque(maxlen=200)  # when each frame was done, and how long it took
        self._counts: Counter[str] = Counter()
        self._classes: Counter[str] = Counter()
        self._down: dict[str, str] = {}  # with the reasons
        self._lost, self._peers = 0, list[str]()
        self._events: deque[dict[str, Any]] = deque(maxlen=_EVENTS)
        self._by_minute: dict[int, Counter[str]] = defaultdict(Counter)
        self.on_event: Callable[[str, bool], None] = lambda _text, _is_fault: None
        self._trained_sizes: dict[str, list[float]] = info.trained_on.get("sizes", {})
        self._sizes: list[float] = []  # as multiples of the nearest trained size
        self._odd_size: str | None = None

    def enter(self, state: str, reason: str = "") -> None:
        if (state, reason) != (self.state, self._reason):
            if reason:
                self.note(tr("{reason}. Nothing is picked or sorted until it is over.", reason=reason), is_fault=True)
            elif self._reason:
                self.note(tr("The fault is over."))
            self.state, self._reason = state, reason

    def set_down(self, peer: str, reason: str | None) -> None:
        """Something beside the camera has failed for `reason`, or with None is well."""
        if reason and reason != self._down.get(peer):
            self._down[peer] = reason
            self.note(tr("{reason}.", reason=reason), is_fault=True)
        elif not reason and peer in self._down:
            del self._down[peer]
            self.note(tr("The {peer} is back.", peer=_PEERS[peer]))

    def note(self, text: str, *, is_fault: bool = False) -> None:
        when = datetime.now().astimezone().isoformat(" ", "seconds")
        if is_fault:
            log.warning(tr("{time} Fault: {text}", time=when, text=text))
        else:
            log.info(f"{when} " + text)
        self.record(text, is_fault=is_fault)

    def record(self, text: str, *, is_fault: bool) -> None:
        self._events.append({"time": time.time(), "is_fault": is_fault, "text": in_every_language(text)})
        self.on_event(text, is_fault)

    def count_frame(self, frame: Frame, in_hand: float) -> None:
        self._frames, self._dropped = self._frames + 1, self._dropped + max(0, frame.index - self._next_index)
        self._next_index, now = frame.index + 1, time.perf_counter()
        self._recent.append((now, now - in_hand))

    def count_results(self, results: Sequence[LineResult]) -> None:
        self._counts.update(result["status"] for result in results)
        self._classes.update(result["label"] for result in results if result["label"])
        for result in results:
            self._by_minute[int(time.time() // 60)][result["status"]] += 1
        if len(self._by_minute) > _MINUTES:
            del self._by_minute[min(self._by_minute)]

    def hear(self, gateway: dict[str, Any]) -> None:
        for peer, reason in gateway["problems"].items():
            self.set_down(peer, reason and tr(reason["template"], **reason["values"]))
        self._peers, self._lost = [*gateway["problems"]], gateway["lost"]

    def check_sizes(self, crabs: Detections, size: Array) -> None:
        crabs = crabs[shows_whole(crabs.boxes, size) & np.isin(crabs.labels, [*self._trained_sizes])]
        for label, share in zip(crabs.labels, np.sqrt(areas(crabs.boxes)) / size.max(), strict=True):
            least, greatest = self._trained_sizes[label]
            self._sizes.append(share / min(max(share, least), greatest))
        if len(self._sizes) >= _SIZES_JUDGED:
            typical, self._sizes = np.median(self._sizes), []
            odd = "smaller" if typical < 1 else "larger" if typical > 1 else None
            if odd and odd != self._odd_size:
                log.warning(
                    f"Crabs appear {odd} than any that the model trained on. "
                    "Move the camera, or train on frames from this line."
                )
            self._odd_size = odd

    def status(self) -> dict[str, Any]:
        done, took = np.array(self._recent).T if len(self._recent) > 1 and self.state == "running" else (None, None)
        return {
            "state": self.state,
            "reason": self._reason,
            "frames": self._frames,
            "dropped": self._dropped,
            "rate": 0 if done is None else round((len(done) - 1) / max(done[-1] - done[0], 1e-3), 1),
            "latency_ms": None if took is None else round(1000 * sorted(took)[len(took) // 2], 2),
            "odd_size": self._odd_size,
            "counts": dict(self._counts),
            "classes": dict(self._classes),
            "down": sorted(self._down),
            "lost": self._lost,
        }

    def history(self) -> dict[str, Any]:
        """What an operator's screen shows beside the status. Minutes count from the Unix epoch."""
        by_minute = {minute: dict(counts) for minute, counts in self._by_minute.items()}
        return {"peers": self._peers, "events": [*self._events], "by_minute": by_minute}

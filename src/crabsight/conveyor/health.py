"""How the line is doing: its state, rate, latency and counts, and what it says when those change."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from crabsight.conveyor.results import LineResult
from crabsight.conveyor.sources.interface import Frame
from crabsight.core.arrays import Array
from crabsight.core.detections import Detections
from crabsight.core.errors import log
from crabsight.core.geometry import areas
from crabsight.runtime.model_info import ModelInfo
from crabsight.runtime.tracking import shows_whole

_PEERS = {"plc": "The PLC is not polling.", "broker": "The MQTT broker cannot be reached."}
_SIZES_JUDGED = 30  # sightings, whose median is compared with the sizes that the model trained on


class Health:
    def __init__(self, info: ModelInfo) -> None:
        self.state, self._reason = "starting", ""
        self._frames = self._dropped = self._next_index = 0
        self._recent: deque[tuple[float, float]] = deque(maxlen=200)  # when each frame was done, and how long it took
        self._counts: Counter[str] = Counter()
        self._classes: Counter[str] = Counter()
        self._gateway: dict[str, Any] = {"down": [], "lost": 0}
        self._trained_sizes: dict[str, list[float]] = info.trained_on.get("sizes", {})
        self._sizes: list[float] = []  # as multiples of the nearest trained size
        self._odd_size: str | None = None

    def enter(self, state: str, reason: str = "") -> None:
        if (state, reason) != (self.state, self._reason):
            if reason:
                log.warning(f"Fault: {reason}. There are no results until it is over.")
            elif self._reason:
                log.info("The fault is over.")
            self.state, self._reason = state, reason

    def count_frame(self, frame: Frame, in_hand: float) -> None:
        self._frames, self._dropped = self._frames + 1, self._dropped + frame.index - self._next_index
        self._next_index, now = frame.index + 1, time.monotonic()
        self._recent.append((now, now - in_hand))

    def count_results(self, results: Sequence[LineResult]) -> None:
        self._counts.update(result["status"] for result in results)
        self._classes.update(result["label"] for result in results if result["label"])

    def hear(self, gateway: dict[str, Any]) -> None:
        before, now = set(self._gateway["down"]), set(gateway["down"])
        for peer in sorted(now - before):
            log.warning(f"Fault: {_PEERS.get(peer, f'The {peer} cannot be reached.')}")
        for peer in sorted(before - now):
            log.info(f"The {peer.replace('plc', 'PLC')} is back.")
        self._gateway = gateway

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
            **self._gateway,
        }

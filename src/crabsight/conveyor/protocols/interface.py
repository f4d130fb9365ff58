"""What a protocol is, and what all share: the line's state, its triggers, and results that wait for a controller."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

STATES = ("starting", "running", "camera fault", "wrong frame size", "stalled", "stopped", "camera moved")
STATUSES = ("none", "pick", "flip", "unsure", "sort", "empty", "fault")
SEXES = (None, "female", "male")
DEPTH = 64
_COUNT_EVERY = 0.004  # seconds
_STALLED_AFTER = 2.0  # seconds without word from the detecting process


class Outbox:
    """Results in order, each handed out at most once. One that waits too long or overflows is counted as lost."""

    def __init__(self, lifetime: float, report: Callable[[dict[str, Any], str | None], None]) -> None:
        """`report` hears each result that leaves, and what happened if it was lost."""
        self._lifetime, self._report = lifetime, report
        self._queue: deque[tuple[float, dict[str, Any]]] = deque()
        self.lost = 0

    def __len__(self) -> int:
        now = time.perf_counter()
        for stale in [result for expiry, result in self._queue if expiry <= now]:
            self.remove(stale, lost="expired")
        return len(self._queue)

    def put(self, result: dict[str, Any]) -> None:
        if len(self) == DEPTH:
            self.remove(self._queue[0][1], lost="overflowed")
        # A pick grows stale from the moment of its frame. Other results only have to be collected in time.
        born = result["clock"] if result["status"] == "pick" else time.perf_counter()
        self._queue.append((born + self._lifetime, result))

    def head(self) -> dict[str, Any] | None:
        return self._queue[0][1] if len(self) else None

    def remove(self, result: dict[str, Any] | None, lost: str | None = None) -> None:
        """If it is still there. It was delivered, unless `lost` says what happened."""
        for entry in [entry for entry in self._queue if entry[1] is result]:
            self._queue.remove(entry)
            self.lost += bool(lost)
            self._report(entry[1], lost)


@dataclass
class LineState:
    """As the gateway last heard it."""

    classes: list[str]
    tell: Callable[[dict[str, Any]], None]  # the detecting process
    triggered: bool
    status: dict[str, Any] = field(default_factory=lambda: {"state": "starting"})
    heard: float = field(default_factory=time.perf_counter)
    heartbeat: int = 0
    pending_trigger: int | None = None
    missed_triggers: int = 0
    counted: float = 0  # when the encoder's count was last passed on

    @property
    def state(self) -> str:
        return "stalled" if time.perf_counter() - self.heard > _STALLED_AFTER else self.status["state"]

    def trigger(self, number: int, *, is_held: bool = False) -> bool:
        """Pass a trigger on, unless the last is still unanswered. That also keeps a flood away from detection.

        One that `is_held` in a register may be written again after the line restarts.
        """
        if not self.triggered or self.pending_trigger is not None:
            self.missed_triggers += 1
            return False
        self.pending_trigger = number
        self.tell({"trigger": number, "clock": time.perf_counter(), "is_held": is_held})
        return True

    def count(self, encoder: int) -> None:
        """Pass the encoder's count on, though no more often than can matter."""
        if (now := time.perf_counter()) - self.counted >= _COUNT_EVERY:
            self.counted = now
            self.tell({"encoder": encoder, "clock": now})


def timing(result: dict[str, Any]) -> tuple[int, int]:
    """Milliseconds since the result's frame, and until its gate is due."""
    age = round(1000 * (time.perf_counter() - result["clock"]))
    return age, 0 if result.get("delay_ms") is None else result["delay_ms"] - age


class LineProtocol(ABC):
    """A way of talking to a PLC, a robot or a broker. List a new one in `gateway.PROTOCOLS`.

    It lives in the gateway's event loop, so none of its methods may block.
    """

    peer: ClassVar[str]  # what the line's status calls the other end while it has a `problem`
    takes_results: ClassVar[bool] = True  # whether each crab's result is put in its `outbox`

    def __init__(self, line: LineState, settings: Mapping[str, Any]) -> None:
        """`settings` are the fields of `LineSettings`."""
        self._line, self._settings = line, settings
        self.outbox = Outbox(settings["expire_ms"] / 1000, self._report)

    @abstractmethod
    async def start(self) -> int | None:
        """Returns the port that it listens on, if any. Raises OSError if it cannot."""

    @property
    def problem(self) -> str | None:
        """A sentence, without its full stop."""
        return None

    def publish(self, status: dict[str, Any], *, last: bool = False) -> None:  # noqa: B027
        """Hear the line's status, about once a second."""

    def _report(self, result: dict[str, Any], lost: str | None) -> None:
        peer = self.peer.replace("plc", "PLC")
        self._line.tell(
            {
                "id": result["id"],
                "delivery": f"{lost} while waiting for the {peer}" if lost else f"delivered to the {peer}",
            }
        )

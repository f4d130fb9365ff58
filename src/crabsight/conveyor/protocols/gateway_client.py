"""The detecting process's end of the gateway."""

import json
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, cast

from crabsight.conveyor.settings import LineSettings
from crabsight.core.errors import CrabsightError


class GatewayClient:
    def __init__(self, process: subprocess.Popen[bytes], on_trigger: Callable[[], None]) -> None:
        self._process, self._on_trigger = process, on_trigger
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._to, self._from = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
        self._inbox: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self.ports: dict[str, int] = {}

    def start(self, settings: LineSettings, classes: Sequence[str], last_trigger: int | None) -> None:
        # Through the pipe, because anyone can read a command line, and the broker's address may hold a password.
        self.send({**settings.model_dump(mode="json"), "classes": classes, "last_trigger": last_trigger or 0})
        answer = json.loads(self._from.readline() or "{}")
        if name := answer.get("refused"):
            raise CrabsightError(
                f"Setting {name}: cannot listen on {settings.host}:{getattr(settings, name)}. Check that the host "
                "is this computer's and the port is free. Ports under 1024 need special rights."
            )
        self.ports = answer.get("ports", {})
        self._listener.start()

    def finish(self) -> None:
        """Wait while the last results are collected. Its last words are then among `messages`."""
        with suppress(OSError, subprocess.TimeoutExpired):
            self._to.close()
            self._process.wait(5)
        self._process.kill()
        self._process.wait()
        if self._listener.is_alive():
            self._listener.join()

    def send(self, message: dict[str, Any]) -> None:
        try:
            self._to.write(json.dumps(message).encode() + b"\n")
            self._to.flush()
        except OSError:
            raise CrabsightError(
                "The process that serves the PLC and the robot has stopped. Start the line again."
            ) from None

    def messages(self) -> Iterator[dict[str, Any]]:
        while not self._inbox.empty():
            yield self._inbox.get()

    def _listen(self) -> None:
        for line in self._from:
            with suppress(ValueError):  # a last line that a kill cut short
                self._inbox.put(message := json.loads(line))
                if "trigger" in message:
                    self._on_trigger()


@contextmanager
def open_gateway(
    settings: LineSettings,
    classes: Sequence[str],
    last_trigger: int | None = None,
    on_trigger: Callable[[], None] = lambda: None,
) -> Iterator[GatewayClient | None]:
    if not settings.uses_gateway:
        yield None
        return
    command = [sys.executable, "-P", "-m", "crabsight.conveyor.protocols.gateway"]
    gateway = GatewayClient(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE), on_trigger)
    try:
        gateway.start(settings, classes, last_trigger)
        yield gateway
    finally:
        gateway.finish()

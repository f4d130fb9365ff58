"""The process that speaks the protocols, so that no client, however it floods, can hold the detector's interpreter.

It reads JSON lines on standard input and writes them on standard output, and ends when its input does.
"""

import asyncio
import json
import logging
import signal
import sys
import threading
import time
import warnings
from contextlib import suppress
from typing import Any

from crabsight.conveyor.protocols.interface import LineProtocol, LineState
from crabsight.conveyor.protocols.modbus import ModbusServer
from crabsight.conveyor.protocols.mqtt import MqttPublisher
from crabsight.conveyor.protocols.tcp import TcpServer

# By the setting that turns each on.
PROTOCOLS: dict[str, type[LineProtocol]] = {"modbus_port": ModbusServer, "tcp_port": TcpServer, "mqtt": MqttPublisher}
_PUBLISH_EVERY = 1.0  # seconds


def tell(message: dict[str, Any]) -> None:
    with suppress(OSError):  # the detecting process has been killed
        print(json.dumps(message), flush=True)


class Gateway:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._line = line = LineState(settings["classes"], tell, settings["triggered"])
        self._protocols = {name: kind(line, settings) for name, kind in PROTOCOLS.items() if settings[name] is not None}
        self._ended = asyncio.Event()

    async def run(self) -> None:
        ports, protocols = {}, self._protocols.values()
        for name, protocol in self._protocols.items():
            try:
                ports[name] = await protocol.start()
            except OSError, RuntimeError, UnicodeError:
                tell({"refused": name})
                return
        tell({"ports": {name: port for name, port in ports.items() if port}})
        threading.Thread(target=self._listen, args=[asyncio.get_running_loop()], daemon=True).start()

        published, state = 0.0, ""
        while sum(len(protocol.outbox) for protocol in protocols) or not self._ended.is_set():  # which expires them
            await asyncio.sleep(0.1)
            if state != self._line.state or time.perf_counter() - published > _PUBLISH_EVERY:
                published, state = time.perf_counter(), self._line.state
                problems = {protocol.peer: protocol.problem for protocol in protocols}
                lost = sum(protocol.outbox.lost for protocol in protocols)
                if not self._ended.is_set():
                    tell({"problems": {peer: text and vars(text) for peer, text in problems.items()}, "lost": lost})
                down = sorted({*filter(problems.get, problems), *(self._line.status.get("down", ()) - problems.keys())})
                for protocol in protocols:
                    protocol.publish(self._line.status | {"down": down, "lost": lost, "state": state})
        for protocol in protocols:
            protocol.publish(self._line.status | {"state": "stopped"}, last=True)

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        for line in sys.stdin:
            loop.call_soon_threadsafe(self._hear, json.loads(line))
        loop.call_soon_threadsafe(self._end)

    def _hear(self, message: dict[str, Any]) -> None:
        line = self._line
        line.heard = time.perf_counter()
        if "status" in message:
            line.status, line.heartbeat = message["status"], line.heartbeat + 1
        for result in message.get("results", ()):
            if result.get("trigger") == line.pending_trigger:
                line.pending_trigger = None
            for protocol in self._protocols.values():
                if protocol.takes_results:
                    protocol.outbox.put(result)

    def _end(self) -> None:
        self._line.status |= {"state": "stopped"}
        self._ended.set()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the detecting process, which then closes this one
    logging.disable()  # or a malformed client could fill the log
    warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # a request that came during the shutdown
    # Windows' default loop closes a listening socket for good after one failed accept (CPython issue 93821).
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(Gateway(json.loads(sys.stdin.readline())).run())

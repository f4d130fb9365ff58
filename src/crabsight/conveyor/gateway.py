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
from typing import Any

from crabsight.conveyor.broker import Broker
from crabsight.conveyor.modbus import ModbusServer
from crabsight.conveyor.outbox import LineState, Outbox
from crabsight.conveyor.robot import RobotServer

_PUBLISH_EVERY = 1.0  # seconds


def tell(message: dict[str, Any]) -> None:
    print(json.dumps(message), flush=True)


class Gateway:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings, lifetime = settings, settings["expire_ms"] / 1000
        self._line = line = LineState(settings["classes"], tell, settings["triggered"])
        self._modbus = ModbusServer(line, Outbox(lifetime), settings["word_order"])
        servers: dict[str, ModbusServer | RobotServer] = {
            "modbus_port": self._modbus,
            "tcp_port": RobotServer(line, Outbox(lifetime)),
        }
        self._servers = {name: server for name, server in servers.items() if settings[name] is not None}
        self._ended = asyncio.Event()

    async def run(self) -> None:
        ports = {}
        for name, server in self._servers.items():
            try:
                ports[name] = await server.listen(self._settings["host"], self._settings[name])
            except (OSError, RuntimeError, UnicodeError):
                tell({"refused": name})
                return
        broker = Broker(self._settings["mqtt"]) if self._settings["mqtt"] else None
        tell({"ports": ports})
        threading.Thread(target=self._listen, args=[asyncio.get_running_loop()], daemon=True).start()

        published, state = 0.0, ""
        while not self._ended.is_set() or any(len(server.outbox) for server in self._servers.values()):
            await asyncio.sleep(0.1)
            if state != self._line.state or time.monotonic() - published > _PUBLISH_EVERY:
                published, state = time.monotonic(), self._line.state
                down = {"plc": self._modbus.is_silent, "broker": broker and broker.is_down}
                health = {
                    "down": [name for name in down if down[name]],
                    "lost": sum(one.outbox.lost for one in self._servers.values()),
                }
                if not self._ended.is_set():
                    tell(health)
                if broker:
                    broker.publish(self._line.status | health | {"state": state})
        if broker:
            broker.publish(self._line.status | {"state": "stopped"}, last=True)

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        for line in sys.stdin:
            loop.call_soon_threadsafe(self._hear, json.loads(line))
        loop.call_soon_threadsafe(self._end)

    def _hear(self, message: dict[str, Any]) -> None:
        line = self._line
        line.heard = time.monotonic()
        if "status" in message:
            line.status, line.heartbeat = message["status"], line.heartbeat + 1
        for result in message.get("results", ()):
            if result.get("trigger") == line.pending_trigger:
                line.pending_trigger = None
            for server in self._servers.values():
                server.outbox.put(result)

    def _end(self) -> None:
        self._line.status |= {"state": "stopped"}
        self._ended.set()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the detecting process, which then closes this one
    logging.disable()  # or a malformed client could fill the log
    warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # a request that came during the shutdown
    asyncio.run(Gateway(json.loads(sys.stdin.readline())).run())

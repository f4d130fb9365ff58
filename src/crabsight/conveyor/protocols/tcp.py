"""The TCP protocol for robots: a line of ASCII in, and a line out. docs/protocols.md describes it."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from crabsight.conveyor.protocols.interface import SEXES, STATES, STATUSES, LineProtocol, LineState, timing
from crabsight.core.i18n import tr

_LONGEST_LINE, _MOST_CLIENTS = 256, 32
_BACKLOG = 8  # asyncio accepts this many connections in one turn of the loop, while the PLC's request waits


class TcpServer(LineProtocol):
    peer = "robot"

    def __init__(self, line: LineState, settings: Mapping[str, Any]) -> None:
        super().__init__(line, settings)
        self._clients: list[asyncio.StreamWriter] = []  # the one that has been quiet longest comes first
        self._triggers = 0

    @property
    def problem(self) -> str | None:
        """Where Modbus is served too, this port may be unused."""
        is_unheard = self.outbox.lost and not self._clients and self._settings["modbus_port"] is None
        return tr("No robot is connected") if is_unheard else None

    async def start(self) -> int:
        address = self._settings["host"], self._settings["tcp_port"]
        self._server = await asyncio.start_server(self._converse, *address, backlog=_BACKLOG)
        return self._server.sockets[0].getsockname()[1]

    def answer(self, command: str) -> str:
        line = self._line
        if command == "STATUS":
            return f"STATUS,{STATES.index(line.state)},{len(self.outbox)},{self.outbox.lost},{line.heartbeat % 2**16}"
        if command == "TRIGGER":
            number = self._triggers % 65535 + 1
            self._triggers += (accepted := line.trigger(number))
            return f"TRIGGER,{number * accepted}"
        if match := re.fullmatch(r"ENCODER *, *([+-]?\d{1,10})", command):
            line.count(int(match[1]))
            return "ENCODER"
        if command != "NEXT":
            return "ERROR,unknown command"
        self.outbox.remove(result := self.outbox.head())
        # An empty queue must not pass for an empty belt while the camera is down.
        shown = result or {"status": "none" if line.state in {"running", "starting"} else "fault"}
        fields = [
            STATUSES.index(shown["status"]),
            *(shown.get(name) or 0 for name in ("id", "trigger", "more")),
            *(f"{shown.get(name) or 0:.2f}" for name in ("x_mm", "y_mm", "heading_deg")),
            int(shown.get("heading_deg") is not None),
            SEXES.index(shown.get("sex")),
            f"{shown.get('size_mm') or 0:.1f}",
            shown.get("gate", 0),
            *(timing(result) if result else (0, 0)),
        ]
        if self._settings["encoder"] or self._settings["weights"]:  # other lines keep the answer that robots know
            fields += [shown.get("encoder") or 0, shown.get("gate_count") or 0, f"{shown.get('grams') or 0:.1f}"]
        return ",".join(map(str, ["NEXT", *fields]))

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._clients) >= _MOST_CLIENTS:  # a robot that lost power never closed its connection
            self._clients.pop(0).transport.abort()
        self._clients.append(writer)
        pending = b""
        with suppress(OSError):
            while (
                len(pending) <= _LONGEST_LINE
                and (received := await reader.read(_LONGEST_LINE))
                and writer in self._clients
            ):
                self._clients.remove(writer)
                self._clients.append(writer)
                *commands, pending = (pending + received).replace(b"\r", b"\n").split(b"\n")
                for command in filter(None, map(bytes.strip, commands)):
                    if not writer.is_closing():
                        writer.write(self.answer(command.decode("ascii", "replace").upper()).encode() + b"\r\n")
                await writer.drain()
                await asyncio.sleep(0)  # neither call above yields while a flood keeps the buffer full
        if writer in self._clients:
            self._clients.remove(writer)
        writer.close()

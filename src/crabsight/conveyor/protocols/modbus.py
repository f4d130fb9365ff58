"""The Modbus TCP server. Registers are made afresh for each request, so a read never mixes two results."""

import time
from collections.abc import Mapping
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from crabsight.conveyor.protocols import registers
from crabsight.conveyor.protocols.interface import SEXES, STATES, STATUSES, LineProtocol, LineState, timing
from crabsight.core.i18n import tr

_READS, _WRITES = {3, 4}, {6, 16, 23}  # function codes
_SILENT_AFTER, _CLOSED_AFTER = 2.0, 60.0  # seconds


class ModbusServer(LineProtocol):
    peer = "plc"

    def __init__(self, line: LineState, settings: Mapping[str, Any]) -> None:
        super().__init__(line, settings)
        self._word_order = settings["word_order"]
        self._shown: dict[str, Any] | None = None  # the result that a client has read
        self._accepted = self._written = settings["last_trigger"]
        self._polled: float | None = None

    @property
    def problem(self) -> str | None:
        """A PLC that was polling has stopped, or results are being lost before any has begun."""
        is_down = self.outbox.lost if self._polled is None else time.perf_counter() - self._polled > _SILENT_AFTER
        return tr("The PLC is not polling") if is_down else None

    async def start(self) -> int:
        address = self._settings["host"], self._settings["modbus_port"]
        device = SimDevice(0, [SimData(0, count=registers.END, datatype=DataType.REGISTERS)], action=self._serve)
        server = ModbusTcpServer(device, address=address, trace_connect=self._on_connection, max_silence=_CLOSED_AFTER)
        await server.serve_forever(background=True)
        self._server = server
        return server.transport.sockets[0].getsockname()[1]  # type: ignore[attr-defined]

    def _on_connection(self, _opened: bool) -> None:
        """A PLC that restarts may have acted on the result it last read, so that is never shown again."""
        self.outbox.remove(self._shown, lost="was read but not acknowledged,")

    async def _serve(
        self, code: int, _start: int, address: int, count: int, current: list[int], values: Any
    ) -> ExcCodes | None:
        self._polled = time.perf_counter()
        if code not in _READS | _WRITES:
            return ExcCodes.ILLEGAL_FUNCTION
        if values is None:
            result = self.outbox.head()
            current[registers.STATUS_START : registers.END] = registers.encode(self._values(result), self._word_order)
            if result and address + count > registers.RESULT_START:
                self._shown = result
            return None
        if address + count > registers.STATUS_START:
            return ExcCodes.ILLEGAL_ADDRESS
        written = dict(enumerate(values, address))
        if self._shown and written.get(registers.ACKNOWLEDGE) == _short_id(self._shown):
            self.outbox.remove(self._shown)
        # A PLC writes its registers on every scan, so only a change is a trigger.
        trigger = written.get(registers.TRIGGER, self._written)
        if trigger and trigger != self._written and self._line.trigger(trigger, is_held=True):
            self._accepted = trigger
        self._written = trigger
        if encoder := self._settings["encoder"]:
            addresses = range(registers.ENCODER, registers.ENCODER + encoder["bits"] // 16)
            if written.keys() >= {*addresses}:  # two requests could hold the halves of different counts
                self._line.count(registers.joined([written[at] for at in addresses], self._word_order))
        return None

    def _values(self, result: dict[str, Any] | None) -> dict[str, int]:
        line = self._line
        values = {
            "heartbeat": line.heartbeat,
            "state": STATES.index(line.state),
            "trigger_accepted": self._accepted,
            "queued": len(self.outbox),
            "lost": self.outbox.lost,
            "missed_triggers": line.missed_triggers,
            "test_value": registers.TEST_VALUE,
        }
        if result is None:
            return values
        hundredths = {"x": "x_mm", "y": "y_mm", "heading": "heading_deg", "size": "size_mm", "weight": "grams"}
        return {
            **values,
            **{name: round(100 * (result.get(key) or 0)) for name, key in hundredths.items()},
            **{name: result.get(name) or 0 for name in ("trigger", "more", "gate", "encoder", "gate_count")},
            **dict(zip(("age_ms", "delay_ms"), timing(result), strict=True)),
            "id": _short_id(result),
            "status": STATUSES.index(result["status"]),
            "class": [None, *line.classes].index(result.get("label")),
            "sex": SEXES.index(result.get("sex")),
            "heading_valid": result.get("heading_deg") is not None,
        }


def _short_id(result: dict[str, Any]) -> int:
    """From 1 to 65535, because 0 means that there is no result."""
    return (result["id"] - 1) % 65535 + 1

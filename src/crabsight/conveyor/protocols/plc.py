"""A PLC simulator: the handshake that a real one should follow, as a Modbus client."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing
from typing import TypedDict

from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from crabsight.conveyor.protocols import registers
from crabsight.conveyor.protocols.interface import SEXES, STATES, STATUSES
from crabsight.core.errors import log


class PlcResult(TypedDict):
    id: int
    trigger: int
    more: int
    gate: int
    age_ms: int
    delay_ms: int
    status: str
    x_mm: float
    y_mm: float
    heading_deg: float | None
    sex: str | None
    size_mm: float
    grams: float
    encoder: int
    gate_count: int
    read_at: float  # `time.perf_counter()`


def simulate_plc(
    port: int = 502, host: str = "127.0.0.1", *, trigger_every: float | None = None, scan: float = 0.01
) -> Iterator[PlcResult | None]:
    """Yield once a scan: the result that was read and acknowledged, or None. It reconnects by itself."""
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
    state, trigger, next_trigger = "", 0, 0.0
    with closing(ModbusTcpClient(host, port=port, timeout=1, retries=0)) as client:
        while True:
            result = None
            try:
                # In one request, so that every field belongs to the same result.
                block = client.read_holding_registers(
                    registers.STATUS_START, count=registers.END - registers.STATUS_START
                )
                values = registers.decode(block.registers)
                now = STATES[values["state"]]
                if values["id"]:
                    result = _readable(values)
                    client.write_register(registers.ACKNOWLEDGE, values["id"])
                elif trigger_every and time.perf_counter() >= next_trigger:
                    trigger, next_trigger = (
                        max(trigger, values["trigger_accepted"]) % 65535 + 1,
                        time.perf_counter() + trigger_every,
                    )
                    client.write_register(registers.TRIGGER, trigger)
            except ModbusException, OSError, IndexError:
                now = "not answering"
                client.close()
            if now != state:
                log.info(f"PLC: the line's state is {(state := now)!r}.")
            yield result
            time.sleep(0 if result else 0.3 if now == "not answering" else scan)


def _readable(values: dict[str, int]) -> PlcResult:
    return {
        "id": values["id"],
        "trigger": values["trigger"],
        "more": values["more"],
        "gate": values["gate"],
        "age_ms": values["age_ms"],
        "delay_ms": values["delay_ms"],
        "status": STATUSES[values["status"]],
        "x_mm": values["x"] / 100,
        "y_mm": values["y"] / 100,
        "heading_deg": values["heading"] / 100 if values["heading_valid"] else None,
        "sex": SEXES[values["sex"]],
        "size_mm": values["size"] / 100,
        "grams": values["weight"] / 100,
        "encoder": values["encoder"],
        "gate_count": values["gate_count"],
        "read_at": round(time.perf_counter(), 4),
    }

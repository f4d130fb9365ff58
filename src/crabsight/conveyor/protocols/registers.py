"""The Modbus register table, for the server and the PLC simulator alike. docs/protocols.md describes it."""

import struct
from collections.abc import Mapping, Sequence

TRIGGER, ACKNOWLEDGE, ENCODER = 0, 1, 2  # which the PLC writes
STATUS_START, RESULT_START, END = 10, 20, 46
TEST_VALUE = 0x12345678
# "H" is one unsigned register, and "i" a signed pair.
FIELDS = {
    **dict.fromkeys(("heartbeat", "state", "trigger_accepted", "queued", "lost", "missed_triggers"), "H"),
    **dict.fromkeys(("test_value", "spare"), "i"),
    **dict.fromkeys(("id", "status", "trigger", "more", "class", "sex", "heading_valid", "gate"), "H"),
    **dict.fromkeys(("x", "y", "heading", "size", "age_ms", "delay_ms", "encoder", "gate_count", "weight"), "i"),
}


def encode(values: Mapping[str, int], word_order: str) -> list[int]:
    """Registers from `STATUS_START` to `END`. Counters wrap, and what `values` lacks is 0."""
    registers: list[int] = []
    for name, kind in FIELDS.items():
        high, low = divmod(values.get(name, 0) % 2**32, 2**16)
        registers += [low] if kind == "H" else [high, low] if word_order == "high-first" else [low, high]
    return registers


def joined(words: Sequence[int], word_order: str) -> int:
    """One register, or a pair, unsigned."""
    return sum(word << 16 * place for place, word in enumerate(words[:: -1 if word_order == "high-first" else 1]))


def decode(registers: Sequence[int]) -> dict[str, int]:
    """The reverse of `encode`, in the word order that the test value shows."""
    order = ">" if registers[6] == TEST_VALUE >> 16 else "<"
    packed = struct.pack(f"{order}{len(registers)}H", *registers)
    return dict(zip(FIELDS, struct.unpack(order + "".join(FIELDS.values()), packed), strict=True))

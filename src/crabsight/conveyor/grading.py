"""Which gate a crab takes, by its class and its size band, and when that gate is due."""

from collections.abc import Collection

from crabsight.conveyor.encoder import wrapped
from crabsight.conveyor.results import LineResult
from crabsight.conveyor.settings import Gate, LineSettings
from crabsight.core.arrays import Array
from crabsight.core.errors import CrabsightError
from crabsight.core.geometry import rotation


class Grader:
    def __init__(self, settings: LineSettings, crab_names: Collection[str]) -> None:
        assert settings.sorting
        self._sorting, self._encoder = settings.sorting, settings.encoder
        self._along = rotation(settings.belt_heading)[:, 0]
        named = self._sorting.gates.keys()
        if unknown := named - {*crab_names, "unsure"}:
            raise CrabsightError(
                f"Setting sorting.gates: the model has no class {min(unknown)!r}. It has: {', '.join(crab_names)}."
            )
        if missing := set(crab_names) - named:
            raise CrabsightError(f"Setting sorting.gates: {min(missing)!r} has no gate. Give it gate 0 to let it pass.")

    def grade(self, result: LineResult, point: Array) -> None:
        """Add the gate to `result`, which becomes unsure if its band cannot be told. `point` is in millimetres."""
        gate = self._band(result, str(result["label"])) if result["status"] == "sort" else None
        if result["status"] == "sort" and not gate:
            reason = "its size is unknown" if result["size_mm"] is None else "no crab of its size was weighed"
            result.update({"status": "unsure", "reason": reason, "x_mm": None, "y_mm": None})
        gate = gate or self._band(result, "unsure")
        to_go = float(gate.at_mm - point @ self._along) if gate else None
        speed, count = self._sorting.belt_speed, result.get("encoder")
        result["gate"] = gate.gate if gate else 0
        result["delay_ms"] = round(1000 * to_go / speed) if to_go is not None and speed else None
        if self._encoder and to_go is not None and count is not None:
            result["gate_count"] = wrapped(count + round(to_go / self._encoder.mm_per_count), self._encoder.bits)
        elif self._encoder:  # a gate that cannot be timed would take another crab
            result["gate"], result["gate_count"], result["delay_ms"] = 0, None, None

    def _band(self, result: LineResult, name: str) -> Gate | None:
        for gate in reversed(self._sorting.gates.get(name, ())):
            if not gate.lower_bound:
                return gate
            if (size := result.get("grams") if gate.from_g else result["size_mm"]) is None:
                return None
            if size >= gate.lower_bound:
                return gate
        return None

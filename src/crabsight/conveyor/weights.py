"""Grams from a body's width, by a power law that is fitted to the user's own weighed crabs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crabsight.core.classes import class_from_name
from crabsight.core.errors import CrabsightError, log
from crabsight.data.spreadsheet import read_rows

_COLUMNS = {
    "size_mm": ("width_mm", "壳宽", "壳宽_mm", "体宽", "体宽_mm"),
    "grams": ("g", "weight_g", "克", "体重", "体重_g", "体重_克", "重量", "重量_g", "重量_克"),
    "sex": ("性别",),
}
_FEWEST = 8  # crabs for a curve
_EXPONENTS = (1.5, 4.5)  # weight goes with about the cube of the width
_BEYOND = 1.1  # times the weighed widths: how far a curve is trusted


@dataclass(frozen=True)
class _Curve:
    exponent: float
    factor: float
    widths: tuple[float, float]  # the least and the greatest that were weighed


class WeightCurves:
    """One for each sex of which enough were weighed, and one of all crabs for the rest."""

    def __init__(self, path: Path) -> None:
        crabs: dict[str | None, list[list[float]]] = {None: []}
        for row in read_rows(path, _COLUMNS, optional=["sex"]):
            written = row.cells["sex"]
            sex = {"f": "female", "m": "male"}.get(written.lower()) or class_from_name(written).sex
            if min(numbers := row.numbers(["size_mm", "grams"])) <= 0 or (written and not sex):
                raise CrabsightError(f"{path}, line {row.line}: give numbers above 0, and female, male or no sex.")
            for group in {None, sex}:
                crabs.setdefault(group, []).append(numbers)
        if len(crabs[None]) < _FEWEST:
            raise CrabsightError(f"{path}: has {len(crabs[None])} crabs. Weigh at least {_FEWEST}, small and large.")
        self._curves = {sex: _fit(path, sex, own) for sex, own in crabs.items() if len(own) >= _FEWEST}

    def grams(self, width_mm: float, sex: str | None) -> float | None:
        """None beyond the widths that were weighed."""
        curve = self._curves.get(sex, self._curves[None])
        if not curve.widths[0] / _BEYOND <= width_mm <= curve.widths[1] * _BEYOND:
            return None
        return round(curve.factor * width_mm**curve.exponent, 1)


def _fit(path: Path, sex: str | None, crabs: list[list[float]]) -> _Curve:
    widths, grams = np.array(crabs).T
    exponent, offset = np.polyfit(np.log(widths), np.log(grams), 1) if np.ptp(widths) else (0, 0)
    if not _EXPONENTS[0] <= exponent <= _EXPONENTS[1]:
        raise CrabsightError(
            f"{path}: weight goes with width to the power {exponent:.1f}, where about 3 is usual. "
            "Check the columns, and weigh both small and large crabs."
        )
    curve = _Curve(float(exponent), float(np.exp(offset)), (widths.min(), widths.max()))
    error = np.median(abs(curve.factor * widths**exponent / grams - 1))
    log.info(f"The weight curve for {sex or 'any'} crabs fits {len(crabs)} of them to a median of {error:.1%}.")
    return curve

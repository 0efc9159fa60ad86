"""Distances as people write them: `150`, `150m`, `0.5 km`, `500 feet`, `0.01 deg`."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from pgdense.errors import ParameterError

DEGREES = "deg"

# Squares of anything in this range neither overflow nor underflow.
_SMALLEST, _LARGEST = 1e-150, 1e150
_DISTANCE = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,4})?)\s*([^\d.,]*)", re.ASCII)
_OTHER_SPELLINGS = {"meter": "metre", "feet": "foot", "nmi": "nautical mile"}


@dataclass(frozen=True)
class Distance:
    amount: Decimal
    unit: str | None = None  # a name from pyproj, DEGREES, or None for a bare number

    def __str__(self) -> str:
        return f"{self.amount} {self.unit}" if self.unit else str(self.amount)

    def in_unit_of(self, metres: float) -> float:
        """This ground distance in a unit that is `metres` long."""
        assert self.unit is not None
        own = _metres_per_unit()[self.unit]
        if math.isclose(own, metres, rel_tol=1e-12):  # PROJ's tables differ in the last digit
            return float(self.amount)
        # Decimal arithmetic, because 1.005 * 1000 is less than 1005 in binary.
        return float(self.amount * Decimal(repr(own)) / Decimal(repr(metres)))


def parse_distance(name: str, value: object) -> Distance:
    text = " ".join(str(value).lower().split())
    match = _DISTANCE.fullmatch(text)
    if not match:
        raise ParameterError(
            f"{name} must be a number with an optional unit, not {value!r}",
            "Write it like '150 m', '0.5 km' or 150: a point for decimals, and no separators.",
        )
    amount = Decimal(match[1])
    if amount < 0:
        raise ParameterError(f"{name} must not be negative, and is {text}", "Leave out the minus.")
    if amount and not _SMALLEST <= amount <= _LARGEST:
        raise ParameterError(
            f"{name} is out of range: {text}", f"Use 0, or {_SMALLEST} to {_LARGEST}."
        )
    return Distance(amount, _unit(name, match[2]) if match[2] else None)


def _unit(name: str, written: str) -> str:
    if written in ("°", "deg", "degs", "degree", "degrees"):
        return DEGREES
    for alias, spelling in _OTHER_SPELLINGS.items():
        written = written.replace(alias, spelling)
    for unit in (written, written.removesuffix("s"), written.removesuffix("es")):
        # "ms" is milliseconds, not metres.
        if unit in _metres_per_unit() and (unit == written or len(unit) > 1):
            return unit
    raise ParameterError(
        f"{name} has an unknown unit, {written!r}",
        "Use m, km, cm, ft, us-ft, yd, mi, nmi or their full names, or deg for the plane.",
    )


@cache
def _metres_per_unit() -> dict[str, float]:
    from pyproj.database import get_units_map

    units = get_units_map(category="linear").values()
    factors = {
        spelling.lower(): unit.conv_factor
        for unit in units
        for spelling in (unit.name, unit.proj_short_name)
        if spelling
    }
    return factors | {"mile": factors["mi"], "inch": factors["in"]}

"""Distances, durations and sizes as people write them: `150m`, `0.01 deg`, `30 days`, `2 GB`."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache

from pgdense.errors import ParameterError

DEGREES = "deg"

# Squares of anything in this range neither overflow nor underflow.
_SMALLEST, _LARGEST = 1e-150, 1e150
_DISTANCE = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,4})?)\s*([^\d.,]*)", re.ASCII)
_SIZE = re.compile(
    r"\+?((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(?:([kmgtp])(?:i?b)?|b|bytes)?", re.ASCII
)
_OTHER_SPELLINGS = {"meter": "metre", "feet": "foot", "nmi": "nautical mile"}
# PROJ rounds the survey units, and some of its releases have a decimetre of a centimetre.
_SURVEY_FEET = {
    "inch": "1/12",
    "foot": "1",
    "yard": "3",
    "link": "0.66",
    "chain": "66",
    "mile": "5280",
}
_DEFINITIONS = {"decimetre": Fraction(1, 10)} | {
    f"us survey {name}": Fraction(feet) * 1200 / 3937 for name, feet in _SURVEY_FEET.items()
}

_DURATION_TERM = re.compile(r"(\d+\.?\d*|\.\d+) ?([a-z]+) ?", re.ASCII)
# A month and a year are as long as PostgreSQL takes them to be.
_SECONDS_PER_UNIT = {
    spelling: Fraction(seconds)
    for spellings, seconds in {
        "us microsecond microseconds": "1e-6",
        "ms millisecond milliseconds": "1e-3",
        "s sec secs second seconds": "1",
        "m min mins minute minutes": "60",
        "h hr hrs hour hours": "3600",
        "d day days": "86400",
        "w week weeks": "604800",
        "mon mons month months": "2592000",
        "y yr yrs year years": "31557600",
    }.items()
    for spelling in spellings.split()
}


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
        # Exact arithmetic, because 1.005 * 1000 is less than 1005 in binary.
        return float(Fraction(self.amount) * own / Fraction(repr(metres)))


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


def parse_duration(text: str) -> float | None:
    """The seconds in text such as `2 hours 30 minutes`, or None if it is no duration."""
    text = " ".join(text.lower().split())
    terms = _DURATION_TERM.findall(text)
    if not terms or _DURATION_TERM.sub("", text):
        return None
    if any(unit not in _SECONDS_PER_UNIT for _, unit in terms):
        return None
    return float(sum(Fraction(amount) * _SECONDS_PER_UNIT[unit] for amount, unit in terms))


def parse_size(name: str, value: object) -> int:
    """Return the bytes in text such as `512 MB`. Units are binary, as PostgreSQL's are."""
    match = _SIZE.fullmatch(str(value).strip().lower())
    size = float(match[1]) * 1024 ** " kmgtp".index(match[2] or " ") if match else 0
    if not 1024 <= size < 2**63:
        raise ParameterError(
            f"{name} cannot be {value!r}",
            "Write a size of 1 kB or more, such as '512 MB' or '2 GB'.",
        )
    return round(size)


def _respelled(unit: str) -> str:
    for alias, spelling in _OTHER_SPELLINGS.items():
        unit = unit.replace(alias, spelling)
    return unit


def _unit(name: str, written: str) -> str:
    if written in ("°", "deg", "degs", "degree", "degrees"):
        return DEGREES
    written = _respelled(written)
    for unit in (written, written.removesuffix("s"), written.removesuffix("es")):
        # "ms" is milliseconds, not metres.
        if unit in _metres_per_unit() and (unit == written or len(unit) > 1):
            return unit
    raise ParameterError(
        f"{name} has an unknown unit, {written!r}",
        "Use m, km, cm, ft, us-ft, yd, mi, nmi or their full names, or deg for the plane.",
    )


@cache
def _metres_per_unit() -> dict[str, Fraction]:
    from pyproj.database import get_units_map

    factors: dict[str, Fraction] = {}
    for unit in get_units_map(category="linear").values():
        name = _respelled(unit.name.lower())
        metres = _DEFINITIONS.get(name, Fraction(repr(unit.conv_factor)))
        factors |= dict.fromkeys((name, unit.proj_short_name or name), metres)
    return factors | {"mile": factors["mi"], "inch": factors["in"]}

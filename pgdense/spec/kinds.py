"""The kinds of value that a parameter can take, and their checks."""

import math
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, Literal

from pgdense.errors import ParameterError
from pgdense.spec.units import parse_distance

_LARGEST_COUNT = 2**31 - 1


@dataclass(frozen=True)
class Kind:
    check: Callable[[str, Any], Any]  # takes the name and the value, and gives one internal form
    python: str  # the annotation
    sql: str | None  # None if SQL may not give it
    metavar: str  # for the shell


def _text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ParameterError(f"{name} cannot be {value!r}", "Give it as text that is not blank.")
    return value.strip()


def _names(name: str, value: Any) -> str | list[str]:
    if isinstance(value, list | tuple) and value:
        return [_text(name, item) for item in value]
    return _text(name, value)


def _distances(name: str, value: Any) -> list[Any]:
    items = re.split("[,;]", value.strip("{}[] ")) if isinstance(value, str) else [value]
    with suppress(TypeError):
        items = items if isinstance(value, str) else list(value) or items
    return [parse_distance(name, item) for item in items]


def _duration(name: str, value: Any) -> str:
    """Return text, since only the time column can say what it means."""
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f} seconds"
    return _text(name, str(value))


def _boolean(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise ParameterError(f"{name} cannot be {value!r}", "Use true or false.")
    return bool(value)


def _function(name: str, value: Any) -> Any:
    return value if callable(value) else _text(name, value)


def _geometry(name: str, value: Any) -> str:
    """Return text that PostGIS can read."""
    if isinstance(value, str) or not hasattr(value, "geom_type"):
        return _text(name, value)
    import shapely

    return shapely.to_wkb(value, hex=True, include_srid=True)


def _client(name: str, value: Any) -> Any:
    return value if hasattr(value, "submit") else _text(name, value)


def _real(low: float, high: float, wanted: str, name: str, value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if low <= float(value) <= high:
            return float(value)
    raise ParameterError(f"{name} cannot be {value!r}", f"Use {wanted}.")


def _count(least: int, name: str, value: Any) -> int:
    with suppress(TypeError, ValueError):
        whole = isinstance(value, str) or (isinstance(value, float) and value.is_integer())
        count = int(value) if whole else operator.index(value)
        if least <= count <= _LARGEST_COUNT and not isinstance(value, bool):
            return count
    raise ParameterError(
        f"{name} cannot be {value!r}", f"Use a whole number from {least} to {_LARGEST_COUNT:,}."
    )


def _srid(name: str, value: Any) -> int:
    return _count(
        0, name, re.sub(r"(?i)^\s*epsg\s*:", "", value) if isinstance(value, str) else value
    )


def _number(low: float, high: float, wanted: str, metavar: str) -> Kind:
    return Kind(partial(_real, low, high, wanted), "float", "double precision", metavar)


TEXT = Kind(_text, "str", "text", "TEXT")
RELATION = Kind(_text, "Any", "text", "TEXT")  # Python also takes SQLAlchemy's
NAMES = Kind(_names, "str | Sequence[str]", "text", "COLUMNS")
# anycompatible takes both eps => 50 and eps => '50 m'.
DISTANCE = Kind(parse_distance, "float | str", "anycompatible", "DISTANCE")
DISTANCES = Kind(_distances, "float | str | Sequence[float | str]", "anycompatible", "DISTANCES")
DURATION = Kind(_duration, "timedelta | float | str", "text", "INTERVAL")
COUNT = Kind(partial(_count, 1), "int", "bigint", "N")
WHOLE = Kind(partial(_count, 0), "int", "bigint", "N")
SRID = Kind(_srid, "int | str", "bigint", "SRID")
POSITIVE = _number(1e-150, 1e150, "a number above 0", "NUMBER")
LIMIT = _number(0, math.inf, "0 or more, or infinity", "NUMBER")
SHARE = _number(1e-150, 1 - 1e-16, "a number between 0 and 1", "0..1")
DEGREE = _number(0, 1, "a number from 0 to 1", "0..1")
FLAG = Kind(_boolean, "bool", "boolean", "")
FUNCTION = Kind(_function, "str | Callable[[Any, Any], object]", "text", "FUNCTION")
GEOMETRY = Kind(_geometry, "Any", "text", "EWKT")  # PostGIS casts a geometry to text by itself
CLIENT = Kind(_client, "Any", None, "ADDRESS")  # from SQL, nobody may name a host


@dataclass(frozen=True)
class Parameter:
    """A field becomes a parameter by being annotated with one of these."""

    help: str
    kind: Kind = TEXT
    choices: tuple[str, ...] = ()
    positional: bool = False
    measure: str | None = None  # it names a column, which `Rows.measures` has under this name
    # A hint advises this change when every row is noise.
    loosen: Literal["larger", "smaller", "smaller if given"] | None = None
    since: tuple[int, int] = (0, 2)  # later ones go last in SQL, so positional calls still hold

    def check(self, name: str, value: Any) -> Any:
        checked = self.kind.check(name, value)
        if self.choices and checked.lower() not in self.choices:
            raise ParameterError(f"{name} cannot be {value!r}", f"Use {', '.join(self.choices)}.")
        return checked.lower() if self.choices else checked

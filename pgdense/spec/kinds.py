"""The kinds of value that a parameter can take, and their checks."""

import math
import operator
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from pgdense.errors import ParameterError
from pgdense.spec.units import parse_distance

Kind = Literal[
    "text",
    "names",
    "distance",
    "distances",
    "duration",
    "integer",
    "whole",
    "number",
    "limit",
    "share",
    "degree",
    "boolean",
    "function",
    "client",
]

_LARGEST_COUNT = 2**31 - 1


@dataclass(frozen=True)
class Parameter:
    help: str
    kind: Kind = "text"  # what the CLI and SQL carry it as
    choices: tuple[str, ...] = ()
    in_sql: bool = True  # from SQL, nobody may name a host

    def check(self, name: str, value: Any) -> Any:
        """The value in its one internal form."""
        match self.kind:
            case "distance":
                return parse_distance(name, value)
            case "distances":
                return [parse_distance(name, each) for each in _items(value)]
            case "duration" if isinstance(value, timedelta):
                return f"{value.total_seconds():f} seconds"
            case "duration":
                return _text(name, str(value))  # for PostgreSQL to read
            case "integer" | "whole":
                return _count(name, value, least=int(self.kind == "integer"))
            case "number":
                return _real(name, value, 1e-150, 1e150, "a number above 0")
            case "limit":
                return _real(name, value, 0, math.inf, "0 or more, or infinity")
            case "share":
                return _real(name, value, 1e-150, 1 - 1e-16, "a number between 0 and 1")
            case "degree":
                return _real(name, value, 0, 1, "a number from 0 to 1")
            case "function" if callable(value):
                return value
            case "client" if hasattr(value, "submit"):
                return value
            case "boolean" if value in (True, False):
                return bool(value)
            case "boolean":
                raise ParameterError(f"{name} must be true or false, not {value!r}", self.help)
            case "names" if isinstance(value, list | tuple) and value:
                return [_text(name, item) for item in value]
        text = _text(name, value)
        if self.choices and text.lower() not in self.choices:
            raise ParameterError(f"{name} cannot be {value!r}", f"Use {', '.join(self.choices)}.")
        return text.lower() if self.choices else text


def _text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ParameterError(f"{name} cannot be {value!r}", "Give it as text that is not blank.")
    return value.strip()


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return re.split("[,;]", value.strip("{}[] "))
    with suppress(TypeError):
        return list(value) or [value]
    return [value]


def _real(name: str, value: Any, low: float, high: float, wanted: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if low <= float(value) <= high:
            return float(value)
    raise ParameterError(f"{name} cannot be {value!r}", f"Use {wanted}.")


def _count(name: str, value: Any, least: int) -> int:
    with suppress(TypeError, ValueError):
        whole = isinstance(value, str) or (isinstance(value, float) and value.is_integer())
        count = int(value) if whole else operator.index(value)
        if least <= count <= _LARGEST_COUNT and not isinstance(value, bool):
            return count
    raise ParameterError(
        f"{name} cannot be {value!r}", f"Use a whole number from {least} to {_LARGEST_COUNT:,}."
    )

"""Numbers, dates and truth values are written in several forms."""

import json
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pgdense.files import FORMULA

NUMBER = "number"  # its type depends on the values


class Form(NamedTuple):
    type: str
    pattern: str  # for RE2, and for a whole cell
    rewrites: Sequence[tuple[str, str]] = ()  # which lead to text that PostgreSQL reads
    check: Callable[[pa.Array], pa.Array] | None = None  # of the rewritten cells

    def rewrite(self, cells: pa.Array) -> pa.Array:
        for old, new in self.rewrites:
            if pc.any(pc.match_substring_regex(cells, old)).as_py():
                cells = pc.replace_substring_regex(cells, old, new)
        return cells

    def fits(self, cells: pa.Array) -> pa.Array:
        """Return whether each cell has this form, or null if it is null."""
        fits = pc.match_substring_regex(cells, f"^(?:{self.pattern})$")
        if self.check and pc.any(fits).as_py():
            return pc.and_kleene(fits, self.check(self.rewrite(pc.if_else(fits, cells, None))))
        return fits


# Forms that read one text differently are rivals, and a column must fit only one of them.
Rivals = tuple[Form, ...]

_MINUS = "\N{MINUS SIGN}"
_SIGN = ((_MINUS, "-"),)
# A code may start with 0 or +, or look like 12E3, and is no number.
_WHOLE = f"[-{_MINUS}]?(?:0|[1-9][0-9]*)"
_NOT_FINITE = "NaN|nan|-?(?:Infinity|infinity|Inf|inf)"


def _decimal(mark: str, thousands: str = "") -> Form:
    separator = f"[{thousands}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}']"
    patterns = [
        f"{_WHOLE}(?:[eE][-+][0-9]{{1,3}})?",
        f"[-+{_MINUS}]?(?:0|[1-9][0-9]*)?[{mark}][0-9]+(?:[eE][-+]?[0-9]{{1,3}})?",
        f"[-{_MINUS}]?[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+(?:[{mark}][0-9]+)?",
        _NOT_FINITE,
    ]
    return Form(NUMBER, "|".join(patterns), (*_SIGN, (separator, ""), (",", ".")))


def _degrees(mark: str) -> Form:
    pattern = f"[-+{_MINUS}]?(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:[eE][-+]?[0-9]{{1,3}})? ?°?"
    return Form(NUMBER, pattern, (*_SIGN, (r" ?°|^\+", ""), (",", ".")))


WHOLE = Form(NUMBER, _WHOLE, _SIGN)
WHOLE_WITH_POINT = Form(NUMBER, rf"{_WHOLE}(?:[.,]0)?", (*_SIGN, ("[.,]0", "")))
DECIMAL = {".": _decimal("."), ",": _decimal(",")}
GROUPED = {".": _decimal(".", ","), ",": _decimal(",", ".")}
DEGREES = {".": _degrees("."), ",": _degrees(",")}
TEXT = Form("text", "(?s).*")
# An amount such as 12 kg, $5, 7% or (3.50) stays text, which is worth a note.
AMOUNT = Form("text", r"[-(]?[$€£¥]? ?-?[0-9][0-9.,]*(?: [^\s\d]{1,4}| ?[%°$€£]|[-)])?")
# `export` puts an apostrophe before a text that a spreadsheet would run.
GUARDED = f"^'({FORMULA})"
EXPORTED_TEXT = TEXT._replace(rewrites=((GUARDED, r"\1"),))
BOOLEAN = Form("boolean", "(?i)true|false")


def number_forms(marks: set[str], delimiter: str) -> list[Rivals]:
    """Return the forms to try, in a file whose other numbers show these decimal marks."""
    if delimiter == "," and marks != {","}:
        grouped = (GROUPED["."],) if marks else (GROUPED["."], GROUPED[","])
        return [(WHOLE,), (DECIMAL["."],), grouped]
    if marks == {"."}:
        return [(WHOLE,), (DECIMAL["."],), (DECIMAL[","], GROUPED["."])]
    if marks == {","}:
        return [(WHOLE,), (GROUPED[","],), (DECIMAL["."],)]
    return [(WHOLE,), (GROUPED["."], GROUPED[","])]


def _each(test: Callable[[str], object], cells: pa.Array) -> pa.Array:
    """Return whether a function of Python's takes each cell without an error."""

    def passes(cell: str) -> bool:
        try:
            test(cell)
        except (ValueError, RecursionError):
            return False
        return True

    good = [cell for cell in pc.unique(cells).drop_null().to_pylist() if passes(cell)]
    return pc.if_else(pc.is_valid(cells), pc.is_in(cells, pa.array(good, pa.string())), None)


def _is_a_day(cells: pa.Array) -> pa.Array:
    days = pc.struct_field(pc.extract_regex(cells, r"^(?P<day>\d+-\d+-\d+)"), 0)
    return _each(lambda day: date(*map(int, day.split("-"))), days)


_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_MONTH = f"(?i:{'|'.join(f'{name}|{name[:3]}' for name in _MONTHS)})"
_MONTH_NUMBERS = tuple((f"(?i)-{name[:3]}[a-z]*-", f"-{n}-") for n, name in enumerate(_MONTHS, 1))
_MINUTES = r":[0-5]\d(?::[0-5]\d(?:\.\d{1,6}0*)?)?"  # PostgreSQL keeps microseconds
_TIME = rf"(?:[T ](?:[01]?\d|2[0-3]){_MINUTES}| (?:0?[1-9]|1[0-2]){_MINUTES} ?[AaPp][Mm])"
_ZONE = r" ?(?:Z|UTC|[-+](?:0\d|1[0-5])(?::?[0-5]\d)?)"


def _times(day: str, order: str = "") -> list[Form]:
    """Return the forms of a day alone, with a time, and with a zone too."""
    months = _MONTH_NUMBERS if _MONTH in day else ()
    rewrites = ((f"^{day}", order), *months) if order else ()
    endings = {"date": "", "timestamp": f"{_TIME}?", "timestamptz": _TIME + _ZONE}
    return [Form(type_, day + ending, rewrites, _is_a_day) for type_, ending in endings.items()]


_EITHER_FIRST = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
ISO_TIMES: list[Rivals] = [*zip(_times(r"\d{4}-\d\d-\d\d"))]
BY_DATE_ORDER = {
    "dmy": _times(_EITHER_FIRST, r"\3-\2-\1"),
    "mdy": _times(_EITHER_FIRST, r"\3-\1-\2"),
}
TIME_OF_DAY = Form("time", rf"(?:[01]?\d|2[0-3]){_MINUTES}")
JSON = Form("jsonb", r"(?s)[\[{].*", (), partial(_each, partial(json.loads, parse_constant=int)))


def time_forms(date_order: str | None) -> list[Rivals]:
    orders = [BY_DATE_ORDER[date_order]] if date_order else [*BY_DATE_ORDER.values()]
    return [
        *ISO_TIMES,
        *zip(_times(r"(\d{4})[-/](\d\d?)[-/](\d\d?)", r"\1-\2-\3")),
        *zip(*orders, strict=True),
        *zip(_times(rf"(\d\d?)[- ]({_MONTH})[- ](\d{{4}})", r"\3-\2-\1")),
        *zip(_times(rf"({_MONTH}) (\d\d?), (\d{{4}})", r"\3-\1-\2")),
    ]

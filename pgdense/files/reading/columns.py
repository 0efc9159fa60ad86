"""A column gets a type that every one of its values fits."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgdense.files.reading.forms import NUMBER, TEXT, Form, Rivals
from pgdense.files.reading.spool import Spool

MISSING = ("NA", "NULL", "#N/A", "\\N")  # as R, databases and spreadsheets write no value

_SAMPLE = 100  # cells
_SAFE_DIGITS = 15  # any decimal of so many survives a float
_TYPES = {
    "bool": "boolean",
    "int16": "smallint",
    "int32": "integer",
    "int64": "bigint",
    "float": "real",
    "double": "double precision",
    "date32[day]": "date",
    "time32[ms]": "time",
    "binary": "bytea",
}
# PostgreSQL refuses a value that is too large for any of these, and rounds none.
_INTEGERS = ("smallint", "integer", "bigint", "numeric")
_ALSO_FITS = {
    **dict.fromkeys(_INTEGERS[:-1], _INTEGERS),
    "double precision": ("numeric",),
    "date": ("timestamp",),
}


class Cell(NamedTuple):
    place: str  # such as line 7
    text: str

    def __str__(self) -> str:
        return f"{self.place} has {self.text[:40]!r}{'...' * (len(self.text) > 40)}"


class Column:
    def __init__(self, spool: Spool, position: int, header: str, name: str) -> None:
        self._spool, self.position, self.header, self.name = spool, position, header, name
        self.type = _TYPES.get(str(spool.types[position]), "text")
        self.form = TEXT
        self.missing: Sequence[str] = ()  # the texts that stand for NULL, unless it is text
        self._misfits: dict[Form, Cell | None] = {}

    def find(self, test: Callable[[pa.Array], pa.Array]) -> Cell | None:
        """Return the first cell that passes a test."""
        for lines, cells in self._spool.read(self.position):
            if (index := pc.index(test(cells), True).as_py()) >= 0:
                return Cell(f"{self._spool.unit} {lines[index]}", str(cells[index]))
        return None

    def batches(self) -> Iterator[pa.Array]:
        return (cells for _, cells in self._spool.read(self.position))

    @cached_property
    def is_empty(self) -> bool:
        return self.find(pc.is_valid) is None

    @cached_property
    def sample(self) -> pa.Array:
        """Return the first few cells that hold something."""
        present = (self._present(cells).drop_null() for cells in self.batches())
        return next(filter(len, present), pa.array([], pa.string()))[:_SAMPLE]

    def _present(self, cells: pa.Array) -> pa.Array:
        return pc.if_else(self.is_missing(cells), None, cells) if self.missing else cells

    def is_missing(self, cells: pa.Array) -> pa.Array:
        return pc.is_in(cells, pa.array(self.missing, pa.string()))

    def misfit(self, form: Form) -> Cell | None:
        if form not in self._misfits:
            self._misfits[form] = self.find(lambda c: pc.invert(form.fits(self._present(c))))
        return self._misfits[form]

    def fits(self, form: Form) -> bool:
        return bool(pc.all(form.fits(self.sample)).as_py()) and not self.misfit(form)

    def choose_form(self, forms: Sequence[Rivals]) -> str | None:
        """Take the first form that fits. If none does, return any reason worth giving."""
        for rivals in forms:
            fitting = [form for form in rivals if self.fits(form)]
            if len(fitting) > 1:
                return self._ambiguity(*fitting)
            if fitting:
                self.take(*fitting)
                return None
        return self._near_miss([form for rivals in forms for form in rivals])

    def take(self, form: Form) -> None:
        # Most columns need no rewriting, which is quicker to learn once than at each reading.
        rewritten = "|".join(f"(?:{old})" for old, _ in form.rewrites)
        if rewritten and not self.find(lambda cells: pc.match_substring_regex(cells, rewritten)):
            form = form._replace(rewrites=())
        if not self.find(self.is_missing):
            self.missing = ()
        self.form, self.type = form, form.type
        if form.type == NUMBER:
            if all(map(are_bigints, self._rewritten())):
                self.type = "bigint"
            else:
                self.type = "double precision" if self._are_floats else "numeric"

    def _ambiguity(self, one: Form, other: Form) -> str | None:
        def differ(cells: pa.Array) -> pa.Array:
            return pc.not_equal(one.rewrite(cells), other.rewrite(cells))

        if not (cell := self.find(differ)):
            self.take(one)
            return None
        readings = (form.rewrite(pa.array([cell.text]))[0].as_py() for form in (one, other))
        return f"{cell}, which may be {' or '.join(readings)}"

    def _near_miss(self, forms: Sequence[Form]) -> str | None:
        """Return the cell that spoils a form which most of the first cells have."""
        shares = {form: pc.mean(form.fits(self.sample)).as_py() or 0 for form in forms}
        cells = [self.misfit(form) for form in forms if shares[form] >= max(0.5, *shares.values())]
        # A form that gets further through the file is the likelier one.
        return max(map(str, cells), key=lambda cell: int(cell.split()[1]), default=None)

    @cached_property
    def _are_floats(self) -> bool:
        return all(map(_survive_as_floats, self._rewritten()))

    def _rewritten(self) -> Iterator[pa.Array]:
        return (self.values(cells).drop_null().cast(pa.string()) for cells in self.batches())

    def keep_type(self, type_: str) -> None:
        """Take the type that the column has in a table already, if that loses nothing."""
        is_text = type_ == "text" or type_.startswith("character varying")
        is_float = type_ == "double precision" and self.type in _INTEGERS and self._are_floats
        if is_text and self.type != "bytea":
            self.form, self.type = TEXT, type_
        elif is_float or self.is_empty or type_ in _ALSO_FITS.get(self.type, ()):
            self.type = type_

    def values(self, cells: pa.Array) -> pa.Array:
        """Return the cells in a form whose text PostgreSQL reads."""
        if pa.types.is_binary(cells.type):
            return pc.binary_join_element_wise("\\x", hexadecimal(cells), "")
        if pa.types.is_floating(cells.type) and self.type == "bigint":
            return cells.cast(pa.int64())
        return cells if self.form is TEXT else self.form.rewrite(self._present(cells))


def are_bigints(numbers: pa.Array) -> bool:
    try:
        numbers.cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return True


def _survive_as_floats(numbers: pa.Array) -> bool:
    """Return whether each number comes back from a float with the digits that it had."""
    is_long = pc.greater(pc.binary_length(numbers), _SAFE_DIGITS + 1)
    doubtful = numbers.filter(pc.or_(is_long, pc.match_substring_regex(numbers, r"[eE]|^\d{16}")))
    back = doubtful.cast(pa.float64()).cast(pa.string())
    differ = pc.not_equal(doubtful, back)
    return _digits(doubtful.filter(differ)).equals(_digits(back.filter(differ)))


def _digits(numbers: pa.Array) -> pa.Array:
    return pc.utf8_trim(pc.replace_substring_regex(numbers, "[eE].*|[-+.]", ""), "0")


def offsets(blobs: pa.Array) -> np.ndarray:
    """Return where each value starts in the array's last buffer, and where the last one ends."""
    return np.frombuffer(blobs.buffers()[1], np.int32, len(blobs) + 1, 4 * blobs.offset)


def hexadecimal(blobs: pa.Array) -> pa.Array:
    digits = pa.py_buffer(blobs.buffers()[2].hex())
    texts = pa.StringArray.from_buffers(len(blobs), pa.py_buffer(2 * offsets(blobs)), digits)
    return pc.if_else(pc.is_valid(blobs), texts, None)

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
_GIVE_DECIMAL = "Give decimal as . or , to say which is the decimal mark."
_GIVE_ORDER = "Give date_order as dmy or mdy to say whether the day or the month is first."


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
        self.reason: str | None = None  # why it is text, if that is worth saying
        self.remedy: str | None = None  # if an option would settle its type
        self.is_settled_by_option = False
        self.note: str | None = None  # for the summary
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

    def choose_form(self, forms: Sequence[Rivals]) -> None:
        """Take the first form that fits. If none does, note any reason worth giving."""
        for rivals in forms:
            if fitting := [form for form in rivals if self.fits(form)]:
                self.reason = self._ambiguity(*fitting) if len(fitting) > 1 else None
                if self.reason:
                    self.remedy = _GIVE_DECIMAL if fitting[0].type == NUMBER else _GIVE_ORDER
                else:
                    self.take(fitting[0])
                break
        else:
            self.reason = self._near_miss([form for rivals in forms for form in rivals])
        if self.reason:
            self.note = f"Column {self.name} is text, as {self.reason}. {self.remedy or ''}".strip()

    def take(self, form: Form) -> None:
        # Most columns need no rewriting, which is quicker to learn once than at each reading.
        rewritten = "|".join(f"(?:{old})" for old, _ in form.rewrites)
        if rewritten and not self.find(lambda cells: pc.match_substring_regex(cells, rewritten)):
            form = form._replace(rewrites=())
        if not self.find(self.is_missing):
            self.missing = ()
        self.form, self.type = form, form.type
        if form.type == NUMBER:
            if all(map(are_bigints, self.texts())):
                self.type = "bigint"
            else:
                self.type = "double precision" if self.survives_as(pa.float64()) else "numeric"

    def _ambiguity(self, one: Form, other: Form) -> str | None:
        def differ(cells: pa.Array) -> pa.Array:
            return pc.not_equal(one.rewrite(cells), other.rewrite(cells))

        if not (cell := self.find(differ)):
            return None
        readings = (form.rewrite(pa.array([cell.text]))[0].as_py() for form in (one, other))
        return f"{cell}, which may be {' or '.join(readings)}"

    def _near_miss(self, forms: Sequence[Form]) -> str | None:
        """Return the cell that spoils a form which most of the first cells have."""
        shares = {form: pc.mean(form.fits(self.sample)).as_py() or 0 for form in forms}
        cells = [self.misfit(form) for form in forms if shares[form] >= max(0.5, *shares.values())]
        # A form that gets further through the file is the likelier one.
        return max(map(str, cells), key=lambda cell: int(cell.split()[1]), default=None)

    def survives_as(self, float_: pa.DataType) -> bool:
        return all(_survive_as_floats(numbers, float_) for numbers in self.texts())

    def texts(self) -> Iterator[pa.Array]:
        """Yield the values that are present, as PostgreSQL will get them."""
        return (self.values(cells).drop_null().cast(pa.string()) for cells in self.batches())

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


def _survive_as_floats(numbers: pa.Array, float_: pa.DataType) -> bool:
    """Return whether each number comes back from a float with the digits that it had."""
    doubtful = numbers
    if float_ == pa.float64():
        is_long = pc.greater(pc.binary_length(numbers), _SAFE_DIGITS + 1)
        is_odd = pc.match_substring_regex(numbers, r"[eE]|^\d{16}")
        doubtful = numbers.filter(pc.or_(is_long, is_odd))
    back = doubtful.cast(float_).cast(pa.string())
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

"""A column of a table that is replaced keeps its type, if that loses nothing."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from pgdense.errors import SourceError
from pgdense.files.reading import forms
from pgdense.files.reading.columns import Column

_INTEGERS = {"smallint": pa.int16(), "integer": pa.int32(), "bigint": pa.int64()}
_FLOATS = {"real": pa.float32(), "double precision": pa.float64()}
_NUMBERS = (*_INTEGERS, *_FLOATS, "numeric")
_TIMES = ("date", "timestamp", "timestamptz")
_MOST_DIGITS = 76  # of a decimal in Arrow
_FORMS = {
    "uuid": forms.Form("uuid", r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    "time": forms.TIME_OF_DAY,
    "json": forms.JSON,
    "jsonb": forms.JSON,
}


def keep_type(column: Column, type_: str, is_coordinate: bool, is_in_use: bool) -> None:
    """Give a column the type that it has in the table, if its values fit that."""
    if type_ == column.type:
        return
    if type_ == "text" or type_.startswith("character varying"):
        # An option that settles how to read a column is a request to have it read.
        if column.type != "bytea" and (is_in_use or not column.is_settled_by_option):
            _keep_text(column, type_, is_coordinate)
    elif column.is_empty or (column.missing and not len(column.sample)):
        # With any form but that of text, a word such as NA is NULL.
        column.form, column.type, column.note = forms.Form(type_, ""), type_, None
    elif _fits(column, type_):
        column.type = type_
    elif column.type == "text":
        _refuse_or_parse(column, type_)


def _keep_text(column: Column, type_: str, is_coordinate: bool) -> None:
    if column.type != "text":
        column.note = f"Column {column.name} stays text, though it could be {column.type} now."
        if not is_coordinate:
            column.form = forms.TEXT
    column.type = "text"
    limit = re.search(r"\d+", type_)
    if not limit or all(
        (pc.max(pc.utf8_length(texts)).as_py() or 0) <= int(limit[0]) for texts in column.texts()
    ):
        column.type = type_


def _fits(column: Column, type_: str) -> bool:
    if column.type not in _NUMBERS:
        return (column.type, type_) in (("date", "timestamp"), ("jsonb", "json"))
    if type_ in _FLOATS:
        return column.survives_as(_FLOATS[type_])
    if type_ in _INTEGERS:
        if column.form.type == forms.NUMBER and column.type != "bigint":
            # pandas writes whole numbers so, once one of them is missing.
            if not column.fits(forms.WHOLE_WITH_POINT):
                return False
            column.form = forms.WHOLE_WITH_POINT
        return _are_exact(column, _INTEGERS[type_])
    if declared := re.fullmatch(r"numeric\((\d+),(\d+)\)", type_):
        digits, scale = map(int, declared.groups())
        return _are_exact(column, pa.decimal256(min(digits, _MOST_DIGITS), scale))
    return type_ == "numeric"


def _are_exact(column: Column, type_: pa.DataType) -> bool:
    try:
        for texts in column.texts():
            texts.cast(type_)
    except pa.ArrowInvalid:
        return False
    return True


def _refuse_or_parse(column: Column, type_: str) -> None:
    if type_ in _FORMS and column.fits(_FORMS[type_]):
        column.form, column.type, column.note = _FORMS[type_], type_, None
    elif type_.startswith(_TIMES) or (type_.startswith(_NUMBERS) and column.remedy):
        raise SourceError(
            f"column {column.name} is {type_} in the table, and would become text"
            + (f", as {column.reason}" if column.reason else ""),
            column.remedy or "Correct the file, or drop that column from the table first.",
        )

"""Encode rows in COPY's binary format."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Bytes, Flags
from pgdense.compute.pool import chunks

_ROWS_PER_CHUNK = 16_384


class FixedWidth(NamedTuple):
    values: Any
    present: Flags | None  # where it is not NULL
    width: int  # bytes
    texts: tuple[str, ...] = ()  # if the values are positions in these


def copy_chunks(columns: Sequence[FixedWidth]) -> Iterator[memoryview]:
    # Small chunks let the server take in one while the next is encoded.
    for start, stop in chunks(len(columns[0].values), _ROWS_PER_CHUNK):
        yield _encode(columns, slice(start, stop)).data


def _encode(columns: Sequence[FixedWidth], rows: slice) -> Bytes:
    """A tuple is a count of fields, then each field's size (-1 for NULL) and bytes.

    Each is laid out at its greatest length, and the bytes that it does not use are then left out.
    """
    fields = [_field(column, rows) for column in columns]
    parts = [np.array(len(fields), ">i2"), *(part for field in fields for part in field)]
    layout = np.dtype([("", part.dtype) for part in parts])
    tuples = np.empty(len(parts[-1]), layout)
    used = np.ones(tuples.nbytes, np.bool_)
    names = layout.names or ()
    for name, part in zip(names, parts, strict=True):
        tuples[name] = part
    for name, (sizes, values) in zip(names[2::2], fields, strict=True):
        if sizes.ndim:
            # Row n of this table has n bytes set, and the last, for NULL, has none.
            masks = np.tri(values.itemsize + 2, values.itemsize, -1, np.bool_)
            masks[-1] = False
            used.view(layout)[name] = masks.view(values.dtype).take(sizes)
    return tuples.view(np.uint8)[used]


def _field(column: FixedWidth, rows: slice) -> tuple[Any, Any]:
    values = column.values[rows]
    sizes: Any = column.width
    if column.texts:
        texts = np.array([text.encode() for text in column.texts])
        values, sizes = texts.take(values), np.strings.str_len(texts).take(values)
    else:
        values = values.astype(f">{'f' if values.dtype.kind == 'f' else 'i'}{column.width}")
    if column.present is not None and not column.present[rows].all():
        sizes = np.where(column.present[rows], sizes, -1)
    return np.asarray(sizes, ">i4"), values.view(f"V{values.itemsize}")

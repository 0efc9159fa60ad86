"""Encode rows in COPY's binary format."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Bytes, Flags, Ints, inline, kernel
from pgdense.compute.pool import chunks

_ROWS_PER_CHUNK = 16_384


class FixedWidth(NamedTuple):
    values: Any
    present: Flags | None  # where it is not NULL
    width: int  # bytes
    texts: tuple[str, ...] = ()  # if the values are positions in these, which one column may be


def copy_chunks(columns: Sequence[FixedWidth]) -> Iterator[memoryview]:
    text_field = next((index for index, column in enumerate(columns) if column.texts), -1)
    names = np.array([text.encode() for text in columns[text_field].texts or [" "]])
    texts, lengths = names.view(np.uint8).reshape(len(names), -1), np.strings.str_len(names)
    # Small chunks let the server take in one while the next is encoded.
    for start, stop in chunks(len(columns[0].values), _ROWS_PER_CHUNK):
        values, sizes = np.empty((2, len(columns), stop - start), np.int64)
        for field, column in enumerate(columns):
            own = column.values[start:stop]
            values[field] = own.view(np.int64) if own.dtype == np.float64 else own
            size = lengths[own] if column.texts else column.width
            sizes[field] = (
                size if column.present is None else np.where(column.present[start:stop], size, -1)
            )
        buffer = np.empty((stop - start) * (2 + 12 * len(columns) + texts.shape[1]), np.uint8)
        yield buffer[: _encode(values, sizes, text_field, texts, buffer)].data


@kernel
def _encode(values: Ints, sizes: Ints, text_field: int, texts: Bytes, out: Bytes) -> int:
    """A tuple is a count of fields, then each field's size (-1 for NULL) and bytes."""
    end = 0
    for row in range(values.shape[1]):
        end = _put(out, end, len(values), 2)
        for field in range(len(values)):
            value, size = values[field, row], sizes[field, row]
            end = _put(out, end, size, 4)
            if field == text_field:
                for index in range(size):
                    end = _put(out, end, texts[value, index], 1)
            else:
                end = _put(out, end, value, max(size, 0))
    return end


@inline
def _put(out: Bytes, position: int, value: int, size: int) -> int:
    for index in range(size):
        out[position + index] = value >> 8 * (size - 1 - index) & 0xFF
    return position + size

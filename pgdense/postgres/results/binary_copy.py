"""Encodes labels in COPY's binary format."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pgdense.algorithms.labels import ROLES
from pgdense.compute.kernels import Bytes, Ints, inline, kernel
from pgdense.compute.pool import chunks

_ROWS_PER_CHUNK = 16_384
_ROLE_FIELD = 2


def copy_chunks(
    keys: Ints,
    clusters: Ints,
    roles: Bytes,
    key_bytes: int,
    more: Sequence[tuple[Any, Any]] = (),
    widths: Sequence[int] = (),
) -> Iterator[memoryview]:
    """`more` has further columns of 64-bit values, each with where it is not NULL."""
    names = np.array([role.encode() for role in ROLES])
    texts, lengths = names.view(np.uint8).reshape(len(ROLES), -1), np.strings.str_len(names)
    # Small chunks let the server take in one while the next is encoded.
    for start, stop in chunks(len(keys), _ROWS_PER_CHUNK):
        part = slice(start, stop)
        values: list[Any] = [
            keys[part],
            clusters[part],
            roles[part],
            *(each[part].view(np.int64) for each, _ in more),
        ]
        sizes = [
            np.full(stop - start, key_bytes),
            np.where(values[1] < 0, -1, 4),
            lengths[values[2]],
        ]
        sizes += [
            np.where(present[part], width, -1)
            for (_, present), width in zip(more, widths, strict=True)
        ]
        buffer = np.empty((stop - start) * (2 + 12 * len(values)), np.uint8)
        yield buffer[: _encode(np.array(values), np.array(sizes), texts, buffer)].data


@kernel
def _encode(values: Ints, sizes: Ints, texts: Bytes, out: Bytes) -> int:
    """A tuple is a count of fields, then each field's size (-1 for NULL) and bytes."""
    end = 0
    for row in range(values.shape[1]):
        end = _put(out, end, len(values), 2)
        for field in range(len(values)):
            value, size = values[field, row], sizes[field, row]
            end = _put(out, end, size, 4)
            if field == _ROLE_FIELD:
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

"""Rank a uuid or a text key in memory, which spares the database a sort and a copy of the rows.

PostgreSQL orders uuids, and text under the collation "C", by their bytes. So the ranks are the same
that it would give.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgdense.compute.kernels import Bytes, Ints
from pgdense.postgres.catalog import Column
from pgdense.postgres.packing import packed

Keys = NDArray[Any]  # uuids as raw bytes, or texts padded with zeros, which no text can hold

_LONGEST_TEXT = 64  # bytes; each key takes the room of the longest
_WIDTHS = {"uuid": 16, "text": _LONGEST_TEXT, "varchar": _LONGEST_TEXT}
_END = 1  # the byte that follows each text


def key_width(key: Sequence[Column]) -> int:
    """Return the most bytes that one key takes in memory, or 0 if only PostgreSQL can rank it."""
    return _WIDTHS.get(key[0].base, 0) if len(key) == 1 else 0


def packed_keys(key: Column, value: str) -> str:
    if key.base == "uuid":
        return packed(f"uuid_send({value})")
    fits = f"octet_length({value}) <= {_LONGEST_TEXT}"
    # A key that is left out adds an end, like one that holds that byte, so neither goes unnoticed.
    texts = f"string_agg(CASE WHEN {fits} THEN {value} ELSE chr({_END}) END, chr({_END}))"
    return f"convert_to({texts} || chr({_END}), getdatabaseencoding())"


def hashed_key(key: Column, value: str) -> str:
    if key.base == "uuid":
        return f"uuid_hash_extended({value}, 0)"
    return f"""hashtextextended({value} COLLATE "C", 0)"""


def sort_keys(key: Column, data: bytes | None, count: int) -> tuple[Keys, Ints] | None:
    """Return the keys in order and their positions, unless one is NULL, repeated or too long."""
    matrix = _as_matrix(key, np.frombuffer(data or b"", np.uint8), count)
    if matrix is None:
        return None
    kind = "V" if key.base == "uuid" else "S"
    order = _order(matrix)
    return (
        None
        if order is None
        else (matrix.view(f"{kind}{matrix.shape[1]}").ravel().take(order), order)
    )


def decoded_key(key: Column, keys: str, width: int, position: str) -> str:
    """Return SQL for the key at a position, from 0, in a bytea that holds some `Keys`."""
    data = f"substr({keys}, {position} * {width} + 1, {width})"
    if key.base == "uuid":
        return f"encode({data}, 'hex')::uuid"
    text = f"convert_from(btrim({data}, decode('00', 'hex')), getdatabaseencoding())"
    return f"({text} COLLATE {key.collation})"


def _as_matrix(key: Column, data: Bytes, count: int) -> Bytes | None:
    if key.base == "uuid":
        return data.reshape(count, 16) if len(data) == 16 * count else None
    lengths = np.diff(np.flatnonzero(data == _END), prepend=-1) - 1
    if len(lengths) != count:
        return None
    width = max(int(lengths.max(initial=0)), 1)
    matrix = np.zeros((count, width), np.uint8)
    is_used = np.tri(width + 1, width, -1, np.bool_).take(lengths, axis=0)
    matrix[is_used] = data[data != _END]
    return matrix


def _order(matrix: Bytes) -> Ints | None:
    """Sort by the first eight bytes that vary, and then only the ties by the rest."""
    varying = (c for c in range(matrix.shape[1]) if (matrix[:, c] != matrix[:1, c]).any())
    heads = np.zeros((len(matrix), 8), np.uint8)
    for place, column in zip(range(7, -1, -1), varying, strict=False):
        heads[:, place] = matrix[:, column]
    numbers = heads.view("<u8").ravel()
    order = np.argsort(numbers)
    is_tied = np.diff(numbers[order]) == 0
    tied = (
        np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
        if is_tied.any()
        else order[:0]
    )
    whole = matrix[order[tied]].view(f"S{matrix.shape[1]}").ravel()
    among_tied = np.argsort(whole)
    order[tied], whole = order[tied[among_tied]], whole[among_tied]
    return None if (whole[1:] == whole[:-1]).any() else order

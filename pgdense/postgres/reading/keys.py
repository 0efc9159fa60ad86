"""Rank a uuid or a text key in memory, which spares the database a sort and a copy of the rows.

PostgreSQL orders uuids, and text under the collation "C", by their bytes. So the ranks are the same
that it would give.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pgdense.compute.kernels import Ints
from pgdense.postgres.catalog import Column
from pgdense.postgres.packing import packed

Keys = NDArray[np.bytes_]  # the bytes of uuids, or of texts padded with zeros, which none can hold

_LONGEST_TEXT = 64  # bytes; each key takes the room of the longest
_WIDTHS = {"uuid": 16, "text": _LONGEST_TEXT, "varchar": _LONGEST_TEXT}
_END = 1  # the byte that follows each text


def key_width(key: Sequence[Column]) -> int:
    """Return the most bytes that one key takes in memory, or 0 if only PostgreSQL can rank it."""
    # A domain would check its values again as they are written, and old ones may not pass.
    return _WIDTHS.get(key[0].base, 0) if len(key) == 1 and key[0].type == key[0].base_type else 0


def fits_in_memory(key: Column, value: str) -> str:
    """Return a condition on one key. It is NULL for NULL."""
    if key.base == "uuid":
        return f"{value} IS NOT NULL"
    has_no_end = f"""strpos({value} COLLATE "C", chr({_END})) = 0"""
    return f"octet_length({value}) <= {_LONGEST_TEXT} AND {has_no_end}"


def packed_keys(key: Column, value: str) -> str:
    """Return an aggregate for `unpack_keys`. A text that does not fit comes as one too long."""
    if key.base == "uuid":
        return packed(f"uuid_send({value})")
    too_long = f"repeat('?', {_LONGEST_TEXT + 1})"
    text = f"CASE WHEN {fits_in_memory(key, value)} THEN {value} ELSE {too_long} END"
    return f"convert_to(string_agg({text}, chr({_END})) || chr({_END}), getdatabaseencoding())"


def unpack_keys(key: Column, packed_bytes: bytes | None) -> Keys:
    if key.base == "uuid":
        return np.frombuffer(packed_bytes or b"", "S16")
    data = np.frombuffer(packed_bytes or b"", np.uint8)
    lengths = np.diff(np.flatnonzero(data == _END), prepend=-1) - 1
    width = max(int(lengths.max(initial=0)), 1)
    matrix = np.zeros((len(lengths), width), np.uint8)
    matrix[np.tri(width + 1, width, -1, np.bool_).take(lengths, axis=0)] = data[data != _END]
    return matrix.view(f"S{width}").ravel()


def hashed_key(key: Column, value: str) -> str:
    if key.base == "uuid":
        return f"uuid_hash_extended({value}, 0)"
    return f"""hashtextextended({value} COLLATE "C", 0)"""


def key_order(keys: Keys, count: int) -> Ints | None:
    """Return the positions that sort so many keys, unless one is NULL, repeated or too long.

    It sorts by the first eight bytes that vary, and then only the ties by the rest.
    """
    if len(keys) != count or keys.itemsize > _LONGEST_TEXT:
        return None
    columns, heads = (
        keys.view(np.uint8).reshape(-1, keys.itemsize).T,
        np.zeros((count, 8), np.uint8),
    )
    varying = (column for column in columns if (column != column[:1]).any())
    for place, column in zip(range(7, -1, -1), varying, strict=False):
        heads[:, place] = column
    numbers = heads.view("<u8").ravel()
    order = np.argsort(numbers)
    firsts = np.flatnonzero(np.diff(numbers[order]) == 0)
    tied = np.union1d(firsts, firsts + 1)
    order[tied] = order[tied[np.argsort(keys[order[tied]])]]
    return None if (keys[order[firsts]] == keys[order[firsts + 1]]).any() else order


def ranks_among(in_order: Keys, keys: Keys) -> Ints:
    """Return the rank of each key, from 1, or 0 if it is not among those `in_order`."""
    if np.array_equal(in_order, keys):
        return np.arange(1, len(keys) + 1)
    if not len(in_order):
        return np.zeros(len(keys), np.int64)
    ranks = np.searchsorted(in_order, keys, "right")
    return np.where(in_order[ranks - 1] == keys, ranks, 0)


def decoded_key(key: Column, keys: str, width: int, position: str) -> str:
    """Return SQL for the key at a position, from 0, in a bytea that holds some `Keys`."""
    data = f"substr({keys}, {position} * {width} + 1, {width})"
    if key.base == "uuid":
        return f"encode({data}, 'hex')::uuid"
    text = f"convert_from(btrim({data}, decode('00', 'hex')), getdatabaseencoding())"
    return f"({text} COLLATE {key.collation})"

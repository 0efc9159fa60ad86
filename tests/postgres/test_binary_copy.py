"""Rows are encoded as PostgreSQL's own send functions would."""

import struct

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pgdense.postgres.results.binary_copy import FixedWidth, copy_chunks

TEXTS = ("core", "border", "é")
ROW = st.tuples(
    st.integers(-(2**15), 2**15 - 1),
    st.none() | st.integers(0, 2**31 - 1),
    st.sampled_from(TEXTS),
    st.none() | st.floats(allow_nan=False),
    st.none() | st.booleans(),
)


def field(code, value):
    if value is None:
        return struct.pack(">i", -1)
    data = struct.pack(f">{code}", value) if code else value.encode()
    return struct.pack(">i", len(data)) + data


@given(st.lists(ROW, min_size=1))
def test_each_tuple_is_its_fields_in_turn(rows):
    keys, ids, texts, floats, flags = zip(*rows, strict=True)

    def column(values, kind, width):
        present = np.array([value is not None for value in values])
        return FixedWidth(np.array([0 if v is None else v for v in values], kind), present, width)

    columns = [
        FixedWidth(np.array(keys), None, 2),
        column(ids, np.int64, 4),
        FixedWidth(np.array([TEXTS.index(text) for text in texts], np.uint8), None, 8, TEXTS),
        column(floats, np.float64, 8),
        column(flags, np.int64, 1),
    ]
    tuples = [b"\0\5" + b"".join(map(field, ["h", "i", "", "d", "?"], row)) for row in rows]
    assert b"".join(copy_chunks(columns)) == b"".join(tuples)

"""Turn the values of the `group_by` columns into integers, and back."""

import json
import zlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np

from pgdense.compute.kernels import Ints
from pgdense.postgres.catalog import INTEGER_BYTES, Column
from pgdense.postgres.packing import unpack
from pgdense.postgres.session import Session, as_json

# Types whose values are equal only if their texts are.
_EQUAL_AS_TEXT = (*INTEGER_BYTES, "text", "varchar", "bool", "uuid", "date", "timestamp")
# JSON writes times in ISO, whatever DateStyle says.
_SAFER_AS_JSON = (*INTEGER_BYTES, "date", "timestamp", "timestamptz")


class Groups:
    """Each distinct text of a group gets a code when it is first read. Codes never change."""

    def __init__(self, session: Session, columns: Sequence[Column]) -> None:
        self._session, self._columns = session, columns
        self._codes: dict[object, int] = defaultdict(count().__next__)

    def aggregates(self) -> list[str]:
        return [
            f"json_agg(group_{index}{'' if column.base in _SAFER_AS_JSON else '::text'})::text"
            for index, column in enumerate(self._columns)
        ]

    def encode(self, aggregated: Sequence[str | None]) -> Ints | None:
        if not self._columns:
            return None
        columns = [json.loads(text or "[]") for text in aggregated]
        values = columns[0] if len(columns) == 1 else zip(*columns, strict=True)
        return np.fromiter(map(self._codes.__getitem__, values), np.int64, len(columns[0]))

    def merged(self, codes: Ints | None) -> Ints | None:
        """Give one code to all the values that GROUP BY holds equal, such as 1.0 and 1.00."""
        if codes is None or all(c.base in _EQUAL_AS_TEXT and c.bytewise for c in self._columns):
            return codes
        values = ", ".join(self.decoders("group_value"))
        ranks = self._session.value(
            "SELECT string_agg(int8send(rank), '' ORDER BY code) FROM ("
            f" SELECT code, dense_rank() OVER (ORDER BY {values}) AS rank"
            " FROM jsonb_array_elements($1::jsonb) WITH ORDINALITY AS t(group_value, code)"
            ") AS ranked",
            as_json(self.group_values()),
        )
        return np.unique(unpack(ranks, ">i8"), return_inverse=True)[1][codes]

    def group_values(self) -> list[object]:
        """Return the value of each code."""
        return list(self._codes)

    def decoders(self, group_value: str) -> list[str]:
        """Return SQL for each column's value, from a jsonb expression that holds one group."""
        width = len(self._columns)
        paths = ["{}"] if width == 1 else [f"{{{index}}}" for index in range(width)]
        return [
            f"({group_value} #>> '{path}')::{column.type}"
            + (f" COLLATE {column.collation}" if column.collation else "")
            for path, column in zip(paths, self._columns, strict=True)
        ]


def group_hashes(group_values: Sequence[object]) -> Ints:
    return np.array([zlib.crc32(repr(value).encode()) for value in group_values], np.int64)

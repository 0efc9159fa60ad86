"""Loads arrays into result tables, in bulk."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pgdense.algorithms.labels import ROLES, Labels
from pgdense.db.layout import RUN, Layout, column_list
from pgdense.db.selection import Selection, array_literal
from pgdense.db.session import as_json
from pgdense.db.source import INTEGER_BYTES
from pgdense.kernels import Bytes, Ints, chunks, inline, kernel
from pgdense.outlines.summary import Summary
from pgdense.rows import Rows

_ROWS_PER_COPY_CHUNK = 16_384
_ROWS_PER_STATEMENT = 2_000_000
_CLUSTERS_PER_STATEMENT = 250_000


class Writer:
    def __init__(self, selection: Selection) -> None:
        self._selection, self._keys = selection, selection.keys
        self._session, self._source = selection.session, selection.source

    def labels(self, table: str, layout: Layout, rows: Rows, labels: Labels) -> None:
        target = f"{table} ({column_list(layout.fields)})"
        if self._source.integer_key and self._session.can_copy:
            key_bytes = INTEGER_BYTES[self._source.key[0].base]
            self._session.copy(target, copy_chunks(rows.keys, key_bytes, labels))
            return
        role = f"('{{{','.join(ROLES)}}}'::text[])[get_byte($2, (position - 1)::int) + 1]"
        for start, stop in chunks(len(rows), _ROWS_PER_STATEMENT):
            parameters: list[str | bytes] = [
                array_literal(labels.cluster[start:stop]),
                labels.role[start:stop].tobytes(),
            ]
            if self._source.integer_key:
                parameters.append(array_literal(rows.keys[start:stop]))
                labelled = (
                    "SELECT unnest($3::int8[]) AS key_0, unnest($1::int4[]) AS cluster,"
                    f" generate_series(1, {stop - start}) AS position"
                )
            else:
                # Ranks are consecutive, so a staged row finds its label by subscript.
                labelled = (
                    f"SELECT {self._keys}, (SELECT $1::int4[])[rank - {start}] AS cluster,"
                    f" rank - {start} AS position FROM {self._selection.sql}"
                    f" WHERE rank > {start} AND rank <= {stop}"
                )
            self._session.query(
                f"INSERT INTO {target} SELECT {self._keys}, nullif(cluster, -1), {role}"
                f" FROM ({labelled}) AS labelled",
                *parameters,
            )

    def clusters(self, table: str, layout: Layout, rows: Rows, summary: Summary) -> None:
        for start, stop in chunks(len(summary.sizes), _CLUSTERS_PER_STATEMENT):
            self._clusters(table, layout, rows, summary, slice(start, stop))

    def _clusters(
        self, table: str, layout: Layout, rows: Rows, summary: Summary, part: slice
    ) -> None:
        source, srid = self._source, self._selection.srid or 0
        parameters: list[str | bytes] = []
        unnested: list[str] = []

        def column(sql_type: str, values: Any) -> str:
            parameters.append(array_literal(values))
            unnested.append(f"unnest(${len(parameters)}::{sql_type}[]) AS c{len(parameters)}")
            return f"c{len(parameters)}"

        def geometries(wkb: Any) -> str:
            lengths = np.fromiter(map(len, wkb), np.int64, len(wkb))
            first, length = column("int4", lengths.cumsum() - lengths + 1), column("int4", lengths)
            parameters.append(b"".join(wkb))
            piece = f"substr(${len(parameters)}::bytea, {first}, {length})"
            return f"{source.postgis}.ST_GeomFromWKB(nullif({piece}, ''), {srid})"

        representatives = summary.representatives[part]
        rank = column("int8", rows.keys[representatives])
        values = [
            column("int4", np.arange(part.start, part.stop) + 1),
            column("int8", summary.sizes[part]),
            geometries(summary.centres[part]),
            geometries(summary.outlines[part]),
            f"nullif({column('float8', summary.areas[part])}, 'NaN')",
            rank if source.integer_key else self._keys,
        ]
        if summary.weights is not None:
            values.append(column("float8", summary.weights[part]))
        if rows.groups is not None:
            parameters.append(
                as_json(self._selection.groups.spellings(rows.groups[representatives]))
            )
            unnested.append(f"jsonb_array_elements(${len(parameters)}::jsonb) AS spelling")
            values += self._selection.groups.decoders("spelling")
        keys = (
            "" if source.integer_key else f"JOIN {self._selection.sql} ON rank = {rank} ORDER BY 1"
        )
        self._session.query(
            f"INSERT INTO {table} ({column_list(layout.fields)}) SELECT {', '.join(values)}"
            f" FROM (SELECT {', '.join(unnested)}) AS clusters {keys}",
            *parameters,
        )

    def record(self, table: str, record: Mapping[str, Any]) -> None:
        columns = column_list(RUN.fields)
        self._session.query(
            f"INSERT INTO {table} ({columns})"
            f" SELECT {columns} FROM jsonb_populate_record(NULL::{table}, $1::jsonb)",
            as_json(record),
        )


def copy_chunks(keys: Ints, key_bytes: int, labels: Labels) -> Iterator[memoryview]:
    roles = np.array([role.encode() for role in ROLES])
    texts, lengths = roles.view(np.uint8).reshape(len(ROLES), -1), np.strings.str_len(roles)
    # Small chunks let the server take in one while the next is encoded.
    for start, stop in chunks(len(keys), _ROWS_PER_COPY_CHUNK):
        part = slice(start, stop)
        buffer = np.empty((stop - start) * (18 + key_bytes + roles.itemsize), np.uint8)
        size = _encode(
            keys[part], key_bytes, labels.cluster[part], labels.role[part], texts, lengths, buffer
        )
        yield buffer[:size].data


@kernel
def _encode(
    keys: Ints,
    key_bytes: int,
    clusters: Ints,
    roles: Bytes,
    texts: Bytes,
    lengths: Ints,
    out: Bytes,
) -> int:
    """COPY's binary tuples: a count of fields, then each field's length (-1 for NULL) and bytes."""
    end = 0
    for row in range(len(keys)):
        end = _put(out, end, 3, 2)
        end = _put(out, _put(out, end, key_bytes, 4), keys[row], key_bytes)
        if clusters[row] < 0:
            end = _put(out, end, -1, 4)
        else:
            end = _put(out, _put(out, end, 4, 4), clusters[row], 4)
        end = _put(out, end, lengths[roles[row]], 4)
        for index in range(lengths[roles[row]]):
            end = _put(out, end, texts[roles[row], index], 1)
    return end


@inline
def _put(out: Bytes, position: int, value: int, size: int) -> int:
    for index in range(size):
        out[position + index] = value >> 8 * (size - 1 - index) & 0xFF
    return position + size

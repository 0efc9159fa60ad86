"""Loads arrays into result tables, in bulk."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pgdense.algorithms.identities import CHANGES as CHANGE_NAMES
from pgdense.algorithms.identities import Changes
from pgdense.algorithms.labels import ROLES, Nodes
from pgdense.db.reading.selection import Selection, array_literal
from pgdense.db.reading.source import INTEGER_BYTES
from pgdense.db.results.binary_copy import copy_chunks
from pgdense.db.results.layout import CHANGES, TREE, Layout, column_list
from pgdense.db.session import as_json
from pgdense.db.times import from_seconds
from pgdense.kernels import Bytes, Ints, chunks
from pgdense.outlines.summary import Summary, Wkb

_ROWS_PER_STATEMENT = 2_000_000


class Writer:
    def __init__(self, selection: Selection) -> None:
        self._selection, self._keys = selection, selection.keys
        self._session, self._source = selection.session, selection.source

    def labels(self, table: str, layout: Layout, columns: Mapping[str, Any]) -> None:
        """Load labels or memberships. `columns` has key, in order, and the layout's other fields.

        A negative integer, or a float that is not finite, stands for NULL. Of a predecessor,
        `columns` has the position.
        """
        keys, source = columns["key"], self._source
        target = f"{table} ({column_list(layout.fields)})"
        further = [field.name for field in layout.fields[len(source.key) + 2 :]]
        names = [name for name in further if not name.startswith("predecessor")]
        has_predecessor = len(names) < len(further)
        values: list[tuple[Any, Any]] = []  # each with where it is present
        for name in names + ["predecessor"] * has_predecessor:
            column = columns.get(name, np.full(len(keys), -1))  # absent if every row was skipped
            present = np.isfinite(column) if column.dtype.kind == "f" else column >= 0
            values.append((keys[column] if name == "predecessor" else column, present))
        labels = (keys, columns["cluster_id"], columns["role"])
        if source.integer_key and self._session.can_copy:
            key_bytes = INTEGER_BYTES[source.key[0].base]
            widths = [8] * (len(values) - has_predecessor) + [key_bytes] * has_predecessor
            self._session.copy(target, copy_chunks(*labels, key_bytes, values, widths))
            return
        for start, stop in chunks(len(keys), _ROWS_PER_STATEMENT // (1 + len(values))):
            part = slice(start, stop)
            some = [(column[part], present[part]) for column, present in values]
            self._insert_labels(target, *(each[part] for each in labels), some, has_predecessor)  # type: ignore[call-arg]

    def _insert_labels(
        self,
        target: str,
        keys: Ints,
        clusters: Ints,
        roles: Bytes,
        values: list[tuple[Any, Any]],
        has_predecessor: bool,
    ) -> None:
        parameters: list[str | bytes] = [roles.tobytes()]
        unnested = [f"generate_series(0, {len(keys) - 1}) AS position"]

        def column(array: Any, present: Any = None) -> str:
            parameters.append(array_literal(array, present))
            typed = f"${len(parameters)}::{'float8' if array.dtype.kind == 'f' else 'int8'}[]"
            unnested.append(f"unnest({typed}) AS c{len(parameters)}")
            return f"c{len(parameters)}"

        outer, joins = [column(keys), f"nullif({column(clusters)}, -1)"], ""
        outer.append(f"('{{{','.join(ROLES)}}}'::text[])[get_byte($1, position) + 1]")
        outer += [column(*each) for each in values]
        if not self._source.integer_key:
            staged, names = self._selection.sql, self._keys.split(", ")
            joins = f"JOIN {staged} AS own ON own.rank = {outer[0]}"
            joins += f" AND own.rank BETWEEN {keys[0]} AND {keys[-1]}"
            outer[:1] = [f"own.{name}" for name in names]
            if has_predecessor:
                joins += f" LEFT JOIN {staged} AS earlier ON earlier.rank = {outer.pop()}"
                outer += [f"earlier.{name}" for name in names]
        self._session.query(
            f"INSERT INTO {target} SELECT {', '.join(outer)}"
            f" FROM (SELECT {', '.join(unnested)}) AS labelled {joins}",
            *parameters,
        )

    def tree(self, table: str, nodes: Nodes, ids: Ints) -> None:
        """`ids` has the cluster that each node became, or a negative number."""
        ids = np.append(ids, np.full(len(nodes.parent), -1))[: len(nodes.parent)]
        columns = [
            ("int4", np.arange(len(nodes.parent)) + 1, None),
            ("int4", nodes.parent + 1, nodes.parent >= 0),
            ("float8", nodes.high, np.isfinite(nodes.high)),
            ("float8", nodes.low, None),
            ("int8", nodes.size, None),
            ("float8", nodes.stability, ~np.isnan(nodes.stability)),
            ("bool", nodes.selected, None),
            ("int4", ids, ids > 0),
        ]
        self._insert_arrays(table, TREE, columns)

    def changes(self, table: str, changes: Changes) -> None:
        columns = [
            ("int4", changes.cluster_id, None),
            ("text", np.array(CHANGE_NAMES)[changes.change], None),
            ("int4", changes.other_id, changes.other_id >= 0),
            ("int8", changes.size, changes.size >= 0),
            ("int8", changes.previous_size, changes.previous_size >= 0),
        ]
        self._insert_arrays(table, CHANGES, columns)

    def _insert_arrays(
        self, table: str, layout: Layout, columns: Sequence[tuple[str, Any, Any]]
    ) -> None:
        """Each column has its type, its values, and where those are not NULL."""
        unnested = ", ".join(f"unnest(${n}::{each[0]}[])" for n, each in enumerate(columns, 1))
        self._session.query(
            f"INSERT INTO {table} ({column_list(layout.fields)}) SELECT {unnested}",
            *(array_literal(values, present) for _, values, present in columns),
        )

    def clusters(self, table: str, layout: Layout, summary: Summary) -> None:
        source, srid = self._source, self._selection.srid or 0
        parameters: list[str | bytes] = []
        unnested: list[str] = []

        def column(sql_type: str, values: Any) -> str:
            parameters.append(array_literal(values))
            unnested.append(f"unnest(${len(parameters)}::{sql_type}[]) AS c{len(parameters)}")
            return f"c{len(parameters)}"

        def geometries(wkb: Wkb) -> str:
            lengths = wkb.lengths
            first, length = column("int4", lengths.cumsum() - lengths + 1), column("int4", lengths)
            parameters.append(wkb.data)
            piece = f"substr(${len(parameters)}::bytea, {first}, {length})"
            return f"{source.postgis}.ST_GeomFromWKB(nullif({piece}, ''), {srid})"

        rank = column("int8", summary.representatives)
        values = [
            column("int4", summary.ids),
            column("int8", summary.sizes),
            geometries(summary.centres),
            geometries(summary.outlines),
            f"nullif({column('float8', summary.areas)}, 'NaN')",
            rank if source.integer_key else self._keys,
        ]
        for name, facts in summary.facts.items():
            value = f"nullif({column('float8', facts)}, 'NaN')"
            is_time = name in ("started_at", "ended_at")
            values.append(from_seconds(source.measures["time"], value) if is_time else value)
        if source.groups:
            parameters.append(as_json(summary.groups))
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

    def records(self, table: str, layout: Layout, records: Sequence[Mapping[str, Any]]) -> None:
        columns = column_list(layout.fields)
        self._session.query(
            f"INSERT INTO {table} ({columns})"
            f" SELECT {columns} FROM jsonb_populate_recordset(NULL::{table}, $1::jsonb)",
            as_json(records),
        )

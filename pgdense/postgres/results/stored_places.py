"""Read where and when the stored clusters lay, and in which groups."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgdense.compute.kernels import Floats, Ints
from pgdense.postgres.packing import array_literal, packed, packed_floats, unpack
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.results.layout import Layout
from pgdense.postgres.results.stored import StoredResult
from pgdense.postgres.session import as_json, select_list
from pgdense.postgres.times import TIME_TYPES
from pgdense.spec.tables import GROUP, TIME


class StoredPlaces:
    """Groups and times count as far as both the stored clusters and the layout have them."""

    def __init__(self, earlier: StoredResult, selection: Selection, layout: Layout) -> None:
        self._selection, self._table = selection, earlier.part("clusters")
        added = earlier.existing.user_columns("clusters")
        own = self._own = {c.name: c for c in self._table.columns if c not in added}
        self.has_centres = "centre" in own
        self.has_heights = self.has_centres and "(PointZ" in own["centre"].type
        times = layout.of_type(TIME)
        self.times = times if all(field.name in own for field in times) else []
        grouped_by = earlier.record["parameters"].get("group_by") or ()
        groups, decoders = selection.source.groups, selection.groups.decoders("given.value")
        self._groups = [
            (f"old.{field.sql}", value)
            if own[field.name].base == column.base
            else (f"old.{field.sql}::text", f"({value})::text")
            for field, column, value in zip(layout.of_type(GROUP), groups, decoders, strict=True)
            if column.name in grouped_by and field.name in own
        ]

    def _rows(self) -> str:
        """Return the clusters whose ids are $1, each with its position n. One may be all NULL."""
        return (
            "unnest($1::int4[]) WITH ORDINALITY AS wanted(id, n)"
            f" LEFT JOIN {self._table.only} AS old ON old.cluster_id = wanted.id"
        )

    def read(self, ids: Ints) -> tuple[Any, Any, Floats]:
        """Return each cluster's centre and outline, as lengths and WKB, and its times."""
        postgis, values, aggregates = self._selection.source.postgis, [], []
        for index, name in enumerate(("centre", "outline")):
            wkb = f"{postgis}.ST_AsBinary(old.{name})" if name in self._own else "NULL::bytea"
            values.append(wkb)
            length = f"int8send(coalesce(length(column_{index}), 0))"
            aggregates += [packed(f"column_{index}"), packed(length)]
        for column in (self._own[field.name] for field in self.times):
            value, is_time = f"old.{column.sql}", column.base in TIME_TYPES
            values.append(f"date_part('epoch', {value})" if is_time else f"{value}::float8")
        aggregates.append(packed_floats("column_2", "column_3") if self.times else "NULL::bytea")
        rows = f"(SELECT {select_list(values)} FROM {self._rows()} ORDER BY n OFFSET 0) AS rows"
        *shapes, times = self._selection.session.aggregate(aggregates, rows, array_literal(ids))
        centres, outlines = ((shapes[at] or b"", unpack(shapes[at + 1], ">i8")) for at in (0, 2))
        return centres, outlines, unpack(times, ">f8").reshape(len(ids), len(self.times))

    def ask_groups(self, ids: Ints, others: Sequence[object]) -> Callable[[], Ints]:
        """Ask for a code for each cluster's group, and then for each of some other groups."""
        if not self._groups:
            return lambda: np.zeros(len(ids) + len(others), np.int64)
        old, new = map(select_list, zip(*self._groups, strict=True))
        order = ", ".join(f"column_{index}" for index in range(len(self._groups)))
        reply = self._selection.session.ask(
            "SELECT string_agg(int8send(code), '' ORDER BY n) FROM ("
            f" SELECT n, dense_rank() OVER (ORDER BY {order}) AS code FROM ("
            f"  SELECT n, {old} FROM {self._rows()} UNION ALL SELECT {len(ids)} + n, {new}"
            "   FROM jsonb_array_elements($2::jsonb) WITH ORDINALITY AS given(value, n)"
            ") AS groups) AS coded",
            array_literal(ids),
            as_json(others),
        )
        return lambda: unpack(reply()[0][0], ">i8")

"""Loads the clusters, the tree, the changes and the record into their tables, in bulk."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pgdense.algorithms.identities import CHANGES as CHANGE_NAMES
from pgdense.algorithms.identities import Changes
from pgdense.algorithms.labels import Nodes
from pgdense.compute.kernels import Ints
from pgdense.compute.pool import chunks
from pgdense.geometry.outlines.summary import Summary, Wkb
from pgdense.postgres.catalog import Column
from pgdense.postgres.packing import array_literal
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.results.refill import Target
from pgdense.postgres.session import as_json
from pgdense.postgres.times import from_seconds

_ROWS_PER_STATEMENT = 500_000


def write_tree(target: Target, nodes: Nodes | None, ids: Ints) -> None:
    """`ids` has the cluster that each node became, or a negative number."""
    count = len(nodes.parent) if nodes else 0
    if target.old:
        target.delete_later(f"node > {count}")
    if not nodes:
        return
    ids = np.append(ids, np.full(count, -1))[:count]
    columns = [
        ("int4", np.arange(count) + 1, None),
        ("int4", nodes.parent + 1, nodes.parent >= 0),
        ("float8", nodes.high, np.isfinite(nodes.high)),
        ("float8", nodes.low, None),
        ("int8", nodes.size, None),
        ("float8", nodes.stability, ~np.isnan(nodes.stability)),
        ("bool", nodes.selected, None),
        ("int4", ids, ids > 0),
    ]
    _write_arrays(target, columns)


def write_changes(target: Target, changes: Changes) -> None:
    columns = [
        ("int4", changes.cluster_id, None),
        ("text", np.array(CHANGE_NAMES)[changes.change], None),
        ("int4", changes.other_id, changes.other_id >= 0),
        ("int8", changes.size, changes.size >= 0),
        ("int8", changes.previous_size, changes.previous_size >= 0),
    ]
    _write_arrays(target, columns)


def _write_arrays(target: Target, columns: Sequence[tuple[str, Any, Any]]) -> None:
    """Each column has its type, its values, and where those are not NULL."""
    unnested = ", ".join(f"unnest(${n}::{each[0]}[])" for n, each in enumerate(columns, 1))
    for start, stop in chunks(len(columns[0][1]), _ROWS_PER_STATEMENT):
        target.load(
            f"SELECT {unnested}",
            *(
                array_literal(
                    values[start:stop], present if present is None else present[start:stop]
                )
                for _, values, present in columns
            ),
        )


def write_clusters(target: Target, selection: Selection, summary: Summary) -> None:
    source, srid = selection.source, selection.srid or 0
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
        rank if source.integer_key else selection.keys,
    ]
    for name, facts in summary.facts.items():
        value = f"nullif({column('float8', facts)}, 'NaN')"
        is_time = name in ("started_at", "ended_at")
        values.append(from_seconds(source.measures["time"], value) if is_time else value)
    if source.groups:
        parameters.append(as_json(summary.groups))
        unnested.append(f"jsonb_array_elements(${len(parameters)}::jsonb) AS spelling")
        values += selection.groups.decoders("spelling")
    keys = "" if source.integer_key else f"JOIN {selection.sql} ON rank = {rank} ORDER BY 1"
    target.load(
        f"SELECT {', '.join(values)} FROM (SELECT {', '.join(unnested)}) AS clusters {keys}",
        *parameters,
    )


def end_other_clusters(target: Target, ids: Ints, changes: str, kept: Sequence[Column]) -> None:
    """Delete all the clusters but these, and move the `kept` columns to the table `changes`."""
    assert target.old is not None
    has_ended = "NOT EXISTS (SELECT FROM unnest($1::int4[]) AS live(id) WHERE live.id = cluster_id)"
    if not kept:
        target.delete_later(has_ended, array_literal(ids))
        return
    # GeoJSON would round a geometry.
    values = (f"{c.sql}::text AS {c.sql}" if c.is_spatial else c.sql for c in kept)
    statement = (
        f"WITH ended AS (DELETE FROM {target.old.only} AS old WHERE {has_ended} RETURNING *)"
        f" INSERT INTO {changes} (cluster_id, change, user_values, ended_at)"
        " SELECT cluster_id, 'gone', to_jsonb(pgdense_kept), now()"
        f" FROM ended, LATERAL (SELECT {', '.join(values)}) AS pgdense_kept"
        f" WHERE num_nonnulls({', '.join(f'ended.{column.sql}' for column in kept)}) > 0"
        " ON CONFLICT (cluster_id)"
        " DO UPDATE SET user_values = excluded.user_values, ended_at = excluded.ended_at"
    )
    target.deletions.append((statement, array_literal(ids)))


def write_records(target: Target, records: Iterable[Mapping[str, Any]]) -> None:
    definitions = ", ".join(each.definition for each in target.layout.fields)
    target.load(
        f"SELECT * FROM jsonb_to_recordset($1::jsonb) AS records({definitions})", as_json(records)
    )

"""Bring a table that holds rows already up to date, by writing and deleting only what differs."""

from collections.abc import Iterable, Sequence

import numpy as np

from pgdense.compute.kernels import Ints
from pgdense.compute.rows import INSIDE
from pgdense.compute.store import Columns
from pgdense.postgres.catalog import Column
from pgdense.postgres.packing import array_literal
from pgdense.postgres.reading.keys import decoded_key, fits_in_memory
from pgdense.postgres.reading.row_query import key_aliases
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.results.refill import Target
from pgdense.postgres.results.stored_labels import StoredLabels
from pgdense.postgres.results.writer import is_present, write_rows
from pgdense.spec.tables import KEPT

_LOWEST_KEY, _HIGHEST_KEY = -(2**63), 2**63 - 1


class LabelWriter:
    """This writes the tables whose rows are by source key: the labels, and the memberships."""

    def __init__(self, target: Target, selection: Selection) -> None:
        self._target, self._selection, self._source = target, selection, selection.source
        self._staged_key = [f"own.{alias}" for alias in key_aliases(self._source)]
        self._old_key = f"old.{target.layout.key[0].sql}"
        self._old_rank = self._old_key if self._source.integer_key else "own.rank"

    def write(self, batches: Iterable[Columns], stored: StoredLabels | None = None) -> None:
        """The batches are in key order. `stored` may have read the table's rows already."""
        target = self._target
        if target.old is None:
            for batch in batches:
                write_rows(target, self._selection, batch)
            return
        stored = stored or StoredLabels(self._selection, target.old, target.layout.computed)
        unseen = _LOWEST_KEY
        for whole in batches:
            for batch, old in stored.beside(whole):
                self._delete_between(stored, unseen, int(batch["key"][0]) - 1)
                self._merge(batch, old, stored.positions(batch, old))
                unseen = int(batch["key"][-1]) + 1
        self._delete_between(stored, unseen, _HIGHEST_KEY)
        if self._selection.keys_in_memory is not None:
            if self._source.key[0].base != "uuid":
                target.delete_later(f"NOT ({fits_in_memory(self._source.key[0], self._old_key)})")
        elif not self._source.integer_key:
            is_selected = f"SELECT FROM {self._selection.sql} AS own"
            target.delete_later(
                f"NOT EXISTS ({is_selected} WHERE {target.same_key(self._staged_key)})"
            )

    def _merge(self, batch: Columns, old: Columns, positions: Ints) -> None:
        layout = self._target.layout
        is_same, columns = positions >= 0, layout.computed.columns
        self._delete_rows({name: column[~is_same] for name, column in old.items()})
        new = {column.name: batch[column.name][positions] for column in columns}
        for column in columns:
            agrees = new[column.name] == old[column.name]
            if not agrees.all() and (present := is_present(column, new)) is not None:
                agrees |= ~(present | is_present(column, old))  # type: ignore[operator]
            is_same &= agrees
        has_changed = np.ones(len(batch["key"]), np.bool_)
        has_changed[positions[is_same]] = bool(layout.of_type(KEPT))  # only the database can tell
        changed = {name: batch[name][has_changed] for name in new}
        write_rows(self._target, self._selection, changed)

    def _delete(self, condition: str, *parameters: str, using: str = "") -> None:
        target, tables = self._target, [using] if using else []
        if not self._source.integer_key:
            tables.append(f"{self._selection.sql} AS own")
            condition += f" AND {target.same_key(self._staged_key)}"
        target.delete_later(condition, *parameters, using=", ".join(tables))

    def _delete_between(self, stored: StoredLabels, first: int, last: int) -> None:
        if self._selection.keys_in_memory is not None:
            self._delete_rows(stored.between(first, last))
        elif first <= last and self._may_have_gaps:
            self._delete(f"{self._old_rank} BETWEEN '{first}'::int8 AND '{last}'::int8")

    @property
    def _may_have_gaps(self) -> bool:
        """Every rank of a staged key has a label, unless the result is around a place."""
        source = self._source
        return (
            source.integer_key or INSIDE in source.measures or self._target.layout.part != "labels"
        )

    def _delete_rows(self, old: Columns) -> None:
        if not len(clusters := old["cluster_id"]):
            return
        in_cluster = "coalesce(old.cluster_id, -1) = gone.cluster_id"
        if (keys := old.get("stored_key")) is None:
            self._delete(
                f"{self._old_rank} = gone.rank AND {in_cluster}",
                array_literal(old["key"]),
                array_literal(clusters),
                using="unnest($1::int8[], $2::int8[]) AS gone(rank, cluster_id)",
            )
            return
        key = decoded_key(self._source.key[0], "$1::bytea", keys.itemsize, "(gone.n::int - 1)")
        self._target.delete_later(
            f"{self._target.same_key([key])} AND {in_cluster}",
            keys.tobytes(),
            array_literal(clusters),
            using="unnest($2::int8[]) WITH ORDINALITY AS gone(cluster_id, n)",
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

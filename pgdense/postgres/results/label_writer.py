"""Loads labels or memberships in bulk. Into a table that holds some already, only what differs."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pgdense.algorithms.labels import ROLES
from pgdense.compute.kernels import Ints
from pgdense.compute.pool import chunks
from pgdense.compute.store import Columns
from pgdense.postgres.packing import array_literal
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import INTEGER_BYTES
from pgdense.postgres.results.binary_copy import copy_chunks
from pgdense.postgres.results.layout import column_list
from pgdense.postgres.results.refill import Target
from pgdense.postgres.results.stored_labels import MOST_ROWS, StoredLabels, is_present

_LOWEST_KEY, _HIGHEST_KEY = -(2**63), 2**63 - 1


class LabelWriter:
    def __init__(self, target: Target, selection: Selection) -> None:
        self._target, self._selection, self._source = target, selection, selection.source
        further = [each.name for each in target.layout.fields[len(self._source.key) + 2 :]]
        # A predecessor may be several columns, but travels as one rank.
        self._further = [name for name in further if not name.startswith("predecessor")]
        if len(self._further) < len(further):
            self._further.append("predecessor")
        self._staged_key = [f"own.key_{index}" for index in range(len(self._source.key))]
        own_key = f"old.{target.layout.key[0].sql}"
        self._old_rank = own_key if self._source.integer_key else "own.rank"

    def write(self, batches: Iterable[Columns], stored: StoredLabels | None = None) -> None:
        """Each batch has `key`, in order, and the layout's other fields.

        A negative integer, or a float that is not finite, stands for NULL. Of a predecessor, a
        batch has the position. `stored` may have read the table's rows already.
        """
        target, complete = self._target, map(self._completed, batches)
        if target.old is None:
            for batch in complete:
                self._load(batch)
            return
        stored = stored or StoredLabels(self._selection, target.old, target.layout)
        unseen = _LOWEST_KEY
        for whole in complete:
            for batch, old in stored.beside(whole):
                self._delete_between(unseen, int(batch["key"][0]) - 1)
                self._merge(batch, old, stored.positions(batch, old))
                unseen = int(batch["key"][-1]) + 1
        self._delete_between(unseen, _HIGHEST_KEY)
        if not self._source.integer_key:
            is_selected = f"SELECT FROM {self._selection.sql} AS own"
            target.delete_later(
                f"NOT EXISTS ({is_selected} WHERE {target.same_key(self._staged_key)})"
            )

    def _completed(self, batch: Columns) -> Columns:
        keys = batch["key"]
        columns = {name: batch[name] for name in ("key", "cluster_id", "role")}
        for name in self._further:
            columns[name] = batch.get(name, np.full(len(keys), -1))  # absent if all were skipped
        if (positions := columns.get("predecessor")) is not None:
            columns["predecessor"] = np.where(positions < 0, keys, keys[positions])
        return columns

    def _merge(self, batch: Columns, old: Columns, positions: Ints) -> None:
        is_same = positions >= 0
        self._delete_rows(old["key"][~is_same], old["cluster_id"][~is_same])
        new = {name: column[positions] for name, column in batch.items()}
        for name in new.keys() - {"key"}:
            are_null = ~is_present(new, name) & ~is_present(old, name)
            is_same &= (new[name] == old[name]) | are_null
        has_changed = np.ones(len(batch["key"]), np.bool_)
        has_changed[positions[is_same]] = False
        self._load({name: column[has_changed] for name, column in batch.items()})

    def _delete(self, condition: str, *parameters: str, using: str = "") -> None:
        target, tables = self._target, [using] if using else []
        if not self._source.integer_key:
            tables.append(f"{self._selection.sql} AS own")
            condition += f" AND {target.same_key(self._staged_key)}"
        target.delete_later(condition, *parameters, using=", ".join(tables))

    def _delete_between(self, first: int, last: int) -> None:
        # Every rank of a staged key has a label, so those have no gaps.
        has_gaps = self._source.integer_key or self._target.layout.part != "labels"
        if has_gaps and first <= last:
            self._delete(f"{self._old_rank} BETWEEN '{first}'::int8 AND '{last}'::int8")

    def _delete_rows(self, keys: Ints, clusters: Ints) -> None:
        if len(keys):
            self._delete(
                f"{self._old_rank} = gone.rank AND coalesce(old.cluster_id, -1) = gone.cluster_id",
                array_literal(keys),
                array_literal(clusters),
                using="unnest($1::int8[], $2::int8[]) AS gone(rank, cluster_id)",
            )

    def _load(self, batch: Columns) -> None:
        target, source = self._target, self._source
        if source.integer_key and target.session.can_copy and target.old is None:
            key_bytes = INTEGER_BYTES[source.key[0].base]
            values = [(batch[name], is_present(batch, name)) for name in self._further]
            widths = [key_bytes if name == "predecessor" else 8 for name in self._further]
            labels = (batch["key"], batch["cluster_id"], batch["role"])
            target.session.copy(
                f"{target.table} ({column_list(target.layout.fields)})",
                copy_chunks(*labels, key_bytes, values, widths),
            )
            return
        for start, stop in chunks(len(batch["key"]), MOST_ROWS // (1 + len(self._further))):
            self._insert({name: column[start:stop] for name, column in batch.items()})

    def _insert(self, batch: Columns) -> None:
        keys = batch["key"]
        parameters: list[str | bytes] = [batch["role"].tobytes()]
        unnested = [f"generate_series(0, {len(keys) - 1}) AS position"]

        def column(array: Any, present: Any = None) -> str:
            parameters.append(array_literal(array, present))
            typed = f"${len(parameters)}::{'float8' if array.dtype.kind == 'f' else 'int8'}[]"
            unnested.append(f"unnest({typed}) AS c{len(parameters)}")
            return f"c{len(parameters)}"

        outer, joins = [column(keys), f"nullif({column(batch['cluster_id'])}, -1)"], ""
        outer.append(f"('{{{','.join(ROLES)}}}'::text[])[get_byte($1, position) + 1]")
        outer += [column(batch[name], is_present(batch, name)) for name in self._further]
        if not self._source.integer_key:
            staged = self._selection.sql
            joins = f"JOIN {staged} AS own ON own.rank = {outer[0]}"
            joins += f" AND own.rank BETWEEN {keys[0]} AND {keys[-1]}"
            outer[:1] = self._staged_key
            if "predecessor" in batch:
                joins += f" LEFT JOIN {staged} AS earlier ON earlier.rank = {outer.pop()}"
                outer += [f"earlier.key_{index}" for index in range(len(self._source.key))]
        self._target.load(
            f"SELECT {', '.join(outer)} FROM (SELECT {', '.join(unnested)}) AS labelled {joins}",
            *parameters,
        )

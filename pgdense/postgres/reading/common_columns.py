"""Read the keys, groups and measures of some rows, in one statement with a reader's own columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.rows import Rows
from pgdense.geometry.shapes import Shapes
from pgdense.postgres.packing import packed, packed_floats, unpack
from pgdense.postgres.reading.keys import packed_keys
from pgdense.postgres.reading.selection import Selection, Subset


class Fetched(NamedTuple):
    """A reader gives these rows. Points have no `shapes`."""

    rows: Rows  # in key order; a shape has no place yet
    null_geometries: int
    owned: Flags | None = None  # if the others are a halo
    shapes: Shapes | None = None
    features: Floats | None = None  # NaN where missing


def read_subset(
    selection: Selection, values: Sequence[str], aggregates: Sequence[str], subset: Subset
) -> tuple[Fetched, Ints | None, Sequence[Any]] | None:
    """Read a subset in one statement, or return None if it has more rows than its limit.

    `aggregates` may use `shape`, the selection's columns, and any named in `values`. Their
    values are returned last, after any positions that put them in key order.
    """
    measures, limit = [*selection.source.measures], subset.limit
    columns = ", ".join(["*", f"{selection.shape} AS shape", *values])
    block = f"SELECT {columns}, {subset.owned or 'NULL'} AS owned FROM {selection.sql}"
    block += f" WHERE {subset.where}"
    if subset.merges_duplicates:
        block, measures = _merge_duplicates(selection, block), list({*measures, "weight"})
    own = ["count(*)", "count(shape)", packed("int8send(rank)"), "NULL::text"]
    if selection.key_width:
        own[2:] = packed_keys(selection.source.key[0], "key_0"), selection.sum_of_key_hashes()
    own.append(packed("boolsend(owned IS TRUE)") if subset.owned else "NULL::bytea")
    own += [*selection.groups.aggregates(), *map(packed_floats, measures)]
    # The limit also keeps the planner from working out a value again for each use of it.
    limited = f"({block} LIMIT {'ALL OFFSET 0' if limit is None else limit + 1}) AS block"
    count, geometries, keys, key_hash, flags, *rest = selection.session.aggregate(
        [*own, *aggregates], limited
    )
    if limit is not None and count > limit:
        return None
    order = None
    if selection.key_width:
        if (order := selection.rank_in_memory(keys, count, key_hash)) is None:
            selection.rank_in_database()  # which can rank any key, or say what is wrong with it
            return read_subset(selection, values, aggregates, subset)
        keys = np.empty(count, np.int64)
        keys[order] = np.arange(1, count + 1)
    elif len(keys := unpack(keys, ">i8")) < count:
        selection.refuse_key("is NULL in some rows")
    groups = selection.groups.encode([rest.pop(0) for _ in selection.source.groups])
    numbers = {name: unpack(rest.pop(0), ">f8") for name in measures}
    rows = Rows(keys, np.empty((count, 0)), numbers, groups)
    owned = unpack(flags, "?") if subset.owned else None
    if (order := rows.key_order() if order is None else order) is not None:
        rows, owned = rows.take(order), None if owned is None else owned[order]
    selection.check_unique(rows.keys)
    return Fetched(rows, count - geometries, owned), order, rest


def _merge_duplicates(selection: Selection, block: str) -> str:
    weight = "weight" if "weight" in selection.source.measures else "1::float8"
    attributes = ", ".join(["shape", *selection.attributes])
    return (
        f"SELECT rank, {weight} AS weight, owned, {attributes} FROM ({block}) AS own WHERE owned"
        f" UNION ALL SELECT min(rank), sum({weight}::numeric)::float8, false, {attributes}"
        f" FROM ({block}) AS halo WHERE owned IS NOT TRUE AND {weight} <> 'NaN'"
        f" GROUP BY {attributes}"
    )

"""Have PostgreSQL compute the user's aggregates over each cluster's source rows."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pgdense.postgres.catalog import same_key
from pgdense.postgres.reading.row_query import carried_alias, key_aliases
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.user_sql import CLUSTER
from pgdense.postgres.results.layout import Layout, column_list
from pgdense.postgres.session import identifier
from pgdense.spec.tables import AGGREGATES

_MOST_RANKS = 5_000_000
_BYTES_PER_RANK = 50  # while the query is made
_RANKS_PER_ROW = 3


def rows_by_lookup(
    selection: Selection, labels: Iterable[Mapping[str, Any]], budget: int
) -> str | None:
    """Return the selection with each row's CLUSTER, if its ranks are dense enough to look up.

    That takes half as long as `rows_by_join`.
    """
    if selection.keys_in_memory is not None:
        return None
    most, ranks, clusters = min(budget // _BYTES_PER_RANK, _MOST_RANKS), [], []
    for batch in labels:
        ranks.append(batch["key"])
        clusters.append(batch["cluster_id"])
        if (span := int(ranks[-1][-1]) - int(ranks[0][0]) + 1) > most:
            return None
    if not ranks or span > _RANKS_PER_ROW * sum(map(len, ranks)):
        return None
    first, by_rank = int(ranks[0][0]), np.zeros(span, "<u4")
    by_rank[np.concatenate(ranks) - first] = np.maximum(np.concatenate(clusters), 0)
    # Each byte of the ids has a string of its own, as get_byte is quick and an array's text is not.
    digits = by_rank.view(np.uint8).reshape(span, 4).T
    position = f"(rank - '{first}'::int8)::int"
    cluster = " + ".join(
        f"get_byte(decode('{each.tobytes().hex()}', 'hex'), {position}) * {256**place}"
        for place, each in enumerate(digits)
        if each.any() or not place
    )
    # OFFSET keeps the strings out of the plan's filter, where they would be a second time.
    rows = f"{selection.sql} WHERE rank BETWEEN '{first}'::int8 AND '{first + span - 1}'::int8"
    return f"(SELECT *, {cluster} AS {CLUSTER} FROM {rows} OFFSET 0)"


def rows_by_join(selection: Selection, labels: str, layout: Layout) -> str:
    """Return the selection with each row's CLUSTER. `labels` has the layout's key."""
    own = (f"own.{key}" for key in key_aliases(selection.source))
    on = same_key(selection.source.key, own, (f"labels.{field.sql}" for field in layout.key))
    # A FULL JOIN is never a nested loop, and OFFSET keeps it one.
    return (
        f"(SELECT own.*, cluster_id AS {CLUSTER} FROM (SELECT * FROM {selection.sql}) AS own"
        f" FULL JOIN (SELECT * FROM {labels} AS every WHERE cluster_id > 0) AS labels"
        f" ON {on} OFFSET 0)"
    )


def select_aggregates(selection: Selection, rows: str) -> str:
    """Return a query for each CLUSTER of some rows, and its aggregates."""
    source = selection.source
    assert source.aggregates is not None
    # The user's SQL is to see the source's columns under the source's name, and no others.
    aliases = {each: carried_alias(source, each) for each in source.aggregates.inputs}
    hidden = ", ".join([CLUSTER, *(f"{alias} AS pgdense_{alias}" for alias in aliases.values())])
    shown = ", ".join(f"pgdense_{alias} AS {column.sql}" for column, alias in aliases.items())
    return source.aggregates.over(
        f"(SELECT {hidden} FROM {rows} AS labelled WHERE {CLUSTER} > 0) AS pgdense_rows,"
        f" LATERAL (SELECT {shown}) AS {identifier(source.relation.name)}"
    )


def update_aggregates(selection: Selection, rows: str, clusters: str, layout: Layout) -> None:
    session, fields = selection.session, layout.of_type(AGGREGATES)
    with session.raised_work_mem():
        # Unlike an UPDATE, this may run in parallel.
        computed = selection.scratch.table(select_aggregates(selection, rows))
    old, new = (", ".join(f"{side}.{each.sql}" for each in fields) for side in ("old", "new"))
    session.ask(
        f"UPDATE ONLY {clusters} AS old SET ({column_list(fields)}) = ROW({new})"
        f" FROM {computed} AS new"
        f" WHERE old.cluster_id = {CLUSTER} AND ROW({old})::text <> ROW({new})::text"
    )

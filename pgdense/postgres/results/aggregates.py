"""Have PostgreSQL compute the user's aggregates over each cluster's source rows."""

from collections.abc import Mapping

from pgdense.postgres.catalog import same_key
from pgdense.postgres.reading.row_query import carried_alias, key_aliases
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.user_sql import CLUSTER
from pgdense.postgres.results.existing import ExistingResult
from pgdense.postgres.results.layout import Layout, column_list
from pgdense.postgres.session import identifier
from pgdense.spec.tables import AGGREGATES


def select_aggregates(selection: Selection, labels: str, layout: Layout) -> str:
    """Return a query for each CLUSTER and its aggregates. `labels` has the layout's key."""
    source = selection.source
    assert source.aggregates is not None
    # The user's SQL is to see the source's columns under the source's name, and no others.
    hidden = {each: f"pgdense_{carried_alias(source, each)}" for each in source.aggregates.inputs}
    columns = [f"own.{carried_alias(source, each)} AS {name}" for each, name in hidden.items()]
    own = (f"own.{key}" for key in key_aliases(source))
    on = same_key(source.key, own, (f"labels.{field.sql}" for field in layout.key))
    rows = (
        f"SELECT {', '.join([f'cluster_id AS {CLUSTER}', *columns])} FROM {selection.named('own')}"
        f" JOIN {labels} AS labels ON {on} WHERE cluster_id IS NOT NULL"
    )
    shown = ", ".join(f"{name} AS {column.sql}" for column, name in hidden.items())
    return source.aggregates.over(
        f"({rows}) AS pgdense_rows, LATERAL (SELECT {shown}) AS {identifier(source.relation.name)}"
    )


def update_aggregates(
    selection: Selection, result: ExistingResult, layouts: Mapping[str, Layout]
) -> None:
    """Fill the columns of the clusters, once the labels are written."""
    session, fields = selection.session, layouts["clusters"].of_type(AGGREGATES)
    query = select_aggregates(selection, f"ONLY {result.table('labels')}", layouts["labels"])
    with session.raised_work_mem():
        computed = selection.scratch.table(query)  # unlike an UPDATE, this may run in parallel
    old, new = (", ".join(f"{side}.{each.sql}" for each in fields) for side in ("old", "new"))
    session.ask(
        f"UPDATE ONLY {result.table('clusters')} AS old SET ({column_list(fields)}) = ROW({new})"
        f" FROM {computed} AS new"
        f" WHERE old.cluster_id = {CLUSTER} AND ROW({old})::text <> ROW({new})::text"
    )

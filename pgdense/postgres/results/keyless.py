"""Find the rows of a source with no key again, by the copies that its result has of them.

A row is known by what clustering sees of it: its geometry, features, group, time and so on.
"""

from collections.abc import Callable, Sequence

from pgdense.compute.kernels import Ints
from pgdense.compute.rows import INSIDE
from pgdense.postgres.packing import packed, unpack
from pgdense.postgres.reading.recorded import kept_columns
from pgdense.postgres.reading.row_query import carried_alias
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.results.stored import StoredResult
from pgdense.postgres.session import identifier


def earlier_clusters(
    earlier: StoredResult, selection: Selection
) -> Callable[[int, int], tuple[Ints, Ints]] | None:
    """Return what gives, for a range of row numbers, those that had a cluster and its id."""
    source, labels, parameters = selection.source, earlier.labels, earlier.record["parameters"]
    if not (source.is_numbered and parameters.get("numbered") and labels.primary_key):
        return None
    seen = [*(source.features or filter(None, [source.geometry])), *source.groups]
    seen += [column for name, column in source.measures.items() if name not in ("weight", INSIDE)]
    copies = [kept_columns(parameters).get(column.name, "") for column in seen]
    if not set(copies) <= {column.name for column in labels.columns}:
        return None
    old = _counted(list(map(identifier, copies)), labels.primary_key[0].sql, labels.only)
    new = _counted([carried_alias(source, column) for column in seen], "rank", selection.sql)
    found = selection.scratch.table(
        f"SELECT rank, cluster_id FROM (SELECT cluster_id, {old}) AS old"
        f" JOIN (SELECT rank, {new}) AS new USING (hash, nth) WHERE cluster_id > 0"
    )

    def read(first: int, last: int) -> tuple[Ints, Ints]:
        rows = f"{found} WHERE rank BETWEEN {first} AND {last}"
        columns = (packed(f"int8send({name})") for name in ("rank", "cluster_id"))
        ranks, clusters = selection.session.aggregate(columns, rows)
        return unpack(ranks, ">i8"), unpack(clusters, ">i8")

    return read


def _counted(columns: Sequence[str], number: str, table: str) -> str:
    """Return the end of a query that tells equal rows apart by their order."""
    hashed = f"""hashtextextended(ROW({", ".join(columns)})::text COLLATE "C", 0)"""
    nth = f"row_number() OVER (PARTITION BY {hashed} ORDER BY {number})"
    return f"{hashed} AS hash, {nth} AS nth FROM {table}"

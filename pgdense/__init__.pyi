# This is made from the declarations by `python -m docs.generate`, for editors and type checkers.
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from pgdense import arrays as arrays
from pgdense.api.admin import doctor as doctor
from pgdense.api.admin import install as install
from pgdense.api.admin import uninstall as uninstall
from pgdense.api.exporting import export as export
from pgdense.api.loading import load as load
from pgdense.api.pictures import plot as plot
from pgdense.api.pictures import report as report
from pgdense.api.results import list_results as list_results
from pgdense.api.results import open as open
from pgdense.api.run import Run as Run
from pgdense.errors import DatabaseError as DatabaseError
from pgdense.errors import OutputError as OutputError
from pgdense.errors import ParameterError as ParameterError
from pgdense.errors import PgdenseError as PgdenseError
from pgdense.errors import ServerError as ServerError
from pgdense.errors import SourceError as SourceError
from pgdense.postgres.connect import Database

__version__: str
__all__ = [
    "DatabaseError",
    "OutputError",
    "ParameterError",
    "PgdenseError",
    "Run",
    "ServerError",
    "SourceError",
    "ao_dbscan",
    "arrays",
    "assign",
    "dbscan",
    "dmdbscan",
    "doctor",
    "drop",
    "dvbscan",
    "eps_hdbscan",
    "export",
    "fdbscan",
    "fn_dbscan",
    "fuzzy_border_dbscan",
    "fuzzy_core_dbscan",
    "fuzzy_dbscan",
    "gdbscan",
    "hdbscan",
    "install",
    "list_results",
    "load",
    "optics",
    "plot",
    "recut",
    "refresh",
    "report",
    "soft_dbscan",
    "st_dbscan",
    "suggest",
    "uninstall",
    "vdbscan",
    "vddbscan",
    "vmdbscan",
]

def dbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps: float | str,
    min_points: int = 5,
    borders: bool = True,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    around: Any | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    scheduler: Any | None = None,
    dry_run: bool = False,
) -> Run:
    """Find the regions where at least min_points rows lie within eps of each other.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        min_points: A row with this many neighbours, itself included, is a core.
        borders: Let rows next to a core join its cluster. Off gives DBSCAN*.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        around: A geometry. The result has only the clusters with a member in it, and its noise.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        scheduler: The address of a Dask scheduler, or in Python a Client, to run the blocks on.
            Not in SQL.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def gdbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    predicate: str | Callable[[Any, Any], object],
    eps: float | str = 0,
    min_weight: float = 1,
    borders: bool = True,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    around: Any | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    scheduler: Any | None = None,
    dry_run: bool = False,
) -> Run:
    """DBSCAN in which neighbours are the rows within eps that also pass a predicate.

    `predicate` is the name of a SQL function, or a Python function of two shapely geometries or
    other items. It counts if it holds in either order, and a row is always its own neighbour.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        predicate: A boolean function of two geometries, such as ST_Touches.
        eps: How far apart rows that pass the predicate may be.
        min_weight: A row whose neighbours, itself included, weigh this much is a core.
        borders: Let rows next to a core join its cluster. Off gives DBSCAN*.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        around: A geometry. The result has only the clusters with a member in it, and its noise.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        scheduler: The address of a Dask scheduler, or in Python a Client, to run the blocks on.
            Not in SQL.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def st_dbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps: float | str,
    time_eps: timedelta | float | str,
    min_points: int = 5,
    time_column: str | None = None,
    value_column: str | None = None,
    value_eps: float | None = None,
    delta: float | None = None,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    around: Any | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    scheduler: Any | None = None,
    dry_run: bool = False,
) -> Run:
    """Find clusters of events that are close in space, in time and, if asked, in value.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        time_eps: Neighbours are at most this far apart in time: '30 minutes'.
        min_points: A row with this many neighbours, itself included, is a core.
        time_column: A timestamp, date or numeric column. Default: the only timestamp or date.
        value_column: A numeric column, for value_eps and delta.
        value_eps: Neighbours' values differ by at most this.
        delta: A cluster admits only values within this of its mean so far.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        around: A geometry. The result has only the clusters with a member in it, and its noise.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        scheduler: The address of a Dask scheduler, or in Python a Client, to run the blocks on.
            Not in SQL.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def fuzzy_core_dbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps: float | str,
    min_points_low: int | None = None,
    min_points_high: int | None = None,
    border_membership: str = "min",
    min_membership: float = 0,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    around: Any | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    scheduler: Any | None = None,
    dry_run: bool = False,
) -> Run:
    """DBSCAN in which a row is a core to a degree, between two counts of neighbours.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        min_points_low: A core has more neighbours than this. Default: half of min_points_high.
        min_points_high: With this many it is a full core. Default: twice min_points_low, or 10.
        border_membership: Which of a cluster's neighbouring cores sets a border's membership:
            the weakest tie, as in the paper, or the strongest.
        min_membership: A row whose best membership is lower is labelled noise.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        around: A geometry. The result has only the clusters with a member in it, and its noise.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        scheduler: The address of a Dask scheduler, or in Python a Client, to run the blocks on.
            Not in SQL.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def fuzzy_border_dbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps_high: float | str,
    eps_low: float | str | None = None,
    min_points: int = 5,
    border_membership: str = "min",
    min_membership: float = 0,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    around: Any | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    scheduler: Any | None = None,
    dry_run: bool = False,
) -> Run:
    """DBSCAN whose clusters fade out between two distances, and may overlap.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps_high: The distance at which neighbourhood has faded to 0.
        eps_low: Rows this near are full neighbours. Default: half of eps_high.
        min_points: A row with this many neighbours, itself included, is a core.
        border_membership: Which of a cluster's neighbouring cores sets a border's membership:
            the weakest tie, as in the paper, or the strongest.
        min_membership: A row whose best membership is lower is labelled noise.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        around: A geometry. The result has only the clusters with a member in it, and its noise.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        scheduler: The address of a Dask scheduler, or in Python a Client, to run the blocks on.
            Not in SQL.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def fuzzy_dbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps_high: float | str,
    eps_low: float | str | None = None,
    min_points_low: int | None = None,
    min_points_high: int | None = None,
    border_membership: str = "min",
    min_membership: float = 0,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    around: Any | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    scheduler: Any | None = None,
    dry_run: bool = False,
) -> Run:
    """DBSCAN with a range for both eps and min_points: fuzzy cores and overlapping borders.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps_high: The distance at which neighbourhood has faded to 0.
        eps_low: Rows this near are full neighbours. Default: half of eps_high.
        min_points_low: A core has more neighbours than this. Default: half of min_points_high.
        min_points_high: With this many it is a full core. Default: twice min_points_low, or 10.
        border_membership: Which of a cluster's neighbouring cores sets a border's membership:
            the weakest tie, as in the paper, or the strongest.
        min_membership: A row whose best membership is lower is labelled noise.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        around: A geometry. The result has only the clusters with a member in it, and its noise.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        scheduler: The address of a Dask scheduler, or in Python a Client, to run the blocks on.
            Not in SQL.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def fn_dbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps: float | str,
    decay: str = "linear",
    edge_membership: float = 0.1,
    min_cardinality: float | None = None,
    relative_cardinality: float | None = None,
    standardise: bool = False,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    dry_run: bool = False,
) -> Run:
    """DBSCAN in which a near neighbour counts for more than a far one.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        decay: How a neighbour's membership falls with distance.
        edge_membership: A neighbour's membership at eps.
        min_cardinality: A core's memberships sum to at least this. Default: 3.
        relative_cardinality: Instead of min_cardinality: that sum, as a share of the largest.
        standardise: Scale each feature to one range, so that no distance is above 1.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def soft_dbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps: float | str,
    min_points: int = 5,
    fuzziness: float = 2,
    nearest_clusters: int = 4,
    tolerance: float = 0.0001,
    max_iterations: int = 100,
    min_membership: float = 0,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    dry_run: bool = False,
) -> Run:
    """Share DBSCAN's clustered rows among nearby clusters, by fuzzy c-means.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        min_points: A row with this many neighbours, itself included, is a core.
        fuzziness: The exponent of fuzzy c-means, above 1; larger is softer.
        nearest_clusters: How many clusters may share a row: its own and the nearest others.
        tolerance: Stop once no centre moves this far.
        max_iterations: Stop after this many steps; 0 gives DBSCAN.
        min_membership: A row whose best membership is lower is labelled noise.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def fdbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps: float | str,
    accuracy: str,
    min_points: int = 5,
    samples: int = 8,
    seed: int = 0,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    dry_run: bool = False,
) -> Run:
    """DBSCAN for points whose positions are uncertain, such as GPS fixes.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        accuracy: A column of metres: the true position is that near with probability 68%.
        min_points: A row with this many neighbours, itself included, is a core.
        samples: Possible positions drawn for each row, up to 32.
        seed: With a row's key, this fixes its draws.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def optics(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    min_points: int = 5,
    max_eps: float | str | None = None,
    xi: float = 0.05,
    eps: float | str | None = None,
    min_cluster_size: int | None = None,
    min_eps: float | str | None = None,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    dry_run: bool = False,
) -> Run:
    """Order the rows so that clusters of every density show as valleys of reachability.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        min_points: A row with this many neighbours, itself included, is a core.
        max_eps: Rows farther apart are never neighbours. Default: no limit.
        xi: The least relative step in reachability that bounds a cluster.
        eps: Label as DBSCAN would at this eps, instead of by xi or cut.
        min_cluster_size: The fewest rows in a cluster. Default for xi, eom and leaf: a weight
            of min_points, or 5 rows.
        min_eps: No cluster splits below this distance. Default: 0, or from the data if rows
            share positions.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def hdbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    min_points: int = 5,
    cut: str = "eom",
    min_cluster_size: int | None = None,
    eps: float | str | None = None,
    quantile: float = 0.95,
    alpha: float | None = None,
    min_eps: float | str | None = None,
    max_cluster_size: int | None = None,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    dry_run: bool = False,
) -> Run:
    """Find clusters of differing density, from DBSCAN's hierarchy over all values of eps.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        min_points: A row with this many neighbours, itself included, is a core.
        cut: How clusters are picked from the hierarchy.
        min_cluster_size: The fewest rows in a cluster. Default for xi, eom and leaf: a weight
            of min_points, or 5 rows.
        eps: Label as DBSCAN would at this eps, instead of by xi or cut.
        quantile: For the last two cuts: jumps above this quantile part clusters.
        alpha: For alpha_shape: the squared radius of its discs. Default: from the data.
        min_eps: No cluster splits below this distance. Default: 0, or from the data if rows
            share positions.
        max_cluster_size: For eom and leaf: the most rows in a cluster. A larger one gives way
            to those inside it, or to noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def eps_hdbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps: float | str,
    cut: str = "eom",
    min_cluster_size: int | None = None,
    quantile: float = 0.95,
    alpha: float | None = None,
    max_cluster_size: int | None = None,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    dry_run: bool = False,
) -> Run:
    """Find clusters of differing density, from the hierarchy over all values of min_points.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        cut: How clusters are picked from the hierarchy.
        min_cluster_size: The fewest rows in a cluster. Default for xi, eom and leaf: a weight
            of min_points, or 5 rows.
        quantile: For the last two cuts: jumps above this quantile part clusters.
        alpha: For alpha_shape: the squared radius of its discs. Default: from the data.
        max_cluster_size: For eom and leaf: the most rows in a cluster. A larger one gives way
            to those inside it, or to noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def ao_dbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    criterion: str = "silhouette",
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    dry_run: bool = False,
) -> Run:
    """DBSCAN that searches for its own eps and min_points.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        criterion: What the search maximises.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def suggest(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    min_points: int = 5,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    replace: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
) -> dict[str, Any]:
    """Propose values of eps, each with the clusters and noise that it would give.

    It returns the `suggestions` and the k-distance `curve`, each a list of dictionaries, and any
    `hints`. If rows share positions, `min_eps` is the distance below which nothing is proposed.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Also write the tables OUTPUT and OUTPUT_curve.
        min_points: A row with this many neighbours, itself included, is a core.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        replace: Overwrite an earlier result of the same name.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
    """

def recut(
    db: Database,
    result: str,
    *,
    output: str | None = None,
    eps: float | str | None = None,
    xi: float | None = None,
    cut: str | None = None,
    min_cluster_size: int | None = None,
    quantile: float | None = None,
    alpha: float | None = None,
    min_membership: float | None = None,
    min_eps: float | str | None = None,
    max_cluster_size: int | None = None,
    replace: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
) -> Run:
    """Label a stored ordering, hierarchy or fuzzy result anew. Other parameters stay the same.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        result: The name that was given as output.
        output: Name of a new result. Default: overwrite this one.
        eps: Label as DBSCAN would at this eps, instead of by xi or cut.
        xi: The least relative step in reachability that bounds a cluster.
        cut: How clusters are picked from the hierarchy.
        min_cluster_size: The fewest rows in a cluster. Default for xi, eom and leaf: a weight
            of min_points, or 5 rows.
        quantile: For the last two cuts: jumps above this quantile part clusters.
        alpha: For alpha_shape: the squared radius of its discs. Default: from the data.
        min_membership: A row whose best membership is lower is labelled noise.
        min_eps: No cluster splits below this distance. Default: 0, or from the data if rows
            share positions.
        max_cluster_size: For eom and leaf: the most rows in a cluster. A larger one gives way
            to those inside it, or to noise.
        replace: Overwrite an earlier result of the same name.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
    """

def assign(
    db: Database,
    result: str,
    source: Any | None = None,
    *,
    output: str | None = None,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    keep: str | Sequence[str] | None = None,
    replace: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
) -> Run:
    """Label new rows with the clusters of a stored result, which stays as it is.

    `query`, `geometry`, `x`, `y`, `srid`, `key`, `filter` and `keep` are those of the new rows.
    Groups, weights, times, values and features must be in columns named as the result's were.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        result: The name that was given as output.
        source: The table or view of the rows to label.
        output: Name of the labels. Default: RESULT_assigned.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        keep: Columns of the source to copy beside the labels, or *.
        replace: Overwrite an earlier result of the same name.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
    """

def refresh(
    db: Database,
    result: str,
    *,
    memory: str = "2 GB",
    threads: int | None = None,
    scheduler: Any | None = None,
    dry_run: bool = False,
) -> Run:
    """Run a result again on its source as that is now. Clusters keep their ids.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        result: The name that was given as output.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        scheduler: The address of a Dask scheduler, or in Python a Client, to run the blocks on.
            Not in SQL.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def drop(db: Database, result: str) -> list[str]:
    """Remove the tables of a result.

    It returns their names. A table that pgdense did not make is never dropped, and a `label_column`
    stays in the source.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        result: The name that was given as output.
    """

def dvbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps: float | str,
    min_points: int = 5,
    max_variance: float | None = None,
    max_range: float | None = None,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    dry_run: bool = False,
) -> Run:
    """DBSCAN whose clusters stop growing where the density changes.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        min_points: A row with this many neighbours, itself included, is a core.
        max_variance: A core expands only if its neighbours' counts have at most this mean
            squared distance from the cluster's mean count. Default: it follows that mean.
        max_range: And only if those counts span at most this. Default: no limit.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def vdbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps: float | str | Sequence[float | str] | None = None,
    min_points: int = 5,
    auto_min_points: bool = False,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    dry_run: bool = False,
) -> Run:
    """DBSCAN at one eps for each level of density, densest first.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps: One eps for each density: '20 m, 80 m'. Default: found from the data.
        min_points: A row with this many neighbours, itself included, is a core.
        auto_min_points: Choose min_points from the data too.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def dmdbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps: float | str | Sequence[float | str] | None = None,
    min_points: int = 4,
    standardise: bool = False,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    metric: str = "distance",
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    dry_run: bool = False,
) -> Run:
    """As vdbscan, with levels from the mean distance to the three nearest neighbours.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps: One eps for each density: '20 m, 80 m'. Default: found from the data.
        min_points: A row with this many neighbours, itself included, is a core.
        standardise: Scale each feature to one range, so that no distance is above 1.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        metric: How distance is measured: between nearest points, in 3-D, by shape, or between
            features.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def vmdbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps: float | str,
    min_points: int = 5,
    eta: float = 0.005,
    rounds: int = 3,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    dry_run: bool = False,
) -> Run:
    """DBSCAN after drawing a copy of each point towards the cluster that it fits best.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        min_points: A row with this many neighbours, itself included, is a core.
        eta: How far a row moves towards a rival cluster in each round.
        rounds: Rounds of moving; with 0 nothing moves.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

def vddbscan(
    db: Database,
    source: Any | None = None,
    *,
    output: str | None = None,
    eps: float | str | Sequence[float | str] | None = None,
    min_points: int = 4,
    eta: float = 0.005,
    rounds: int = 3,
    min_cluster_size: int = 1,
    query: str | None = None,
    geometry: str | None = None,
    x: str | None = None,
    y: str | None = None,
    srid: int | str | None = None,
    key: str | Sequence[str] | None = None,
    filter: str | None = None,
    group_by: str | Sequence[str] | None = None,
    weight: str | None = None,
    features: str | Sequence[str] | None = None,
    outline: str = "convex",
    keep: str | Sequence[str] | None = None,
    aggregates: str | None = None,
    label_column: str | None = None,
    replace: bool = False,
    keep_ids: bool = False,
    memory: str = "2 GB",
    threads: int | None = None,
    dry_run: bool = False,
) -> Run:
    """dmdbscan after moving a copy of the points as vmdbscan does.

    Args:
        db: A URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
            Session. If it has a transaction open, the run joins it and does not commit it.
        source: The table, view or materialized view to cluster.
        output: Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and
            the shell write nothing without it.
        eps: One eps for each density: '20 m, 80 m'. Default: found from the data.
        min_points: A row with this many neighbours, itself included, is a core.
        eta: How far a row moves towards a rival cluster in each round.
        rounds: Rounds of moving; with 0 nothing moves.
        min_cluster_size: Clusters of fewer rows become noise.
        query: A SELECT whose rows take the place of source.
        geometry: The geometry or geography column. Default: the only one.
        x: A numeric column of longitudes or eastings, instead of a geometry.
        y: The column of latitudes or northings.
        srid: The reference system of x and y. Default: 4326.
        key: The columns that identify a row. Default: the primary key, else id, else a row_id.
        filter: A boolean SQL expression; only the rows that pass it are clustered.
        group_by: Columns whose groups are each clustered on their own. NULL is a group.
        weight: A non-negative column; weight k counts as k rows in the core test.
        features: Numeric, array or pgvector columns to cluster by; the geometry is then only
            drawn.
        outline: The shape drawn round each cluster.
        keep: Columns of the source to copy beside the labels, or *.
        aggregates: SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS
            cost'.
        label_column: Also write cluster_id into this column, which is added to the source.
        replace: Overwrite an earlier result of the same name.
        keep_ids: Update an earlier result of the same name, keeping its cluster ids and your
            columns.
        memory: Memory budget; a source that needs more is read in blocks.
        threads: Threads to compute on. Default: all cores.
        dry_run: Only report the rows, blocks, index use and expected memory.
    """

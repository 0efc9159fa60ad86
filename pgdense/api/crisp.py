"""DBSCAN, and its forms for other neighbour rules."""

from typing import TYPE_CHECKING

from pgdense import parameters as p
from pgdense.api import perform
from pgdense.api.run import Run
from pgdense.parameters.operations import operation

if TYPE_CHECKING:
    from pgdense.postgres.connect import Database


@operation
def dbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps: p.Eps,
    min_points: p.MinPoints = 5,
    borders: p.Borders = True,
    min_cluster_size: p.MinClusterSize = 1,
    geometry: p.Geometry = None,
    key: p.Key = None,
    filter: p.Filter = None,
    group_by: p.GroupBy = None,
    weight: p.Weight = None,
    metric: p.Metric = "distance",
    features: p.Features = None,
    outline: p.Outline = "convex",
    label_column: p.LabelColumn = None,
    replace: p.Replace = False,
    memory: p.Memory = "2 GB",
    threads: p.Threads = None,
    scheduler: p.Scheduler = None,
    dry_run: p.DryRun = False,
) -> Run:
    """Find the regions where at least min_points rows lie within eps of each other.

    `db` is a URL, a libpq string, a psycopg connection, or a SQLAlchemy Engine, Connection or
    Session. If it has a transaction open, the run joins it and does not commit it. `source` is
    the name of a table or view, or a SQLAlchemy Table, mapped class or `select()`.

    >>> run = pgdense.dbscan(db, "crashes", output="hot", eps="150 m", min_points=10)
    >>> run.counts["clusters"], run.to_geopandas()
    """
    return Run(db, perform("dbscan", db, locals()))


@operation
def gdbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    predicate: p.Predicate,
    eps: p.Reach = 0,
    min_weight: p.MinWeight = 1,
    borders: p.Borders = True,
    min_cluster_size: p.MinClusterSize = 1,
    geometry: p.Geometry = None,
    key: p.Key = None,
    filter: p.Filter = None,
    group_by: p.GroupBy = None,
    weight: p.Weight = None,
    outline: p.Outline = "convex",
    label_column: p.LabelColumn = None,
    replace: p.Replace = False,
    memory: p.Memory = "2 GB",
    threads: p.Threads = None,
    scheduler: p.Scheduler = None,
    dry_run: p.DryRun = False,
) -> Run:
    """DBSCAN in which neighbours are the rows within eps that also pass a predicate.

    `predicate` is the name of a SQL function, or a Python function of two shapely geometries. It
    counts if it holds in either order, and a row is always its own neighbour.

    >>> pgdense.gdbscan(db, "parcels", output="blocks", predicate="ST_Touches", min_weight=2)
    """
    return Run(db, perform("gdbscan", db, locals()))


@operation
def st_dbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps: p.Eps,
    time_eps: p.TimeEps,
    min_points: p.MinPoints = 5,
    time_column: p.TimeColumn = None,
    value_column: p.ValueColumn = None,
    value_eps: p.ValueEps = None,
    delta: p.Delta = None,
    min_cluster_size: p.MinClusterSize = 1,
    geometry: p.Geometry = None,
    key: p.Key = None,
    filter: p.Filter = None,
    group_by: p.GroupBy = None,
    weight: p.Weight = None,
    metric: p.Metric = "distance",
    features: p.Features = None,
    outline: p.Outline = "convex",
    label_column: p.LabelColumn = None,
    replace: p.Replace = False,
    memory: p.Memory = "2 GB",
    threads: p.Threads = None,
    scheduler: p.Scheduler = None,
    dry_run: p.DryRun = False,
) -> Run:
    """Find clusters of events that are close in space, in time and, if asked, in value."""
    return Run(db, perform("st_dbscan", db, locals()))

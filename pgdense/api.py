"""The operations on database tables. Their signatures declare them for the CLI and SQL too.

This module imports nothing heavy, so that `pgdense --help` is quick.
"""

from typing import TYPE_CHECKING, Any

from pgdense import parameters as p
from pgdense.parameters import operation
from pgdense.progress import Progress
from pgdense.run import Run

if TYPE_CHECKING:
    from pgdense.db.connect import Database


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
) -> Run:
    """DBSCAN in which neighbours are the rows within eps that also pass a predicate.

    `predicate` is the name of a SQL function, or a Python function of two shapely geometries. It
    counts if it holds in either order, and a row is always its own neighbour.

    >>> pgdense.gdbscan(db, "parcels", output="blocks", predicate="ST_Touches", min_weight=2)
    """
    return Run(db, perform("gdbscan", db, locals()))


@operation
def optics(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    min_points: p.MinPoints = 5,
    max_eps: p.MaxEps = None,
    xi: p.Xi = 0.05,
    eps: p.CutEps = None,
    min_cluster_size: p.SmallestCluster = None,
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
) -> Run:
    """Order the rows so that clusters of every density show as valleys of reachability."""
    return Run(db, perform("optics", db, locals()))


@operation
def hdbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    min_points: p.MinPoints = 5,
    cut: p.Cut = "eom",
    min_cluster_size: p.SmallestCluster = None,
    eps: p.CutEps = None,
    quantile: p.Quantile = 0.95,
    alpha: p.Alpha = None,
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
) -> Run:
    """Find clusters of differing density, from DBSCAN's hierarchy over all values of eps."""
    return Run(db, perform("hdbscan", db, locals()))


@operation
def eps_hdbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps: p.Eps,
    cut: p.Cut = "eom",
    min_cluster_size: p.SmallestCluster = None,
    quantile: p.Quantile = 0.95,
    alpha: p.Alpha = None,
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
) -> Run:
    """Find clusters of differing density, from the hierarchy over all values of min_points."""
    return Run(db, perform("eps_hdbscan", db, locals()))


@operation
def ao_dbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    criterion: p.Criterion = "silhouette",
    min_cluster_size: p.MinClusterSize = 1,
    geometry: p.Geometry = None,
    key: p.Key = None,
    filter: p.Filter = None,
    weight: p.Weight = None,
    metric: p.Metric = "distance",
    features: p.Features = None,
    outline: p.Outline = "convex",
    label_column: p.LabelColumn = None,
    replace: p.Replace = False,
    memory: p.Memory = "2 GB",
    threads: p.Threads = None,
) -> Run:
    """DBSCAN that searches for its own eps and min_points."""
    return Run(db, perform("ao_dbscan", db, locals()))


@operation
def suggest(
    db: "Database",
    source: p.Source,
    *,
    output: p.SuggestOutput = None,
    min_points: p.MinPoints = 5,
    geometry: p.Geometry = None,
    key: p.Key = None,
    filter: p.Filter = None,
    group_by: p.GroupBy = None,
    weight: p.Weight = None,
    metric: p.Metric = "distance",
    features: p.Features = None,
    replace: p.Replace = False,
    memory: p.Memory = "2 GB",
    threads: p.Threads = None,
) -> dict[str, Any]:
    """Propose values of eps, each with the clusters and noise that it would give.

    Returns the `suggestions` and the k-distance `curve`, each a list of dictionaries.
    """
    return perform("suggest", db, locals())


@operation
def recut(
    db: "Database",
    result: p.Result,
    *,
    output: p.RecutOutput = None,
    eps: p.CutEps = None,
    xi: p.Xi | None = None,
    cut: p.Cut | None = None,
    min_cluster_size: p.SmallestCluster = None,
    quantile: p.Quantile | None = None,
    alpha: p.Alpha = None,
    replace: p.Replace = False,
    memory: p.Memory = "2 GB",
    threads: p.Threads = None,
) -> Run:
    """Label a stored ordering or hierarchy anew. What is not given stays as it was."""
    return Run(db, perform("recut", db, locals()))


@operation
def drop(db: "Database", result: p.Result) -> list[str]:
    """Remove the tables of a result.

    Returns their names. A table that pgdense did not make is never dropped, and a `label_column`
    stays in the source.
    """
    return perform("drop", db, locals())["dropped"]


def perform(
    name: str, db: "Database", arguments: dict[str, Any], progress: Progress | None = None
) -> dict[str, Any]:
    """Run an operation over a client connection, and return its report."""
    from pgdense.db.connect import open_session
    from pgdense.db.selectables import describe_selectable
    from pgdense.pipeline import execute

    query = None
    if not isinstance(arguments.get("source"), str | None):
        source, query = describe_selectable(arguments["source"])
        arguments = arguments | {"source": source}
    checked = p.OPERATIONS[name].check(arguments)
    with open_session(db) as session:
        return execute(session, name, checked, progress or Progress(), query)

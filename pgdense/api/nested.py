"""Orderings, hierarchies, and the search for parameters."""

from typing import TYPE_CHECKING, Any

from pgdense import parameters as p
from pgdense.api import perform
from pgdense.api.run import Run
from pgdense.parameters.operations import operation

if TYPE_CHECKING:
    from pgdense.postgres.connect import Database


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
    dry_run: p.DryRun = False,
    min_eps: p.MinEps = None,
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
    dry_run: p.DryRun = False,
    min_eps: p.MinEps = None,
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
    dry_run: p.DryRun = False,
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
    dry_run: p.DryRun = False,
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

    Returns the `suggestions` and the k-distance `curve`, each a list of dictionaries, and any
    `hints`. If rows share positions, `min_eps` is the distance below which nothing is proposed.
    """
    return perform("suggest", db, locals())

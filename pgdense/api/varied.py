"""Clusters of varied density."""

from typing import TYPE_CHECKING

from pgdense import parameters as p
from pgdense.api import perform
from pgdense.api.run import Run
from pgdense.parameters.operations import operation

if TYPE_CHECKING:
    from pgdense.postgres.connect import Database


@operation
def dvbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps: p.Eps,
    min_points: p.MinPoints = 5,
    max_variance: p.MaxVariance = None,
    max_range: p.MaxRange = None,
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
    dry_run: p.DryRun = False,
) -> Run:
    """DBSCAN whose clusters stop growing where the density changes."""
    return Run(db, perform("dvbscan", db, locals()))


@operation
def vdbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps: p.Levels = None,
    min_points: p.MinPoints = 5,
    auto_min_points: p.AutoMinPoints = False,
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
    dry_run: p.DryRun = False,
) -> Run:
    """DBSCAN at one eps for each level of density, densest first."""
    return Run(db, perform("vdbscan", db, locals()))


@operation
def dmdbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps: p.Levels = None,
    min_points: p.MinPoints = 4,
    standardise: p.Standardise = False,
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
    dry_run: p.DryRun = False,
) -> Run:
    """As vdbscan, with levels from the mean distance to the three nearest neighbours."""
    return Run(db, perform("dmdbscan", db, locals()))


@operation
def vmdbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps: p.Eps,
    min_points: p.MinPoints = 5,
    eta: p.Eta = 0.005,
    rounds: p.Rounds = 3,
    min_cluster_size: p.MinClusterSize = 1,
    geometry: p.Geometry = None,
    key: p.Key = None,
    filter: p.Filter = None,
    group_by: p.GroupBy = None,
    weight: p.Weight = None,
    features: p.Features = None,
    outline: p.Outline = "convex",
    label_column: p.LabelColumn = None,
    replace: p.Replace = False,
    memory: p.Memory = "2 GB",
    threads: p.Threads = None,
    dry_run: p.DryRun = False,
) -> Run:
    """DBSCAN after drawing a copy of each point towards the cluster that it fits best."""
    return Run(db, perform("vmdbscan", db, locals()))


@operation
def vddbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps: p.Levels = None,
    min_points: p.MinPoints = 4,
    eta: p.Eta = 0.005,
    rounds: p.Rounds = 3,
    min_cluster_size: p.MinClusterSize = 1,
    geometry: p.Geometry = None,
    key: p.Key = None,
    filter: p.Filter = None,
    group_by: p.GroupBy = None,
    weight: p.Weight = None,
    features: p.Features = None,
    outline: p.Outline = "convex",
    label_column: p.LabelColumn = None,
    replace: p.Replace = False,
    memory: p.Memory = "2 GB",
    threads: p.Threads = None,
    dry_run: p.DryRun = False,
) -> Run:
    """dmdbscan after moving a copy of the points as vmdbscan does."""
    return Run(db, perform("vddbscan", db, locals()))

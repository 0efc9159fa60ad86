"""Fuzzy and uncertain clustering."""

from typing import TYPE_CHECKING

from pgdense import parameters as p
from pgdense.api import perform
from pgdense.api.run import Run
from pgdense.parameters.operations import operation

if TYPE_CHECKING:
    from pgdense.postgres.connect import Database


@operation
def fuzzy_core_dbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps: p.Eps,
    min_points_low: p.MinPointsLow = None,
    min_points_high: p.MinPointsHigh = None,
    border_membership: p.BorderMembership = "min",
    min_membership: p.MinMembership = 0,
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
    """DBSCAN in which a row is a core to a degree, between two counts of neighbours."""
    return Run(db, perform("fuzzy_core_dbscan", db, locals()))


@operation
def fuzzy_border_dbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps_high: p.EpsHigh,
    eps_low: p.EpsLow = None,
    min_points: p.MinPoints = 5,
    border_membership: p.BorderMembership = "min",
    min_membership: p.MinMembership = 0,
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
    """DBSCAN whose clusters fade out between two distances, and may overlap."""
    return Run(db, perform("fuzzy_border_dbscan", db, locals()))


@operation
def fuzzy_dbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps_high: p.EpsHigh,
    eps_low: p.EpsLow = None,
    min_points_low: p.MinPointsLow = None,
    min_points_high: p.MinPointsHigh = None,
    border_membership: p.BorderMembership = "min",
    min_membership: p.MinMembership = 0,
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
    """DBSCAN with a range for both eps and min_points: fuzzy cores and overlapping borders."""
    return Run(db, perform("fuzzy_dbscan", db, locals()))


@operation
def fn_dbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps: p.Eps,
    decay: p.Decay = "linear",
    edge_membership: p.EdgeMembership = 0.1,
    min_cardinality: p.MinCardinality = None,
    relative_cardinality: p.RelativeCardinality = None,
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
    """DBSCAN in which a near neighbour counts for more than a far one."""
    return Run(db, perform("fn_dbscan", db, locals()))


@operation
def soft_dbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps: p.Eps,
    min_points: p.MinPoints = 5,
    fuzziness: p.Fuzziness = 2,
    nearest_clusters: p.NearestClusters = 4,
    tolerance: p.Tolerance = 1e-4,
    max_iterations: p.MaxIterations = 100,
    min_membership: p.MinMembership = 0,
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
    """Share DBSCAN's clustered rows among nearby clusters, by fuzzy c-means."""
    return Run(db, perform("soft_dbscan", db, locals()))


@operation
def fdbscan(
    db: "Database",
    source: p.Source,
    *,
    output: p.Output,
    eps: p.Eps,
    accuracy: p.Accuracy,
    min_points: p.MinPoints = 5,
    samples: p.Samples = 8,
    seed: p.Seed = 0,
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
    dry_run: p.DryRun = False,
) -> Run:
    """DBSCAN for points whose positions are uncertain, such as GPS fixes."""
    return Run(db, perform("fdbscan", db, locals()))

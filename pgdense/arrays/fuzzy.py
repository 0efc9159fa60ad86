"""Fuzzy and uncertain clustering."""

from typing import TYPE_CHECKING, Any

from pgdense import parameters as p
from pgdense.arrays.clustering import Clustering, LowerBound, OwnMetric, cluster

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def fuzzy_core_dbscan(
    items: Any,
    *,
    eps: p.Eps,
    min_points_low: p.MinPointsLow = None,
    min_points_high: p.MinPointsHigh = None,
    border_membership: p.BorderMembership = "min",
    min_membership: p.MinMembership = 0,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """DBSCAN in which a row is a core to a degree, between two counts of neighbours."""
    return cluster(fuzzy_core_dbscan, locals())


def fuzzy_border_dbscan(
    items: Any,
    *,
    eps_high: p.EpsHigh,
    eps_low: p.EpsLow = None,
    min_points: p.MinPoints = 5,
    border_membership: p.BorderMembership = "min",
    min_membership: p.MinMembership = 0,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """DBSCAN whose clusters fade out between two distances, and may overlap."""
    return cluster(fuzzy_border_dbscan, locals())


def fuzzy_dbscan(
    items: Any,
    *,
    eps_high: p.EpsHigh,
    eps_low: p.EpsLow = None,
    min_points_low: p.MinPointsLow = None,
    min_points_high: p.MinPointsHigh = None,
    border_membership: p.BorderMembership = "min",
    min_membership: p.MinMembership = 0,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """DBSCAN with a range for both eps and min_points: fuzzy cores and overlapping borders."""
    return cluster(fuzzy_dbscan, locals())


def fn_dbscan(
    items: Any,
    *,
    eps: p.Eps,
    decay: p.Decay = "linear",
    edge_membership: p.EdgeMembership = 0.1,
    min_cardinality: p.MinCardinality = None,
    relative_cardinality: p.RelativeCardinality = None,
    standardise: p.Standardise = False,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """DBSCAN in which a near neighbour counts for more than a far one."""
    return cluster(fn_dbscan, locals())


def soft_dbscan(
    items: Any,
    *,
    eps: p.Eps,
    min_points: p.MinPoints = 5,
    fuzziness: p.Fuzziness = 2,
    nearest_clusters: p.NearestClusters = 4,
    tolerance: p.Tolerance = 1e-4,
    max_iterations: p.MaxIterations = 100,
    min_membership: p.MinMembership = 0,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """Share DBSCAN's clustered rows among nearby clusters, by fuzzy c-means."""
    return cluster(soft_dbscan, locals())


def fdbscan(
    items: Any,
    *,
    eps: p.Eps,
    accuracy: "ArrayLike",
    min_points: p.MinPoints = 5,
    samples: p.Samples = 8,
    seed: p.Seed = 0,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """DBSCAN for points whose positions are uncertain, such as GPS fixes."""
    return cluster(fdbscan, locals())

"""Clusters of varied density."""

from typing import TYPE_CHECKING, Any

from pgdense import parameters as p
from pgdense.arrays.clustering import Clustering, LowerBound, OwnMetric, cluster

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def dvbscan(
    items: Any,
    *,
    eps: p.Eps,
    min_points: p.MinPoints = 5,
    max_variance: p.MaxVariance = None,
    max_range: p.MaxRange = None,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """DBSCAN whose clusters stop growing where the density changes."""
    return cluster(dvbscan, locals())


def vdbscan(
    items: Any,
    *,
    eps: p.Levels = None,
    min_points: p.MinPoints = 5,
    auto_min_points: p.AutoMinPoints = False,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """DBSCAN at one eps for each level of density, densest first."""
    return cluster(vdbscan, locals())


def dmdbscan(
    items: Any,
    *,
    eps: p.Levels = None,
    min_points: p.MinPoints = 4,
    standardise: p.Standardise = False,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """As vdbscan, with levels from the mean distance to the three nearest neighbours."""
    return cluster(dmdbscan, locals())


def vmdbscan(
    items: Any,
    *,
    eps: p.Eps,
    min_points: p.MinPoints = 5,
    eta: p.Eta = 0.005,
    rounds: p.Rounds = 3,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """DBSCAN after drawing a copy of each point towards the cluster that it fits best."""
    return cluster(vmdbscan, locals())


def vddbscan(
    items: Any,
    *,
    eps: p.Levels = None,
    min_points: p.MinPoints = 4,
    eta: p.Eta = 0.005,
    rounds: p.Rounds = 3,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """dmdbscan after moving a copy of the points as vmdbscan does."""
    return cluster(vddbscan, locals())

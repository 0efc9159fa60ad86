"""Orderings, hierarchies, and the search for parameters."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pgdense import parameters as p
from pgdense.arrays.clustering import Clustering, LowerBound, OwnMetric, cluster

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def optics(
    items: Any,
    *,
    min_points: p.MinPoints = 5,
    max_eps: p.MaxEps = None,
    xi: p.Xi = 0.05,
    eps: p.CutEps = None,
    min_cluster_size: p.SmallestCluster = None,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
    min_eps: p.MinEps = None,
) -> Clustering:
    """Order the rows so that clusters of every density show as valleys of reachability."""
    return cluster(optics, locals())


def hdbscan(
    items: Any,
    *,
    min_points: p.MinPoints = 5,
    cut: p.Cut = "eom",
    min_cluster_size: p.SmallestCluster = None,
    eps: p.CutEps = None,
    quantile: p.Quantile = 0.95,
    alpha: p.Alpha = None,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
    min_eps: p.MinEps = None,
) -> Clustering:
    """Find clusters of differing density, from DBSCAN's hierarchy over all values of eps."""
    return cluster(hdbscan, locals())


def eps_hdbscan(
    items: Any,
    *,
    eps: p.Eps,
    cut: p.Cut = "eom",
    min_cluster_size: p.SmallestCluster = None,
    quantile: p.Quantile = 0.95,
    alpha: p.Alpha = None,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """Find clusters of differing density, from the hierarchy over all values of min_points."""
    return cluster(eps_hdbscan, locals())


def ao_dbscan(
    items: Any,
    *,
    criterion: p.Criterion = "silhouette",
    min_cluster_size: p.MinClusterSize = 1,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """DBSCAN that searches for its own eps and min_points."""
    return cluster(ao_dbscan, locals())


def suggest(
    items: Any,
    *,
    min_points: p.MinPoints = 5,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Mapping[str, Any]:
    """Values of eps to try, as `suggestions`, and the k-distance `curve`."""
    return {"suggestions": [], "curve": []} | dict(cluster(suggest, locals()).chosen)

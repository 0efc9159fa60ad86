"""DBSCAN, and its forms for other neighbour rules."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pgdense import parameters as p
from pgdense.arrays.clustering import Clustering, LowerBound, OwnMetric, cluster

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def dbscan(
    items: Any,
    *,
    eps: p.Eps,
    min_points: p.MinPoints = 5,
    borders: p.Borders = True,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """DBSCAN on points, feature vectors, shapely geometries, or objects of your own.

    An item's index is its key. `group_by` and `weight` have one value for each item, or name
    columns if the items are a data frame. `crs` (an EPSG code, or anything else that pyproj takes)
    lets `eps` have a unit. Longitude comes first, and a height counts only with the `metric` "3d".

    Geometries may have the `metric` "hausdorff" or "frechet". For other objects, `metric` is your
    symmetric distance, and `lower_bound` spares most calls of it. That is a cheap function which is
    never above the distance or, faster, an array with a row for each object such that the
    Euclidean distance between two rows never is.

    >>> pgdense.arrays.dbscan(lonlat, eps="150 m", min_points=10, crs=4326).labels
    """
    return cluster(dbscan, locals())


def gdbscan(
    items: Any,
    *,
    predicate: Callable[[Any, Any], object],
    eps: p.Reach = 0,
    min_weight: p.MinWeight = 1,
    borders: p.Borders = True,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """As `dbscan`, but neighbours must also pass `predicate`, in either order.

    >>> pgdense.arrays.gdbscan(parcels, predicate=shapely.touches, min_weight=2).labels
    """
    return cluster(gdbscan, locals())


def st_dbscan(
    items: Any,
    *,
    eps: p.Eps,
    time: "ArrayLike",
    time_eps: Any,
    min_points: p.MinPoints = 5,
    value: "ArrayLike | None" = None,
    value_eps: p.ValueEps = None,
    delta: p.Delta = None,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: OwnMetric = "distance",
    lower_bound: LowerBound = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """Find clusters of events that are close in space, in time and, if asked, in value.

    `time` is datetime64 values, with a timedelta or text such as "30 days" for `time_eps`; or
    numbers, with a number. `time` and `value` may name columns of a data frame.
    """
    return cluster(st_dbscan, locals())

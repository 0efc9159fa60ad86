"""The algorithms on plain arrays, with no database."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pgdense import parameters as p

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from pgdense.algorithms.labels import Nodes
    from pgdense.kernels import Bytes, Flags, Ints


@dataclass(frozen=True, repr=False, eq=False)
class Clustering:
    """One entry for each input row. Clusters are numbered from 1, largest first."""

    labels: "Ints"  # -1 for noise and for skipped rows
    sizes: "Ints"  # sizes[0] belongs to cluster 1
    candidate_pairs: int
    exact_distances: int
    # The further columns of the result table, such as reachability; also as attributes.
    columns: "Mapping[str, NDArray[Any]]"
    tree: "Nodes | None"
    chosen: Mapping[str, Any]  # the parameters that ao_dbscan settled on
    _roles: "Bytes"

    def __getattr__(self, name: str) -> "NDArray[Any]":
        if name not in vars(self).get("columns", ()):
            raise AttributeError(name)
        return self.columns[name]

    @property
    def core(self) -> "Flags":
        from pgdense.algorithms.labels import CORE

        return self._roles == CORE

    @property
    def roles(self) -> "NDArray[Any]":
        """'core', 'border', 'noise', or 'skipped' for a row with a NaN or an infinity."""
        import numpy as np

        from pgdense.algorithms.labels import ROLES

        return np.array(ROLES)[self._roles]

    def __repr__(self) -> str:
        return (
            f"<Clustering of {len(self.labels):,} rows: {len(self.sizes):,} clusters"
            f" that hold {self.sizes.sum():,}>"
        )


def dbscan(
    items: Any,
    *,
    eps: p.Eps,
    min_points: p.MinPoints = 5,
    borders: p.Borders = True,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: "Callable[[Any, Any], float] | ArrayLike | None" = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """DBSCAN on points, feature vectors, shapely geometries, or objects of your own.

    An item's index is its key. `group_by` and `weight` have one value for each item. `crs` (an
    EPSG code, or anything else that pyproj takes) lets `eps` have a unit; longitude comes first.

    Geometries may have the `metric` "hausdorff" or "frechet". For other objects, `metric` is your
    symmetric distance, and `lower_bound` spares most calls of it. That is a cheap function which is
    never above the distance or, faster, an array with a row for each object such that the
    Euclidean distance between two rows never is.

    >>> pgdense.arrays.dbscan(lonlat, eps="150 m", min_points=10, crs=4326).labels
    """
    return _cluster(dbscan, locals())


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
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: "Callable[[Any, Any], float] | ArrayLike | None" = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """As `dbscan`, but neighbours must also pass `predicate`, in either order.

    >>> pgdense.arrays.gdbscan(parcels, predicate=shapely.touches, min_weight=2).labels
    """
    return _cluster(gdbscan, locals())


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
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: "Callable[[Any, Any], float] | ArrayLike | None" = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """Order the rows so that clusters of every density show as valleys of reachability."""
    return _cluster(optics, locals())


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
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: "Callable[[Any, Any], float] | ArrayLike | None" = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """Find clusters of differing density, from DBSCAN's hierarchy over all values of eps."""
    return _cluster(hdbscan, locals())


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
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: "Callable[[Any, Any], float] | ArrayLike | None" = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """Find clusters of differing density, from the hierarchy over all values of min_points."""
    return _cluster(eps_hdbscan, locals())


def ao_dbscan(
    items: Any,
    *,
    criterion: p.Criterion = "silhouette",
    min_cluster_size: p.MinClusterSize = 1,
    weight: "ArrayLike | None" = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: "Callable[[Any, Any], float] | ArrayLike | None" = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """DBSCAN that searches for its own eps and min_points."""
    return _cluster(ao_dbscan, locals())


def suggest(
    items: Any,
    *,
    min_points: p.MinPoints = 5,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: "Callable[[Any, Any], float] | ArrayLike | None" = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Mapping[str, Any]:
    """Values of eps to try, as `suggestions`, and the k-distance `curve`."""
    return {"suggestions": [], "curve": []} | dict(_cluster(suggest, locals()).chosen)


def _cluster(function: Callable[..., Any], given: dict[str, Any]) -> Clustering:
    from pgdense.algorithms.labels import for_all_rows
    from pgdense.arrays.items import cluster_items

    arguments = given | p.Operation.declared_by(function).check(given)
    labels, found, usable = cluster_items(function.__name__, arguments)
    return Clustering(
        labels.cluster,
        labels.sizes,
        found.candidate_pairs,
        found.exact_distances,
        for_all_rows(found.columns, usable),
        found.nodes,
        found.chosen,
        labels.role,
    )

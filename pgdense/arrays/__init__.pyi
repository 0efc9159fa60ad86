# This is made from the declarations by `python -m docs.generate`, for editors and type checkers.
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from pgdense.arrays.clustering import Clustering as Clustering

__all__ = [
    "Clustering",
    "ao_dbscan",
    "dbscan",
    "dmdbscan",
    "dvbscan",
    "eps_hdbscan",
    "fdbscan",
    "fn_dbscan",
    "fuzzy_border_dbscan",
    "fuzzy_core_dbscan",
    "fuzzy_dbscan",
    "gdbscan",
    "hdbscan",
    "optics",
    "soft_dbscan",
    "st_dbscan",
    "suggest",
    "vdbscan",
    "vddbscan",
    "vmdbscan",
]

def dbscan(
    items: Any,
    *,
    eps: float | str,
    min_points: int = 5,
    borders: bool = True,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """Find the regions where at least min_points rows lie within eps of each other.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        min_points: A row with this many neighbours, itself included, is a core.
        borders: Let rows next to a core join its cluster. Off gives DBSCAN*.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def gdbscan(
    items: Any,
    *,
    predicate: Callable[[Any, Any], object],
    eps: float | str = 0,
    min_weight: float = 1,
    borders: bool = True,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """DBSCAN in which neighbours are the rows within eps that also pass a predicate.

    `predicate` is the name of a SQL function, or a Python function of two shapely geometries or
    other items. It counts if it holds in either order, and a row is always its own neighbour.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        predicate: A boolean function of two geometries, such as ST_Touches.
        eps: How far apart rows that pass the predicate may be.
        min_weight: A row whose neighbours, itself included, weigh this much is a core.
        borders: Let rows next to a core join its cluster. Off gives DBSCAN*.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def st_dbscan(
    items: Any,
    *,
    eps: float | str,
    time_eps: Any,
    min_points: int = 5,
    time: ArrayLike,
    value: ArrayLike | None = None,
    value_eps: float | None = None,
    delta: float | None = None,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """Find clusters of events that are close in space, in time and, if asked, in value.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        time_eps: Neighbours are at most this far apart in time: '30 minutes'.
        min_points: A row with this many neighbours, itself included, is a core.
        time: One time for each item, or the name of a data frame's column.
        value: One value for each item, or the name of a data frame's column.
        value_eps: Neighbours' values differ by at most this.
        delta: A cluster admits only values within this of its mean so far.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def fuzzy_core_dbscan(
    items: Any,
    *,
    eps: float | str,
    min_points_low: int | None = None,
    min_points_high: int | None = None,
    border_membership: str = "min",
    min_membership: float = 0,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """DBSCAN in which a row is a core to a degree, between two counts of neighbours.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        min_points_low: A core has more neighbours than this. Default: half of min_points_high.
        min_points_high: With this many it is a full core. Default: twice min_points_low, or 10.
        border_membership: Which of a cluster's neighbouring cores sets a border's membership:
            the weakest tie, as in the paper, or the strongest.
        min_membership: A row whose best membership is lower is labelled noise.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def fuzzy_border_dbscan(
    items: Any,
    *,
    eps_high: float | str,
    eps_low: float | str | None = None,
    min_points: int = 5,
    border_membership: str = "min",
    min_membership: float = 0,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """DBSCAN whose clusters fade out between two distances, and may overlap.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps_high: The distance at which neighbourhood has faded to 0.
        eps_low: Rows this near are full neighbours. Default: half of eps_high.
        min_points: A row with this many neighbours, itself included, is a core.
        border_membership: Which of a cluster's neighbouring cores sets a border's membership:
            the weakest tie, as in the paper, or the strongest.
        min_membership: A row whose best membership is lower is labelled noise.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def fuzzy_dbscan(
    items: Any,
    *,
    eps_high: float | str,
    eps_low: float | str | None = None,
    min_points_low: int | None = None,
    min_points_high: int | None = None,
    border_membership: str = "min",
    min_membership: float = 0,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """DBSCAN with a range for both eps and min_points: fuzzy cores and overlapping borders.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps_high: The distance at which neighbourhood has faded to 0.
        eps_low: Rows this near are full neighbours. Default: half of eps_high.
        min_points_low: A core has more neighbours than this. Default: half of min_points_high.
        min_points_high: With this many it is a full core. Default: twice min_points_low, or 10.
        border_membership: Which of a cluster's neighbouring cores sets a border's membership:
            the weakest tie, as in the paper, or the strongest.
        min_membership: A row whose best membership is lower is labelled noise.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def fn_dbscan(
    items: Any,
    *,
    eps: float | str,
    decay: str = "linear",
    edge_membership: float = 0.1,
    min_cardinality: float | None = None,
    relative_cardinality: float | None = None,
    standardise: bool = False,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """DBSCAN in which a near neighbour counts for more than a far one.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        decay: How a neighbour's membership falls with distance.
        edge_membership: A neighbour's membership at eps.
        min_cardinality: A core's memberships sum to at least this. Default: 3.
        relative_cardinality: Instead of min_cardinality: that sum, as a share of the largest.
        standardise: Scale each feature to one range, so that no distance is above 1.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def soft_dbscan(
    items: Any,
    *,
    eps: float | str,
    min_points: int = 5,
    fuzziness: float = 2,
    nearest_clusters: int = 4,
    tolerance: float = 0.0001,
    max_iterations: int = 100,
    min_membership: float = 0,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """Share DBSCAN's clustered rows among nearby clusters, by fuzzy c-means.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        min_points: A row with this many neighbours, itself included, is a core.
        fuzziness: The exponent of fuzzy c-means, above 1; larger is softer.
        nearest_clusters: How many clusters may share a row: its own and the nearest others.
        tolerance: Stop once no centre moves this far.
        max_iterations: Stop after this many steps; 0 gives DBSCAN.
        min_membership: A row whose best membership is lower is labelled noise.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def fdbscan(
    items: Any,
    *,
    eps: float | str,
    accuracy: ArrayLike,
    min_points: int = 5,
    samples: int = 8,
    seed: int = 0,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    crs: Any | None = None,
) -> Clustering:
    """DBSCAN for points whose positions are uncertain, such as GPS fixes.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        accuracy: One accuracy for each item, or the name of a data frame's column.
        min_points: A row with this many neighbours, itself included, is a core.
        samples: Possible positions drawn for each row, up to 32.
        seed: With a row's key, this fixes its draws.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def optics(
    items: Any,
    *,
    min_points: int = 5,
    max_eps: float | str | None = None,
    xi: float = 0.05,
    eps: float | str | None = None,
    min_cluster_size: int | None = None,
    min_eps: float | str | None = None,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """Order the rows so that clusters of every density show as valleys of reachability.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        min_points: A row with this many neighbours, itself included, is a core.
        max_eps: Rows farther apart are never neighbours. Default: no limit.
        xi: The least relative step in reachability that bounds a cluster.
        eps: Label as DBSCAN would at this eps, instead of by xi or cut.
        min_cluster_size: The fewest rows in a cluster. Default for xi, eom and leaf: a weight
            of min_points, or 5 rows.
        min_eps: No cluster splits below this distance. Default: 0, or from the data if rows
            share positions.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def hdbscan(
    items: Any,
    *,
    min_points: int = 5,
    cut: str = "eom",
    min_cluster_size: int | None = None,
    eps: float | str | None = None,
    quantile: float = 0.95,
    alpha: float | None = None,
    min_eps: float | str | None = None,
    max_cluster_size: int | None = None,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """Find clusters of differing density, from DBSCAN's hierarchy over all values of eps.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        min_points: A row with this many neighbours, itself included, is a core.
        cut: How clusters are picked from the hierarchy.
        min_cluster_size: The fewest rows in a cluster. Default for xi, eom and leaf: a weight
            of min_points, or 5 rows.
        eps: Label as DBSCAN would at this eps, instead of by xi or cut.
        quantile: For the last two cuts: jumps above this quantile part clusters.
        alpha: For alpha_shape: the squared radius of its discs. Default: from the data.
        min_eps: No cluster splits below this distance. Default: 0, or from the data if rows
            share positions.
        max_cluster_size: For eom and leaf: the most rows in a cluster. A larger one gives way
            to those inside it, or to noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def eps_hdbscan(
    items: Any,
    *,
    eps: float | str,
    cut: str = "eom",
    min_cluster_size: int | None = None,
    quantile: float = 0.95,
    alpha: float | None = None,
    max_cluster_size: int | None = None,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """Find clusters of differing density, from the hierarchy over all values of min_points.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        cut: How clusters are picked from the hierarchy.
        min_cluster_size: The fewest rows in a cluster. Default for xi, eom and leaf: a weight
            of min_points, or 5 rows.
        quantile: For the last two cuts: jumps above this quantile part clusters.
        alpha: For alpha_shape: the squared radius of its discs. Default: from the data.
        max_cluster_size: For eom and leaf: the most rows in a cluster. A larger one gives way
            to those inside it, or to noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def ao_dbscan(
    items: Any,
    *,
    criterion: str = "silhouette",
    min_cluster_size: int = 1,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """DBSCAN that searches for its own eps and min_points.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        criterion: What the search maximises.
        min_cluster_size: Clusters of fewer rows become noise.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def suggest(
    items: Any,
    *,
    min_points: int = 5,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> dict[str, Any]:
    """Propose values of eps, each with the clusters and noise that it would give.

    It returns the `suggestions` and the k-distance `curve`, each a list of dictionaries, and any
    `hints`. If rows share positions, `min_eps` is the distance below which nothing is proposed.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        min_points: A row with this many neighbours, itself included, is a core.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def dvbscan(
    items: Any,
    *,
    eps: float | str,
    min_points: int = 5,
    max_variance: float | None = None,
    max_range: float | None = None,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """DBSCAN whose clusters stop growing where the density changes.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        min_points: A row with this many neighbours, itself included, is a core.
        max_variance: A core expands only if its neighbours' counts have at most this mean
            squared distance from the cluster's mean count. Default: it follows that mean.
        max_range: And only if those counts span at most this. Default: no limit.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def vdbscan(
    items: Any,
    *,
    eps: float | str | Sequence[float | str] | None = None,
    min_points: int = 5,
    auto_min_points: bool = False,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """DBSCAN at one eps for each level of density, densest first.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps: One eps for each density: '20 m, 80 m'. Default: found from the data.
        min_points: A row with this many neighbours, itself included, is a core.
        auto_min_points: Choose min_points from the data too.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def dmdbscan(
    items: Any,
    *,
    eps: float | str | Sequence[float | str] | None = None,
    min_points: int = 4,
    standardise: bool = False,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    metric: str | Callable[[Any, Any], float] = "distance",
    lower_bound: Callable[[Any, Any], float] | ArrayLike | None = None,
    crs: Any | None = None,
) -> Clustering:
    """As vdbscan, with levels from the mean distance to the three nearest neighbours.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps: One eps for each density: '20 m, 80 m'. Default: found from the data.
        min_points: A row with this many neighbours, itself included, is a core.
        standardise: Scale each feature to one range, so that no distance is above 1.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        metric: As for a table or, for objects of your own, your symmetric distance.
        lower_bound: This spares most calls of your metric. It is a cheap function that is never
            above it or, faster, an array with a row for each object, where the distance between
            two rows never is.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def vmdbscan(
    items: Any,
    *,
    eps: float | str,
    min_points: int = 5,
    eta: float = 0.005,
    rounds: int = 3,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    crs: Any | None = None,
) -> Clustering:
    """DBSCAN after drawing a copy of each point towards the cluster that it fits best.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps: Rows at most this far apart are neighbours: '150 m', '0.5 km'.
        min_points: A row with this many neighbours, itself included, is a core.
        eta: How far a row moves towards a rival cluster in each round.
        rounds: Rounds of moving; with 0 nothing moves.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

def vddbscan(
    items: Any,
    *,
    eps: float | str | Sequence[float | str] | None = None,
    min_points: int = 4,
    eta: float = 0.005,
    rounds: int = 3,
    min_cluster_size: int = 1,
    group_by: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    threads: int | None = None,
    crs: Any | None = None,
) -> Clustering:
    """dmdbscan after moving a copy of the points as vmdbscan does.

    Args:
        items: Points or feature vectors, shapely geometries, a data frame, or objects of your
            own. An item's index is its key. Longitude comes first, and a height counts only
            with the metric '3d'.
        eps: One eps for each density: '20 m, 80 m'. Default: found from the data.
        min_points: A row with this many neighbours, itself included, is a core.
        eta: How far a row moves towards a rival cluster in each round.
        rounds: Rounds of moving; with 0 nothing moves.
        min_cluster_size: Clusters of fewer rows become noise.
        group_by: One group for each item, or the name of a data frame's column.
        weight: One weight for each item, or the name of a data frame's column.
        threads: Threads to compute on. Default: all cores.
        crs: Anything that pyproj takes. It lets a distance have a unit.
    """

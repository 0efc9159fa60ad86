"""The algorithms on plain arrays, with no database."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pgdense import parameters as p
from pgdense.errors import ParameterError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from pgdense.kernels import Bytes, Flags, Ints
    from pgdense.rows import Rows


@dataclass(frozen=True, repr=False, eq=False)
class Clustering:
    """One entry for each input row. Clusters are numbered from 1, largest first."""

    labels: "Ints"  # -1 for noise and for skipped rows
    sizes: "Ints"  # sizes[0] belongs to cluster 1
    _roles: "Bytes"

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
    points: "ArrayLike",
    *,
    eps: p.Eps,
    min_points: p.MinPoints = 5,
    borders: p.Borders = True,
    min_cluster_size: p.MinClusterSize = 1,
    group_by: "ArrayLike | None" = None,
    weight: "ArrayLike | None" = None,
    crs: Any = None,
    threads: p.Threads = None,
) -> Clustering:
    """DBSCAN on an array with one to three coordinates in each row. A row's index is its key.

    `group_by` and `weight` have one value for each row. `crs` (an EPSG code, or anything else
    that pyproj takes) lets `eps` have a unit; longitude comes before latitude.

    >>> pgdense.arrays.dbscan(lonlat, eps="150 m", min_points=10, crs=4326).labels
    """
    return _cluster(dbscan, locals())


def _cluster(function: Callable[..., Any], given: dict[str, Any]) -> Clustering:
    from pgdense.algorithms.labels import number_clusters
    from pgdense.clustering import find_components, method_for
    from pgdense.crs import load_crs
    from pgdense.kernels import Pool
    from pgdense.space import choose_space

    arguments = p.Operation.declared_by(function).check(given)
    rows = _rows(given["points"], given["weight"], given["group_by"])
    crs = None if given["crs"] is None else load_crs(str(given["crs"]))
    heights = rows.places.shape[1] == 3
    space = choose_space(arguments["eps"], crs, rows.extent, geography=False, heights=heights)
    usable = rows.where(rows.usable)
    with Pool(arguments["threads"]) as pool:
        method = method_for(function.__name__, arguments)
        found = find_components(method, usable, usable.groups, space, pool)
    labels = number_clusters(found, rows.usable, arguments["min_cluster_size"])
    return Clustering(labels.cluster, labels.sizes, labels.role)


def _rows(points: Any, weight: Any, group_by: Any) -> "Rows":
    import numpy as np

    from pgdense.rows import Rows

    try:
        # Kernels are compiled for one kind of array: contiguous and writable.
        places = np.require(points, np.float64, ["C", "A", "W", "E"])
        weights = None if weight is None else np.require(weight, np.float64, ["C", "A", "W", "E"])
    except (TypeError, ValueError) as error:
        raise ParameterError(
            f"points and weight must be arrays of numbers: {error}", "Use NaN where one is missing."
        ) from None
    if places.ndim == 1 or places.shape[1:] == (1,):
        places = np.column_stack([places, np.zeros(len(places))])
    if places.shape[1:] not in ((2,), (3,)):
        raise ParameterError(
            f"points has the shape {places.shape}", "Give one to three coordinates in each row."
        )
    for name, values in (("weight", weight), ("group_by", group_by)):
        if values is not None and np.shape(values) != (len(places),):
            raise ParameterError(
                f"{name} has the shape {np.shape(values)}",
                f"Give one value for each of the {len(places):,} points.",
            )
    groups = None if group_by is None else _group_codes(np.asarray(group_by))
    return Rows(np.arange(len(places)), places, weights, groups)


def _group_codes(values: "NDArray[Any]") -> "Ints":
    import numpy as np

    if values.dtype != object:
        return np.unique(values, return_inverse=True)[1]
    # Objects may not be sortable. NaN, which differs from itself, joins None in one group.
    codes: dict[Any, int] = {}
    keys = (None if isinstance(value, float) and value != value else value for value in values)
    return np.fromiter((codes.setdefault(key, len(codes)) for key in keys), np.int64)

"""What the functions on arrays share: how they are run, and what they return."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from pgdense.parameters.operations import Operation

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from pgdense.algorithms.labels import Memberships, Nodes
    from pgdense.compute.kernels import Bytes, Flags, Ints

OwnMetric: TypeAlias = str | Callable[[Any, Any], float]
LowerBound: TypeAlias = "Callable[[Any, Any], float] | ArrayLike | None"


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
    chosen: Mapping[str, Any]  # the parameters that the algorithm chose for itself
    memberships: "Memberships | None"  # of a fuzzy algorithm: one entry for each row and cluster
    scores: Mapping[str, float | None]  # its partition coefficient and fuzzy performance index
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


def cluster(function: Callable[..., Any], given: dict[str, Any]) -> Clustering:
    from pgdense.algorithms.labels import (
        further_columns,
        label_rows,
        partition_scores,
        rank_clusters,
        tally,
    )
    from pgdense.arrays.items import cluster_items

    arguments = given | Operation.declared_by(function).check(given)
    found, valid = cluster_items(function.__name__, arguments)
    ids, sizes = rank_clusters(*tally(found), arguments.get("min_cluster_size"))
    labels = label_rows(found, valid, ids)
    return Clustering(
        labels.cluster,
        sizes,
        found.candidate_pairs,
        found.exact_distances,
        further_columns(found, labels, valid),
        found.nodes,
        found.chosen,
        labels.memberships,
        partition_scores(labels.memberships.squares(), int(valid.sum()), len(sizes))
        if labels.memberships
        else {},
        labels.role,
    )

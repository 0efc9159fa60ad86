"""What a function on arrays returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pgdense.spec.tables import CORE, ROLES

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from pgdense.algorithms.base import Memberships, Nodes
    from pgdense.compute.kernels import Bytes, Flags, Ints


@dataclass(frozen=True, repr=False, eq=False)
class Clustering:
    """Each array has an entry for each item. Clusters are numbered from 1, largest first."""

    labels: "Ints"  # -1 for noise and for skipped rows
    sizes: "Ints"  # sizes[0] belongs to cluster 1
    candidate_pairs: int
    exact_distances: int
    # The extra columns of the result table, such as reachability; also as attributes.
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
        return self._roles == CORE

    @property
    def roles(self) -> "NDArray[Any]":
        """A role is 'core', 'border', 'noise', or 'skipped' for a NaN or an infinity."""
        import numpy as np

        return np.array(ROLES)[self._roles]

    def __repr__(self) -> str:
        return (
            f"<Clustering of {len(self.labels):,} rows: {len(self.sizes):,} clusters"
            f" that hold {self.sizes.sum():,}>"
        )

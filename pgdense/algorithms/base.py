"""What an algorithm is, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.neighbours.interface import Neighbours

if TYPE_CHECKING:
    from pgdense.algorithms.steps.memberships import CoreLinks


class Nodes(NamedTuple):
    """These are nested clusters. A node's number is the label of its own rows."""

    parent: Ints  # or NONE
    high: Floats  # the level at which it stops being a cluster of its own
    low: Floats
    size: Ints
    stability: Floats
    selected: Flags


class Memberships(NamedTuple):
    row: Ints
    cluster: Ints  # a label, until the clusters are numbered
    membership: Floats
    core: Flags


@dataclass(frozen=True)
class Fit:
    labels: Ints  # any small number that a cluster's rows share, or NONE
    is_core: Flags
    columns: Mapping[str, Any] = field(default_factory=dict)  # an array by row for each name
    chosen: Mapping[str, Any] = field(default_factory=dict)  # parameters found from the data
    tree: Nodes | None = None
    memberships: "Memberships | CoreLinks | None" = None  # links wait until blocks are merged
    radii: Floats | None = None  # with no eps, some distances like one give outlines their scale


class Algorithm(ABC):
    """A subclass that also has a method `core_rule` can label new rows, through `assign`."""

    @abstractmethod
    def fit(self, neighbours: Neighbours) -> Fit:
        """Cluster one or more rows."""

    def refit(self, neighbours: Neighbours, stored: Mapping[str, Any]) -> Fit:
        """Cluster the same rows again, given the stored columns that `recut_from` declares."""
        return self.fit(neighbours)

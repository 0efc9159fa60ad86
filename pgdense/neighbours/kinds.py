"""Lists the kinds of neighbours, and picks the one for a dataset."""

from pgdense.compute.pool import Pool
from pgdense.errors import ParameterError
from pgdense.neighbours.dataset import Dataset
from pgdense.neighbours.interface import Neighbours
from pgdense.neighbours.objects import OwnObjectNeighbours, ShapeNeighbours
from pgdense.neighbours.points import PointNeighbours
from pgdense.neighbours.queried import QueriedNeighbours
from pgdense.neighbours.vectors.neighbours import VectorNeighbours

# The first that accepts a dataset serves it.
KINDS: list[type[Neighbours]] = [
    OwnObjectNeighbours,
    QueriedNeighbours,
    ShapeNeighbours,
    VectorNeighbours,
    PointNeighbours,
]


def neighbours_in(dataset: Dataset, pool: Pool) -> Neighbours:
    kind = next(kind for kind in KINDS if kind.accepts(dataset))
    if dataset.predicate and not kind.tests_predicate:
        raise ParameterError(f"metric {dataset.metric} takes no predicate", "Leave one out.")
    return kind(dataset, pool)

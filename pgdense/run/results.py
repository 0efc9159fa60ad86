"""A scan gives the source's rows with their labels, in one block or in many."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from pgdense.algorithms.base import Fit
from pgdense.algorithms.steps.labels import renamed, tally
from pgdense.algorithms.steps.memberships import CoreLinks
from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool
from pgdense.compute.ragged import pick
from pgdense.compute.rows import NONE, Rows
from pgdense.geometry.shapes import Shapes, take_shapes
from pgdense.geometry.space import Space
from pgdense.neighbours.interface import Work
from pgdense.spec.declarations import Declaration

Result = TypeVar("Result")


class HaloCores(NamedTuple):
    """A row in a halo may miss some of its neighbours, but never gains one.

    So one that is a core there is a true core, and joins its label there to its own block's.
    """

    keys: Ints
    labels: Ints


@dataclass(frozen=True)
class BlockResult:
    """These are the rows that one block owns. They need no database, so can be spooled or sent."""

    declaration: Declaration
    rows: Rows  # in key order
    fit: Fit  # of the valid ones
    label_count: int
    work: Work
    null_geometries: int
    group_values: Sequence[object]  # of each group code
    shapes: Shapes | None = None
    features: Floats | None = None
    halo: HaloCores = field(default_factory=lambda: HaloCores(*np.empty((2, 0), np.int64)))

    def without_halo(self, owned: Flags) -> "BlockResult":
        """Keep the owned rows. Labels go by their lowest key, so a second try gives the same."""
        sizes, first_rows = tally(self.fit.labels, self.label_count)
        present, names = np.flatnonzero(sizes), np.full(self.label_count, NONE)
        names[present[np.argsort(first_rows[present])]] = np.arange(len(present))
        fit, own = renamed(self.fit, names), owned[self.rows.valid]
        in_halo, links = fit.is_core & ~own, fit.memberships
        if isinstance(links, CoreLinks):
            table = pick(links.table, own[links.table.rows])
            links = links._replace(table=table._replace(rows=(np.cumsum(own) - 1)[table.rows]))
        columns = {name: column[own] for name, column in fit.columns.items()}
        return replace(
            self,
            rows=self.rows.where(owned),
            fit=Fit(fit.labels[own], fit.is_core[own], columns, memberships=links),
            label_count=len(present),
            shapes=self.shapes and take_shapes(self.shapes, np.flatnonzero(owned)),
            halo=HaloCores(self.rows.keys[self.rows.valid][in_halo], fit.labels[in_halo]),
        )


class BlockResults(Protocol):
    def map(
        self, function: Callable[..., Result], calls: Mapping[int, Sequence[Any]]
    ) -> Iterator[Result]:
        """Call `function(block, pool, *arguments)` wherever each of these blocks is, in order."""


class LocalResults(NamedTuple):
    blocks: Sequence[BlockResult]
    pool: Pool

    def map(
        self, function: Callable[..., Result], calls: Mapping[int, Sequence[Any]]
    ) -> Iterator[Result]:
        for done, (number, arguments) in enumerate(calls.items()):
            self.pool.progress.advance(done, len(calls))
            yield self.pool.run(self._call, function, number, arguments)

    def _call(self, function: Callable[..., Result], number: int, arguments: Any) -> Result:
        return function(self.blocks[number], self.pool, *arguments)


class Scan(NamedTuple):
    results: BlockResults
    space: Space  # in which the rows are drawn
    blocks: int = 1  # as the record counts them
    halos: Sequence[Sequence[int]] = ((),)  # for each block, those whose halos may reach into it
    whole: BlockResult | None = None  # the block, if there is only one
    expected: tuple[int, int] | None = None  # of all the blocks: the rows, and the sum of the keys
    counts: Mapping[str, int] = {}  # more for the record
    hints: Sequence[str] = ()
    is_around: bool = False  # whether its rows have the measure INSIDE

    @classmethod
    def of_one(cls, result: BlockResult, space: Space, pool: Pool, blocks: int = 1) -> "Scan":
        return cls(LocalResults([result], pool), space, blocks, whole=result)

    def map_all(self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        return self.results.map(function, dict.fromkeys(range(len(self.halos)), arguments))

"""What a scan gives: the source's rows with their components, in one part or in many."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from pgdense.algorithms.labels import Components
from pgdense.algorithms.seams import HaloCores
from pgdense.compute.kernels import Floats
from pgdense.compute.pool import Pool
from pgdense.compute.rows import Rows
from pgdense.geometry.shapes import Shapes
from pgdense.geometry.space import Space

Result = TypeVar("Result")


@dataclass(frozen=True)
class Part:
    """The rows that one block owns. It needs no database, and so can be shelved or sent."""

    rows: Rows  # in key order
    found: Components  # of the valid ones
    null_geometries: int
    group_values: Sequence[object]  # of each group code
    shapes: Shapes | None = None
    features: Floats | None = None
    halo: HaloCores = field(default_factory=lambda: HaloCores(*np.empty((2, 0), np.int64)))


class Parts(Protocol):
    def __len__(self) -> int: ...

    def map(
        self, function: Callable[..., Result], calls: Mapping[int, Sequence[Any]]
    ) -> Iterator[Result]:
        """Call `function(part, pool, *arguments)` wherever each of these parts is, in order."""


class LocalParts:
    def __init__(self, parts: Sequence[Part], pool: Pool) -> None:
        self.parts, self._pool = parts, pool

    def __len__(self) -> int:
        return len(self.parts)

    def map(
        self, function: Callable[..., Result], calls: Mapping[int, Sequence[Any]]
    ) -> Iterator[Result]:
        for done, (number, arguments) in enumerate(calls.items()):
            self._pool.progress.advance(done, len(calls))
            yield self._pool.run(self._call, function, number, arguments)

    def _call(self, function: Callable[..., Result], number: int, arguments: Any) -> Result:
        return function(self.parts[number], self._pool, *arguments)


class Scan(NamedTuple):
    parts: Parts
    space: Space  # in which the rows are drawn
    blocks: int = 1
    halos: Sequence[Sequence[int]] = ((),)  # for each part, those whose halos may reach into it
    whole: Part | None = None  # the part, if there is only one
    expected: tuple[int, int] | None = None  # of all the parts: the rows, and the sum of the keys

    @classmethod
    def of_one(cls, part: Part, space: Space, pool: Pool, blocks: int = 1) -> "Scan":
        return cls(LocalParts([part], pool), space, blocks, whole=part)

"""The readers give source rows as arrays, and the algorithms take them so."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgdense.compute.kernels import Flags, Floats, Ints, kernel
from pgdense.errors import SourceError

NONE = -1  # in place of a row, a label or a group
INSIDE = "inside"  # with `around`, this measure is 1 for a row in that place, and else 0


@dataclass(frozen=True)
class Rows:
    keys: Ints  # an integer key itself, or the rank of any other key
    places: Floats  # x, y and perhaps z, or a shape's middle; NaN for a NULL or empty geometry
    # Other numbers by name, such as "weight" and "time". NULL is NaN, and a date is in seconds.
    measures: Mapping[str, Floats] = field(default_factory=dict)
    groups: Ints | None = None  # codes from 0
    measurable: Flags | None = None  # where that does not depend on having a place

    def __post_init__(self) -> None:
        # Kernels do not check bounds, and a caller's own functions can stand in for PostgreSQL's.
        columns = (self.places, self.groups, self.measurable, *self.measures.values())
        if any(column is not None and len(column) != len(self) for column in columns):
            raise ValueError("columns of different lengths")

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def weights(self) -> Floats | None:
        return self.measures.get("weight")

    def with_weights(self, weights: Floats) -> "Rows":
        return replace(self, measures={**self.measures, "weight": weights})

    def take(self, positions: Ints) -> "Rows":
        return _combined([self], lambda columns: columns[0].take(positions, axis=0))

    def where(self, keep: Flags) -> "Rows":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    @staticmethod
    def concatenate(blocks: Sequence["Rows"]) -> "Rows":
        return _combined(blocks, np.concatenate)

    def key_order(self) -> Ints | None:
        """Return the positions that sort the rows by key, or None if they are sorted."""
        return np.argsort(self.keys) if (self.keys[1:] < self.keys[:-1]).any() else None

    @cached_property
    def _survey(self) -> tuple[Flags, Floats]:
        placed, extent = np.empty(len(self), np.bool_), np.empty((2, self.places.shape[1]))
        extent[0], extent[1] = np.inf, -np.inf
        _survey(self.places, placed, extent)
        return placed, extent

    @property
    def placed(self) -> Flags:
        return self._survey[0]

    @property
    def extent(self) -> Floats | None:
        """The extent is the low and the high corner of the rows that have a place."""
        return self._survey[1] if self.placed.any() else None

    @property
    def complete(self) -> Flags:
        return self.placed if self.measurable is None else self.measurable

    @cached_property
    def valid(self) -> Flags:
        """These rows take part, and the others are skipped."""
        if self.weights is not None and (self.weights < 0).any():
            raise SourceError(
                f"weights must not be negative, and one is {np.nanmin(self.weights):g}",
                "Leave such rows out, or set their weight to 0.",
            )
        return reduce(np.logical_and, self.known().values(), self.complete)

    def counts(self) -> Floats:
        """Return each row's weight, or 1, kept low enough for sums to be exact."""
        return np.ones(len(self)) if self.weights is None else np.minimum(self.weights, 2.0**32)

    def known(self) -> dict[str, Flags]:
        """Return where each measure is known, the weight first. Only a weight may be infinite."""
        return {
            name: ~np.isnan(column) if name == "weight" else np.isfinite(column)
            for name, column in sorted(
                self.measures.items(), key=lambda m: (m[0] != "weight", m[0])
            )
        }

    def fingerprint(self, group_hashes: Ints) -> int:
        """Return a hash that depends neither on the order of the rows nor on their blocks."""
        groups = None if self.groups is None else group_hashes[self.groups]
        others = (self.measures[name] for name in sorted(self.measures.keys() - {"weight"}))
        return sum_of_hashes(self.keys, self.places, self.weights, groups, *others)


def _combined(blocks: Sequence[Rows], combine: Callable[[list[Any]], Any]) -> Rows:
    def column(name: str) -> Any:
        columns = [getattr(block, name) for block in blocks]
        return None if columns[0] is None else combine(columns)

    measures = {n: combine([block.measures[n] for block in blocks]) for n in blocks[0].measures}
    return Rows(column("keys"), column("places"), measures, column("groups"), column("measurable"))


def sum_of_hashes(keys: Ints, *columns: Floats | Ints | None) -> int:
    return int(row_hashes(keys, *columns).sum())


def row_hashes(keys: Ints, *columns: Floats | Ints | None) -> NDArray[np.uint64]:
    """Return a hash for each row of some arrays of 64-bit values."""
    hashes = np.zeros(len(keys), np.uint64)
    for column in (keys, *columns):
        if column is not None and column.size:
            _mix(hashes, column.view(np.uint64).reshape(len(keys), -1))
    return hashes


@kernel
def _survey(places: Floats, placed: Flags, extent: Floats) -> None:
    for row in range(len(places)):
        finite = True
        for axis in range(places.shape[1]):
            finite &= np.isfinite(places[row, axis])
        placed[row] = finite
        if finite:
            for axis in range(places.shape[1]):
                extent[0, axis] = min(extent[0, axis], places[row, axis])
                extent[1, axis] = max(extent[1, axis], places[row, axis])


@kernel
def _mix(hashes: np.ndarray, words: np.ndarray) -> None:
    for row in range(len(hashes)):
        state = hashes[row]
        for column in range(words.shape[1]):
            state ^= words[row, column]
            for _ in range(2):
                state = (state ^ state >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        hashes[row] = state

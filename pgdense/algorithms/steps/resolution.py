"""Finds the distance below which geocoded coordinates say nothing.

A geocoder puts all the rows of an address at one position. Such a *stack* is infinitely dense, so
a method that looks for the densest places would find nothing but addresses.
"""

from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.ragged import grouped
from pgdense.compute.weights import ALMOST, medians
from pgdense.neighbours.interface import Neighbours

FAR = 10.0  # a row that is this many times farther out than the others is an outlier

_FEWEST_POSITIONS = 50  # fewer are the clusters themselves, and have no typical spacing
_FULL_SHARE = 0.05  # of the rows; fewer in stacks count for less
_ADDRESSES = 7  # one and its six nearest reach across an oblong street block
_JUST_BESIDE = 0.01  # of the median core distance
_SAMPLE = 1000


class MinEps(NamedTuple):
    """Both arrays are by row."""

    by_row: Floats
    stacked: Flags

    def recorded(self) -> float | list[float]:
        """Return one value, or a list if the groups differ."""
        values = np.unique(self.by_row).tolist() if self.by_row.any() else [0.0]
        return values if len(values) > 1 else values[0]

    def if_any(self) -> dict[str, float | list[float]]:
        """Return an entry of `chosen`, for the methods that have no such parameter."""
        return {"min_eps": self.recorded()} if self.by_row.any() else {}

    def as_eps(self, distances: Floats, errors: Floats) -> Floats:
        """Raise core distances to min_eps and clear of rounding, so that an eps can be read off.

        Stacks that are too few or too remote to give a min_eps are NaN.
        """
        raised = np.maximum(np.where(distances > 0, distances + errors, 0), self.by_row)
        return np.where(self.stacked & (self.by_row == 0), np.nan, raised)


def find_min_eps(
    neighbours: Neighbours,
    min_points: int,
    core_distances: Floats,
    given: float | None = None,
    by_weight: bool = True,
) -> MinEps:
    """Return the given one, or for each group one from its stacks.

    If `by_weight`, one heavy row is a stack too.
    """
    count, groups = len(neighbours), neighbours.groups
    without_stacks = MinEps(np.full(count, given or 0.0), np.zeros(count, np.bool_))
    # A search for duplicates would call a user's function all over again.
    if given is not None or (neighbours.calls_user and core_distances.all()):
        return without_stacks
    # Rows just beside an address may supply the rest of min_points.
    usual = np.nan_to_num(medians(core_distances, groups, groups.max() + 1), posinf=0)
    is_stack = core_distances <= _JUST_BESIDE * usual[groups]
    if not is_stack.any():
        return without_stacks
    positions = neighbours.coincident()
    weights = np.bincount(positions, neighbours.rows.counts(), count).astype(np.float64)
    is_stack &= weights >= max(min_points / 2, 2) * ALMOST
    if not by_weight:
        is_stack &= np.bincount(positions, minlength=count) > 1
    if not is_stack.any():
        return without_stacks
    return MinEps(_spacings(neighbours, weights, is_stack, min_points)[groups], is_stack[positions])


def _spacings(neighbours: Neighbours, weights: Floats, is_stack: Flags, min_points: int) -> Floats:
    """Return for each group how far it typically is from a stack to the addresses round it.

    `weights` has those of the positions, each at its first row.
    """
    groups = neighbours.groups
    count = int(groups.max()) + 1
    stacks = np.bincount(groups, is_stack)
    is_kept = (stacks > 0) & (np.bincount(groups, weights > 0) >= _FEWEST_POSITIONS)
    kept = is_kept[groups] & (weights > 0)
    if not kept.any():
        return np.zeros(count)
    groups, weights, is_stack = groups[kept], weights[kept], is_stack[kept]
    # The weight from which a position counts as a whole address, so as to look past the few rows
    # that lie just beside theirs. It is large only if there are many stacks, since one town hall
    # may outweigh its whole town.
    of_stacks = medians(weights[is_stack], groups[is_stack], count)
    worth = np.clip(medians(weights, groups, count, weights), of_stacks / 4, of_stacks)
    worth = np.minimum(worth, min_points * (2 + stacks) / 10)
    as_addresses = np.zeros(len(kept))
    as_addresses[kept] = np.minimum(weights / worth[groups], 1)
    addresses = neighbours.with_weights(as_addresses)
    sampled = _even_sample(neighbours.sort_keys().compress(kept, axis=0), groups)
    # A light stack needs only as many addresses as it has rows, to be no denser than they are.
    heavy = medians(weights[is_stack], groups[is_stack], count, weights[is_stack])
    needed = np.clip(np.round(heavy), 2, _ADDRESSES)[groups]
    radii = _radii(addresses, kept, needed, is_stack | sampled)
    typical = np.nan_to_num(medians(radii[sampled], groups[sampled], count), posinf=0)
    # Failed fixes at (0 0), far from all else, say nothing about the spacing of the rest.
    near = is_stack & (radii <= FAR * typical[groups])
    # One value serves a whole group, so a stack or two must not blur all the rest of it.
    totals = np.bincount(groups, weights * (near | ~is_stack), count)
    shares = np.bincount(groups, weights * near, count) / np.maximum(totals, 1)
    spacings = np.minimum(medians(radii[near], groups[near], count), typical)
    return spacings * np.sqrt(np.minimum(shares / _FULL_SHARE, 1))


def _radii(addresses: Neighbours, kept: Flags, needed: Floats, wanted: Flags) -> Floats:
    """Return for the `wanted` a bit more than the distance that holds `needed` addresses."""

    def reach(count: float, among: Flags) -> Floats:
        rows = kept.copy()
        rows[kept] = among
        return addresses.core_distances(count, rows=rows)[kept]

    # In a hamlet, seven addresses would reach the next hamlet.
    radii = 4 * reach(3, wanted)
    for count in np.unique(needed).tolist():
        radii = np.minimum(radii, 1.25 * reach(count, wanted & (needed == count)))
    return radii


def _even_sample(corners: Floats, groups: Ints) -> Flags:
    """Pick from each group by coordinates, so that keys have no say."""
    sizes, lasts = np.bincount(groups), corners[:, -1] if corners.size else np.zeros(len(groups))
    order, starts = grouped(groups, len(sizes), np.argsort(lasts))
    ranks = np.arange(len(order)) - np.repeat(starts[:-1], sizes)
    is_picked = ranks % np.repeat(sizes // _SAMPLE + 1, sizes) == 0
    # A sort by every axis is slow, and matters only to the rows that tie with one that is picked.
    levels = np.cumsum((np.diff(lasts[order], prepend=np.nan) != 0) | (ranks == 0))
    is_tied = (np.bincount(levels, is_picked) > 0)[levels]
    tied, sampled = order[is_tied], np.zeros(len(order), np.bool_)
    order[is_tied] = tied[np.lexsort((tied, *corners[tied].T, groups[tied]))]
    sampled[order[is_picked]] = True
    return sampled

"""The distances below which the coordinates say nothing: their rounding, and geocoding.

A geocoder puts all the rows of an address at one position. Such a *stack* is infinitely dense, so
a method that looks for the densest places would find nothing but addresses.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgdense.algorithms.population import Population
from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.weights import ALMOST
from pgdense.neighbours.duplicates import find_originals
from pgdense.neighbours.metrics import EUCLIDEAN, USERS
from pgdense.spec.units import Distance

ROUNDING = 4 * 2.0**-52  # of a difference of two distances, relative to the coordinates
FAR = 10.0  # a row that is this many times farther out than the others is a stray

_FEWEST_POSITIONS = 50  # fewer are the clusters themselves, and have no typical spacing
_FULL_SHARE = 0.05  # of the rows; fewer in stacks count for less
_ADDRESSES = 7  # one and its six nearest reach across an oblong street block
_HAIR = 0.01  # of the median core distance
_SAMPLE = 1000


class MinEps(NamedTuple):
    """For each row in key order, and in the result's unit."""

    by_row: Floats
    stacked: Flags

    def recorded(self) -> float | list[float]:
        """One value, or a list if the groups differ."""
        values = np.unique(self.by_row).tolist() if self.by_row.any() else [0.0]
        return values if len(values) > 1 else values[0]

    def if_any(self) -> dict[str, float | list[float]]:
        """An entry of `chosen`, for the methods that have no such parameter."""
        return {"min_eps": self.recorded()} if self.by_row.any() else {}

    def as_eps(self, distances: Floats, errors: Floats) -> Floats:
        """Core distances to read an eps from: at least min_eps, and clear of rounding errors.

        Stacks that are too few or too remote to give a min_eps are NaN.
        """
        raised = np.maximum(np.where(distances > 0, distances + errors, 0), self.by_row)
        return np.where(self.stacked & (self.by_row == 0), np.nan, raised)


def rounding_errors(population: Population) -> Floats:
    """For each row, how far rounding alone can set apart two equal distances near it."""
    metric = population.metric
    is_vector = metric is not None and metric.kind == EUCLIDEAN
    corners = metric.vectors if metric and is_vector else population.boxes[:, 0]
    scale = metric.scale if metric else 1.0
    norms = np.sqrt(np.einsum("ij,ij->i", corners, corners))[population.groups >= 0]
    return ROUNDING * scale * population.space.reported_per_unit * np.nan_to_num(norms, posinf=0)


def decimal_scales(population: Population, cores: Floats) -> Floats:
    """For each group, a power of ten at whose precision equal distances are equal, or 0.

    Only a group with many core distances that differ by rounding alone, as in a grid, gets one.
    `cores` is by place, and in the index's measure.
    """
    groups = population.index.groups
    sizes = np.bincount(groups)

    def by_group(values: Floats, groups: Ints) -> Floats:
        return np.sort(values) if len(sizes) == 1 else values[np.lexsort((values, groups))]

    errors = by_group(rounding_errors(population), population.usable_groups)
    errors = errors[sizes.cumsum() - sizes // 2 - 1] / population.space.reported_per_unit
    values, owners = by_group(cores, groups), np.repeat(np.arange(len(sizes)), sizes)
    with np.errstate(invalid="ignore", divide="ignore"):
        is_near = (np.diff(values) <= 4 * errors[owners[1:]]) & (owners[1:] == owners[:-1])
        scales = 10.0 ** np.floor(-np.log10(100 * errors))
    edges = np.flatnonzero(np.diff(is_near, prepend=False, append=False))
    firsts, lasts = edges[::2], edges[1::2]  # of each run of near values
    # Distances that are themselves hardly above the rounding must be left as they are.
    is_blurred = (values[firsts] < values[lasts]) & (values[firsts] > 1e5 * errors[owners[firsts]])
    blurred = np.bincount(owners[firsts], is_blurred * (lasts - firsts), len(sizes))
    return np.where((blurred > sizes / 20) & (scales < 1e200), scales, 0.0)


def find_min_eps(
    population: Population,
    min_points: int,
    cores: Floats,
    given: Distance | None = None,
    by_weight: bool = True,
) -> MinEps:
    """The given one, or for each group one from its stacks. `cores` is in key order.

    If `by_weight`, one heavy row is a stack too.
    """
    count, space = len(population), population.space
    none = MinEps(np.zeros(count), np.zeros(count, np.bool_))
    if given:
        return none._replace(
            by_row=np.full(count, space.measure("min_eps", given) * space.reported_per_unit)
        )
    if population.metric and population.metric.kind == USERS and cores.all():
        return none  # a search for copies would call the user's function again
    positions, groups = _positions(population), population.usable_groups
    weights = np.bincount(positions, population.rows.counts(), count).astype(np.float64)
    is_stack = weights >= max(min_points / 2, 2) * ALMOST
    if not by_weight:
        is_stack &= np.bincount(positions, minlength=count) > 1
    if is_stack.any():
        # Rows a hair beside an address may supply the rest of min_points.
        usual = np.nan_to_num(medians(cores, groups, groups.max() + 1), posinf=0)
        is_stack &= cores <= _HAIR * usual[groups]
    if not is_stack.any():
        return none
    return MinEps(_spacings(population, weights, is_stack, min_points)[groups], is_stack[positions])


def medians(values: Floats, groups: Ints, count: int, weights: Floats | None = None) -> Floats:
    """The lower median in each of `count` groups; 0 in an empty one."""
    weights = np.ones(len(values)) if weights is None else weights
    order, totals = np.lexsort((values, groups)), np.bincount(groups, weights, count)
    middles = np.searchsorted(weights[order].cumsum(), totals.cumsum() - totals / 2)
    return np.where(totals > 0, np.append(values[order], 0)[middles], 0.0)


def _positions(population: Population) -> Ints:
    """For each row, a number below the count of rows that it shares with its copies."""
    metric, valid = population.metric, population.groups >= 0
    if metric and metric.kind == USERS:  # only the distance can tell
        found = population.dbscan(0.0, 1, cores=np.ones(len(population), np.bool_))
        _, firsts, copies = np.unique(found.component, return_index=True, return_inverse=True)
        return firsts[copies]
    points = [] if metric else [population.boxes[:, 0] + 0.0]  # without negative zeros
    return (np.cumsum(valid) - 1)[find_originals(metric, population.groups, points)[valid]]


def _spacings(population: Population, weights: Floats, is_stack: Flags, min_points: int) -> Floats:
    """For each group, how far it typically is from a stack to the addresses round it.

    `weights` has those of the positions, each at its first row.
    """
    groups = population.usable_groups
    count = int(groups.max()) + 1
    stacks = np.bincount(groups, is_stack)
    is_kept = (stacks > 0) & (np.bincount(groups, weights > 0) >= _FEWEST_POSITIONS)
    kept = is_kept[groups] & (weights > 0)
    if not kept.any():
        return np.zeros(count)
    groups, weights, is_stack = groups[kept], weights[kept], is_stack[kept]
    # The weight from which a position counts as a whole address, so as to look past the few rows
    # that lie a hair beside theirs. It is large only if there are many stacks, since one town hall
    # may outweigh its whole town.
    of_stacks = medians(weights[is_stack], groups[is_stack], count)
    worth = np.clip(medians(weights, groups, count, weights), of_stacks / 4, of_stacks)
    worth = np.minimum(worth, min_points * (2 + stacks) / 10)
    codes = population.groups.copy()
    codes[np.flatnonzero(codes >= 0)[~kept]] = -1
    rows = replace(population.rows.where(kept), weights=np.minimum(weights / worth[groups], 1))
    addresses = replace(population, groups=codes, rows=rows)
    sampled = _even_sample(population.boxes[codes >= 0, 0], groups)
    # A light stack needs only as many addresses as it has rows, to be no denser than they are.
    heavy = medians(weights[is_stack], groups[is_stack], count, weights[is_stack])
    needed = np.clip(np.round(heavy), 2, _ADDRESSES)[groups]
    radii = _radii(addresses, needed, is_stack | sampled)
    typical = np.nan_to_num(medians(radii[sampled], groups[sampled], count), posinf=0)
    # Failed fixes at (0 0), far from all else, say nothing about the spacing of the rest.
    near = is_stack & (radii <= FAR * typical[groups])
    # One value serves a whole group, so a stack or two must not blur all the rest of it.
    totals = np.bincount(groups, weights * (near | ~is_stack), count)
    shares = np.bincount(groups, weights * near, count) / np.maximum(totals, 1)
    spacings = np.minimum(medians(radii[near], groups[near], count), typical)
    return spacings * np.sqrt(np.minimum(shares / _FULL_SHARE, 1))


def _radii(addresses: Population, needed: Floats, wanted: Flags) -> Floats:
    """For each wanted position, a bit more than the distance that holds `needed` addresses."""

    def reach(count: float, among: Flags) -> Floats:
        found = addresses.core_distances(count, among=among[addresses.ranks])
        return addresses.in_key_order(addresses.lengths(found))

    # In a hamlet, seven addresses would reach the next hamlet.
    radii = 4 * reach(3, wanted)
    for count in np.unique(needed).tolist():
        radii = np.minimum(radii, 1.25 * reach(count, wanted & (needed == count)))
    return radii


def _even_sample(corners: Floats, groups: Ints) -> Flags:
    """Picks from each group by coordinates, so that keys have no say."""
    order, sizes = np.lexsort((*corners.T, groups)), np.bincount(groups)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    return (ranks - (sizes.cumsum() - sizes)[groups]) % (sizes // _SAMPLE + 1)[groups] == 0

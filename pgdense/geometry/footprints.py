"""Find the clusters of two runs that lie at the same place.

Two do if their outlines meet or their centres are within eps, they are of one group, and they are
close in time. They are the more alike, the less their centres and their radii differ.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool, chunks
from pgdense.geometry.outlines.hulls import batches
from pgdense.geometry.space import Space

_AT_ONCE = 4096  # pairs, or clusters, whose outlines are parsed together
_BYTES_PER_PAIR = 120
_SLACK = 1 + 1e-9  # for rounding, in the search for candidates


class Footprints(NamedTuple):
    """A cluster with no place has NaN for its centre, and one with no outline for its radius."""

    centres: Floats  # where a straight line is the distance
    radii: Floats  # from the centre to the farthest vertex of the outline
    outlines: Any  # an array of WKB, or of None
    times: Floats  # the first and the last, or no column at all
    sizes: Ints
    groups: Ints


def measure(
    centres: Any, outlines: Any, axes: int, space: Space, pool: Pool
) -> tuple[Floats, Floats]:
    """Return the `Footprints.centres` and `radii` of some points and polygons."""
    places = np.column_stack(
        [get(centres) for get in (shapely.get_x, shapely.get_y, shapely.get_z)]
    )
    vertices, owners = shapely.get_coordinates(outlines, return_index=True)
    offsets = _embedded(vertices, space, pool) - _embedded(places[:, :2], space, pool)[owners]
    radii = np.full(len(places), np.nan)
    np.fmax.at(radii, owners, np.linalg.norm(offsets, axis=1))
    return _embedded(places[:, :axes], space, pool), radii


def _embedded(places: Floats, space: Space, pool: Pool) -> Floats:
    """Give NaN to what is off the map, as the padding of an outline may be."""
    known = np.isfinite(places).all(axis=1)
    if space.on_spheroid and known.any():
        known &= np.isfinite(space.ground.to_lonlat(places)).all(axis=1)
    points = np.full((len(places), 3 if space.on_spheroid else places.shape[1]), np.nan)
    if known.any():
        points[known] = space.embed(places[known], pool)
    return points


def at_same_place(
    old: Footprints, new: Footprints, eps: float, time_eps: float, pool: Pool
) -> tuple[Ints, Ints]:
    """Return the positions of each such pair, the most alike first."""
    found, count = [np.empty((2, 0), np.int64)], 0
    for firsts, seconds in _candidates(old, new, eps, time_eps, pool):
        meets = pool.run(_meet, old, new, firsts, seconds, eps, time_eps)
        found.append(np.array([firsts[meets], seconds[meets]]))
        count += found[-1].shape[1]
        pool.progress.repeat()
        pool.budget.require(
            f"over {count:,} pairs of an old and a new cluster overlap",
            _BYTES_PER_PAIR * count,
            "set outline to none",
        )
    firsts, seconds = np.hstack(found)
    distances = np.linalg.norm(old.centres[firsts] - new.centres[seconds], axis=1)
    keys = (
        np.nan_to_num(distances + np.abs(old.radii[firsts] - new.radii[seconds])),
        np.abs(old.times[firsts] - new.times[seconds]).sum(axis=1),
        np.abs(old.sizes[firsts] - new.sizes[seconds]),
        distances,
        firsts,
        seconds,
    )
    order = pool.run(np.lexsort, keys[::-1])
    return firsts[order], seconds[order]


def _candidates(
    old: Footprints, new: Footprints, eps: float, time_eps: float, pool: Pool
) -> Iterator[tuple[Ints, Ints]]:
    """Yield each pair whose centres are within the larger one's reach, on every axis.

    Time and group are further axes, as one address may have thousands of clusters.
    """
    sides = [
        np.flatnonzero(np.isfinite(np.hstack([f.centres, f.times])).all(axis=1)) for f in (old, new)
    ]
    if not all(map(len, sides)):
        return
    usual_span = float(np.median(np.diff(new.times[sides[1]]))) if new.times.size else 0.0
    scale = eps / (time_eps + usual_span or 1.0)
    reaches = [_reaches(each, eps, time_eps, scale) for each in (old, new)]
    apart = 2 * max(reach[placed].max() for reach, placed in zip(reaches, sides, strict=True)) + 1
    points = [
        np.column_stack([f.centres, _middles(f.times) * scale, f.groups * apart])
        for f in (old, new)
    ]
    for own, other in ((0, 1), (1, 0)):
        tree = pool.run(lambda data: KDTree(data, balanced_tree=False), points[other][sides[other]])
        for start, stop in chunks(len(sides[own]), _AT_ONCE):
            some = sides[own][start:stop]
            places, radii = points[own][some], reaches[own][some] * _SLACK
            counts = tree.query_ball_point(places, radii, np.inf, return_length=True)
            for first, last in batches(counts, 16 * _AT_ONCE):
                lists = tree.query_ball_point(places[first:last], radii[first:last], np.inf)
                mine = some[first:last].repeat(counts[first:last])
                theirs = sides[other][np.concatenate(lists).astype(np.int64)]
                is_larger = np.greater if own else np.greater_equal
                chosen = is_larger(reaches[own][mine], reaches[other][theirs])
                pairs = (theirs[chosen], mine[chosen]) if own else (mine[chosen], theirs[chosen])
                for low, high in chunks(len(pairs[0]), _AT_ONCE):
                    yield pairs[0][low:high], pairs[1][low:high]
                pool.progress.repeat()


def _middles(times: Floats) -> Floats:
    return (times[:, :1] + times[:, 1:]) / 2


def _reaches(clusters: Footprints, eps: float, time_eps: float, scale: float) -> Floats:
    reaches = np.fmax(2 * clusters.radii, eps)
    if clusters.times.size:
        reaches = np.fmax(reaches, (np.diff(clusters.times)[:, 0] + time_eps) * scale)
    return reaches


def _meet(
    old: Footprints, new: Footprints, firsts: Ints, seconds: Ints, eps: float, time_eps: float
) -> Flags:
    before, now = old.times[firsts], new.times[seconds]
    gaps = np.maximum(before[:, :1] - now[:, 1:], now[:, :1] - before[:, 1:])
    in_time = (gaps <= time_eps).all(axis=1)
    distances = np.linalg.norm(old.centres[firsts] - new.centres[seconds], axis=1)
    meets = distances <= eps
    radii = old.radii[firsts], new.radii[seconds]
    unsure = np.flatnonzero(in_time & ~meets & (distances <= (radii[0] + radii[1]) * _SLACK))
    shapes = np.array(
        [_parsed(old.outlines, firsts[unsure]), _parsed(new.outlines, seconds[unsure])]
    )
    larger, smaller = np.where(radii[0][unsure] >= radii[1][unsure], shapes, shapes[::-1])
    shapely.prepare(larger)
    meets[unsure] = shapely.intersects(larger, smaller)
    return meets & in_time


def _parsed(outlines: Any, chosen: Ints) -> Any:
    distinct, entries = np.unique(chosen, return_inverse=True)
    return shapely.from_wkb(outlines[distinct])[entries]

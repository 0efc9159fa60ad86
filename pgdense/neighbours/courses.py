"""Which way the edges of shapes run over the spheroid.

Geography's edges are great circles. A geometry's are straight in its own CRS, as a map draws them,
unless the shape steps over the edge of that map.
"""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from pgdense.crs import Crs
from pgdense.errors import SourceError
from pgdense.kernels import CHUNK_ROWS, Flags, Floats, Ints, Pool, chunks
from pgdense.neighbours.bows import FLAT, fit_bows
from pgdense.neighbours.shapes import HOLE, LINE, Shapes
from pgdense.neighbours.spheroid import unit_vectors
from pgdense.store import Store

_ROUNDING = 1e-7  # degrees
_SHORT_STEP = 1  # degrees; a ring that needs a longer one to be small is meant to be wide
_QUARTERS = np.array([0.25, 0.5, 0.75])
_MOST_HALVINGS = 40  # a projection may have a jump, which no bow will ever fit
_BOWS_PER_RADIAN = 300  # roughly
_ADDED_IN_MEMORY = 100_000  # vertices


class Followed(NamedTuple):
    """Shapes of unit vectors, with vertices added so that a bow fits each edge."""

    shapes: Shapes
    sags: Floats
    added: Flags


def great_circles(shapes: Shapes, crs: Crs, geography: bool) -> Flags:
    """For each vertex, whether the edge from it is a great circle.

    In a geometry, those are a line's steps over the edge of the map, and all the edges of a polygon
    that goes over it and back in short steps.
    """
    if geography:
        return np.ones(len(shapes.vertices), np.bool_)
    arcs, sweeps = np.zeros(len(shapes.vertices), np.bool_), _sweeps(shapes, crs)
    firsts, kinds = shapes.first_vertices, shapes.kinds
    wide = np.flatnonzero(sweeps > 180 + _ROUNDING)
    for path in np.unique(np.searchsorted(firsts, wide, "right") - 1):
        own = slice(firsts[path], firsts[path + 1])
        is_wide, is_whole_turn = sweeps[own] > 180 + _ROUNDING, sweeps[own] > 360 - _ROUNDING
        if kinds[path] == LINE:
            # One that never leaves the sides of the map is drawn from side to side.
            arcs[own] = is_wide & (~is_whole_turn & (sweeps[own] > _ROUNDING)).any()
        elif kinds[path] != HOLE:
            crossings = np.count_nonzero(is_wide & ~is_whole_turn)
            steps = wrapped(np.diff(crs.to_lonlat(shapes.vertices[own]), axis=0))
            if crossings and crossings % 2 == 0 and np.abs(steps).max() <= _SHORT_STEP:
                stop = path + 1
                while stop < len(kinds) and kinds[stop] == HOLE:
                    stop += 1
                arcs[firsts[path] : firsts[stop]] = True
    return arcs


def _sweeps(shapes: Shapes, crs: Crs) -> Floats:
    """Degrees of longitude that the edge from each vertex passes; 0 if it is surely few."""
    if crs.geographic:
        return np.abs(shapes.steps(shapes.vertices[:, 0])) * (
            1 if crs.in_degrees else np.degrees(crs.unit_size)
        )
    steps, sweeps = shapes.steps(shapes.vertices), np.zeros(len(shapes.vertices))
    long = np.flatnonzero(np.hypot(*steps.T) * crs.unit_size > crs.geod.a / 6)
    for start, stop in chunks(len(long)):
        edges, shares = long[start:stop], np.linspace(0, 1, 9)[:, None]
        places = shapes.vertices[edges, None] + shares * steps[edges, None]
        longitudes = crs.to_lonlat(places.reshape(-1, 2))[:, 0].reshape(len(edges), -1)
        with np.errstate(invalid="ignore"):
            sweeps[edges] = np.abs(wrapped(np.diff(longitudes)).sum(axis=1))
    return sweeps


def wrapped(degrees: Floats) -> Floats:
    """Differences of longitude, the short way round."""
    return (degrees + 180) % 360 - 180


def follow_edges(
    shapes: Shapes, lonlat: Floats, vectors: Floats, arcs: Flags, crs: Crs, store: Store, pool: Pool
) -> Followed:
    """`lonlat` and `vectors` are of the vertices. Edges that are not `arcs` are straight."""
    angles = np.radians(_lengths(shapes, lonlat))
    if crs.projected:  # both sides of the map may have the same longitude
        angles = np.maximum(angles, _lengths(shapes, shapes.vertices) * crs.unit_size / crs.geod.a)
    # An edge that spans an angle sags by less than a quarter of its square.
    angles[arcs | (angles * angles < 4 * FLAT)] = 0
    work = np.cumsum(1 + angles * _BOWS_PER_RADIAN)
    if not angles.any():
        return Followed(shapes._replace(vertices=vectors), angles, np.empty(0, np.bool_))
    cuts = np.unique(np.searchsorted(work, np.arange(0, work[-1], CHUNK_ROWS))).tolist()
    tasks = list(zip(cuts, [*cuts[1:], len(work)], strict=True))
    # The budget knows only of the user's vertices.
    if work[-1] - len(work) > max(len(work), _ADDED_IN_MEMORY):
        store = Store(on_disk=True)

    def follow(start: int, stop: int) -> tuple[Floats, Floats, Ints]:
        edges = start + np.flatnonzero(angles[start:stop])
        owners, shares, points, sags = _fit(shapes.vertices, vectors, edges, crs)
        own_sags, added = np.zeros(stop - start), np.flatnonzero(shares)
        own_sags[owners[shares == 0] - start] = sags[shares == 0]
        added = added[np.lexsort((shares[added], owners[added]))]
        after = owners[added] - start
        return (
            np.insert(vectors[start:stop], after + 1, points[added], axis=0),
            np.insert(own_sags, after + 1, sags[added]),
            np.bincount(after, minlength=stop - start) + 1,
        )

    counts = [np.zeros(1, np.int64)]
    with ExitStack() as stack:
        all_points, all_sags = (stack.enter_context(store.stacker()) for _ in range(2))
        for first, last in chunks(len(tasks), 2 * pool.threads):
            for points, sags, pieces in pool.map(follow, tasks[first:last], (first, len(tasks))):
                all_points.add(points)
                all_sags.add(sags[:, None])
                counts.append(pieces)
        places = np.concatenate(counts).cumsum()
        added = np.ones(places[-1], np.bool_)
        added[places[:-1]] = False
        followed = shapes._replace(
            vertices=all_points.array(), first_vertices=places[shapes.first_vertices]
        )
        return Followed(followed, all_sags.array()[:, 0], added)


def _lengths(shapes: Shapes, places: Floats) -> Floats:
    x, y = shapes.steps(places[:, 0]), shapes.steps(places[:, 1])
    return np.sqrt(x * x + y * y)


def _fit(
    places: Floats, vectors: Floats, edges: Ints, crs: Crs
) -> tuple[Ints, Floats, Floats, Floats]:
    """Halve edges until bows fit. Returns their edges, shares of the way, starts and sags."""
    starts, ends = vectors.take(edges, axis=0), vectors.take(edges + 1, axis=0)
    shares, bows = np.zeros(len(edges)), []
    for halvings in range(_MOST_HALVINGS + 1):
        width = 0.5**halvings
        samples = _sample(places, edges, shares[:, None] + width * _QUARTERS, crs)
        sags, fits = np.empty(len(edges)), np.empty(len(edges), np.bool_)
        fit_bows(starts, ends, samples, sags, fits)
        if halvings == _MOST_HALVINGS:
            sags[~fits], fits[:] = 0, True
        bows.append((edges[fits], shares[fits], starts.compress(fits, axis=0), sags[fits]))
        rest = np.flatnonzero(~fits)
        if not len(rest):
            break
        middles = samples[3 * rest + 1]
        starts, ends = np.vstack([starts[rest], middles]), np.vstack([middles, ends[rest]])
        edges, shares = np.tile(edges[rest], 2), np.append(shares[rest], shares[rest] + width / 2)
    owners, shares, starts, sags = map(np.concatenate, zip(*bows, strict=True))
    return owners, shares, starts, sags


def _sample(places: Floats, edges: Ints, shares: Floats, crs: Crs) -> Floats:
    """Unit vectors at these shares of each edge."""
    samples = np.empty((*shares.shape, 2))
    for axis, values in enumerate(places.T):
        samples[:, :, axis] = (
            values[edges, None] + shares * (values[edges + 1] - values[edges])[:, None]
        )
    lonlat = crs.to_lonlat(samples.reshape(-1, 2))
    if not np.isfinite(lonlat).all():
        x, y = places[edges[np.isfinite(lonlat).all(axis=1).argmin() // shares.shape[1]]]
        raise SourceError(
            f"the edge from ({x:g} {y:g}) leaves the ground in {crs.name}",
            "Give eps as a bare number to measure on the plane, or leave such rows out.",
        )
    return unit_vectors(lonlat)

"""This module finds which way the edges of shapes run over the spheroid.

Geography's edges are great circles. A geometry's are straight in its own CRS, as a map draws them,
unless the shape steps over the edge of that map.
"""

from contextlib import ExitStack
from itertools import pairwise

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import CHUNK_ROWS, Pool, chunks
from pgdense.compute.ragged import owners_of
from pgdense.compute.store import Store
from pgdense.errors import SourceError
from pgdense.geometry.crs import Crs
from pgdense.geometry.parabolas import FLAT, fit_parabolas
from pgdense.geometry.shapes import HOLE, LINE, Shapes
from pgdense.geometry.spheroid import unit_vectors

_ROUNDING = 1e-7  # degrees
_SHORT_STEP = 1  # degrees; a ring that needs a longer one to be small is meant to be wide
_QUARTERS = np.array([0.25, 0.5, 0.75])
_MOST_HALVINGS = 40  # a projection may have a jump, which no parabola will ever fit
_PARABOLAS_PER_RADIAN = 300  # roughly
_ADDED_IN_MEMORY = 100_000  # vertices


def great_circles(shapes: Shapes, crs: Crs, geography: bool) -> Flags:
    """Tell for each vertex whether the edge from it is a great circle.

    In a geometry, those are a line's steps over the edge of the map, and all the edges of a polygon
    that goes over it and back in short steps.
    """
    if geography:
        return np.ones(len(shapes.vertices), np.bool_)
    arcs = np.zeros(len(shapes.vertices), np.bool_)
    firsts, kinds = shapes.first_vertices, shapes.kinds
    for start, stop in chunks(len(arcs)):
        arcs[start:stop] = _longitude_spans(shapes, crs, start, stop) > 180 + _ROUNDING
    paths = np.unique(owners_of(firsts, np.flatnonzero(arcs)))
    arcs[:] = False
    for path in paths:
        own = slice(firsts[path], firsts[path + 1])
        spans = _longitude_spans(shapes, crs, own.start, own.stop)
        is_wide, is_whole_turn = spans > 180 + _ROUNDING, spans > 360 - _ROUNDING
        if kinds[path] == LINE:
            # One that never leaves the sides of the map is drawn from side to side.
            arcs[own] = is_wide & (~is_whole_turn & (spans > _ROUNDING)).any()
        elif kinds[path] != HOLE:
            crossings = np.count_nonzero(is_wide & ~is_whole_turn)
            steps = wrapped(np.diff(crs.to_lonlat(shapes.vertices[own]), axis=0))
            if crossings and crossings % 2 == 0 and np.abs(steps).max() <= _SHORT_STEP:
                stop = path + 1
                while stop < len(kinds) and kinds[stop] == HOLE:
                    stop += 1
                arcs[firsts[path] : firsts[stop]] = True
    return arcs


def _longitude_spans(shapes: Shapes, crs: Crs, start: int, stop: int) -> Floats:
    """Return the degrees of longitude that the edge from each vertex spans; 0 if surely few."""
    if crs.geographic:
        degrees = 1 if crs.in_degrees else np.degrees(crs.unit_size)
        return np.abs(shapes.steps(shapes.vertices[:, 0], start, stop)) * degrees
    steps, spans = shapes.steps(shapes.vertices, start, stop), np.zeros(stop - start)
    if len(edges := np.flatnonzero(np.hypot(*steps.T) * crs.unit_size > crs.geod.a / 6)):
        shares = np.linspace(0, 1, 9)[:, None]
        places = shapes.vertices[start + edges, None] + shares * steps[edges, None]
        longitudes = crs.to_lonlat(places.reshape(-1, 2))[:, 0].reshape(len(edges), -1)
        with np.errstate(invalid="ignore"):
            spans[edges] = np.abs(wrapped(np.diff(longitudes)).sum(axis=1))
    return spans


def wrapped(degrees: Floats) -> Floats:
    """Return differences of longitude the short way round."""
    return (degrees + 180) % 360 - 180


def follow_edges(
    shapes: Shapes, lonlat: Floats, vectors: Floats, arcs: Flags, crs: Crs, store: Store, pool: Pool
) -> tuple[Shapes, Floats, Flags]:
    """Add vertices until a parabola fits each edge that is not one of the `arcs`.

    `lonlat` and `vectors` are those of the vertices. The result is the shapes as unit vectors, the
    sag of the edge from each vertex, and which vertices were added.
    """

    def angles_of(start: int, stop: int) -> Floats:
        """Return the angle that the edge from each vertex spans, or 0 if it needs no parabola."""
        angles = np.radians(_lengths(shapes.steps(lonlat, start, stop)))
        if crs.projected:  # both sides of the map may have the same longitude
            lengths = _lengths(shapes.steps(shapes.vertices, start, stop))
            angles = np.maximum(angles, lengths * crs.unit_size / crs.geod.a)
        # An edge that spans an angle sags by less than a quarter of its square.
        angles[arcs[start:stop] | (angles * angles < 4 * FLAT)] = 0
        return angles

    def plan(start: int, stop: int) -> tuple[list[int], float]:
        """Return where tasks of about equal work start, and roughly how many vertices they add."""
        parabolas = angles_of(start, stop) * _PARABOLAS_PER_RADIAN
        work = np.cumsum(1 + parabolas)
        cuts = np.unique(np.searchsorted(work, np.arange(0, work[-1], 2 * CHUNK_ROWS)))
        return (start + cuts).tolist(), parabolas.sum()

    plans = pool.over(len(vectors), plan)
    if not (expected := sum(parabolas for _, parabolas in plans)):
        no_sags = store.empty(len(vectors))
        no_sags[:] = 0
        return shapes._replace(vertices=vectors), no_sags, np.empty(0, np.bool_)
    tasks = list(pairwise([*(cut for cuts, _ in plans for cut in cuts), len(vectors)]))
    # The budget knows only of the user's vertices.
    if expected > max(len(vectors), _ADDED_IN_MEMORY):
        store = Store(on_disk=True)

    def follow(start: int, stop: int) -> tuple[Floats, Floats, Flags]:
        edges = start + np.flatnonzero(angles_of(start, stop))
        owners, shares, points, sags = _fit(shapes.vertices, vectors, edges, crs)
        own_sags, added = np.zeros(stop - start), np.flatnonzero(shares)
        own_sags[owners[shares == 0] - start] = sags[shares == 0]
        added = added[np.lexsort((shares[added], owners[added]))]
        places = owners[added] - start + 1
        return (
            np.insert(vectors[start:stop], places, points[added], axis=0),
            np.insert(own_sags, places, sags[added]),
            np.insert(np.zeros(stop - start, np.bool_), places, True),
        )

    firsts, flags, count = shapes.first_vertices.copy(), [], 0
    with ExitStack() as stack:
        all_points, all_sags = (stack.enter_context(store.stacker()) for _ in range(2))
        for first, last in chunks(len(tasks), 2 * pool.threads):
            done = pool.map(follow, tasks[first:last], (first, len(tasks)))
            for task, (points, sags, added) in zip(tasks[first:last], done, strict=True):
                paths = slice(*np.searchsorted(shapes.first_vertices, task))
                firsts[paths] = count + np.flatnonzero(~added)[firsts[paths] - task[0]]
                all_points.add(points)
                all_sags.add(sags[:, None])
                flags.append(added)
                count += len(added)
        firsts[-1] = count
        followed = shapes._replace(vertices=all_points.array(), first_vertices=firsts)
        return followed, all_sags.array()[:, 0], np.concatenate(flags)


def _lengths(steps: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", steps, steps))


def _fit(
    places: Floats, vectors: Floats, edges: Ints, crs: Crs
) -> tuple[Ints, Floats, Floats, Floats]:
    """Halve edges until parabolas fit, and return each one's edge, share of it, start and sag."""
    starts, ends = vectors.take(edges, axis=0), vectors.take(edges + 1, axis=0)
    shares, parabolas = np.zeros(len(edges)), []
    for halvings in range(_MOST_HALVINGS + 1):
        width = 0.5**halvings
        samples = _sample(places, edges, shares[:, None] + width * _QUARTERS, crs)
        sags, fits = np.empty(len(edges)), np.empty(len(edges), np.bool_)
        fit_parabolas(starts, ends, samples, sags, fits)
        if halvings == _MOST_HALVINGS:
            sags[~fits], fits[:] = 0, True
        parabolas.append((edges[fits], shares[fits], starts.compress(fits, axis=0), sags[fits]))
        rest = np.flatnonzero(~fits)
        if not len(rest):
            break
        middles = samples[3 * rest + 1]
        starts, ends = np.vstack([starts[rest], middles]), np.vstack([middles, ends[rest]])
        edges, shares = np.tile(edges[rest], 2), np.append(shares[rest], shares[rest] + width / 2)
    owners, shares, starts, sags = map(np.concatenate, zip(*parabolas, strict=True))
    return owners, shares, starts, sags


def _sample(places: Floats, edges: Ints, shares: Floats, crs: Crs) -> Floats:
    """Return the unit vectors at these shares of each edge."""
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

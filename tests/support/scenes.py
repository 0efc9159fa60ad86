"""Small inputs of every kind, each with its full matrix of distances."""

from typing import Any, NamedTuple

import numpy as np
import shapely
from hypothesis import strategies as st

from tests.support import oracle


class Scene(NamedTuple):
    items: Any
    options: dict  # for a function in pgdense.arrays
    distances: np.ndarray  # infinite between groups
    weights: np.ndarray

    def column(self, data, values):
        count = len(self.weights)
        return np.array(
            data.draw(st.lists(st.sampled_from(values), min_size=count, max_size=count))
        )

    def run(self, algorithm, **arguments):
        return algorithm(self.items, **self.options, **arguments)


@st.composite
def scenes(draw, kinds=("points", "points", "boxes", "vectors")):
    """On a lattice, so that copies, ties and pairs exactly eps apart are common."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, kind = draw(st.integers(1, 70)), draw(st.sampled_from(kinds))
    width = draw(st.sampled_from([3, 12, 30]))
    items = rng.integers(
        0,
        [width, 4, 2, 2, 2][: 5 if kind == "vectors" else 2],
        (count, 5 if kind == "vectors" else 2),
    )
    distances = oracle.planar_distances(items)
    if kind == "boxes":
        corners = items * 2
        items = shapely.box(*corners.T, *(corners + rng.integers(1, 3, (count, 2))).T)
        low, high = shapely.bounds(items).reshape(-1, 2, 2).transpose(1, 0, 2)
        gaps = np.maximum(np.maximum(low[:, None] - high, low - high[:, None]), 0)
        distances = np.sqrt((gaps**2).sum(axis=2))
    options, weights = {"threads": draw(st.sampled_from([1, 3]))}, np.ones(count)
    if draw(st.booleans()):
        options["weight"] = weights = rng.choice([0, 0.5, 1, 2.25], count)
    if draw(st.booleans()):
        options["group_by"] = groups = rng.integers(0, 2, count)
        distances = np.where(np.equal.outer(groups, groups), distances, np.inf)
    return Scene(items, options, distances, weights)


def blobs(seed, count=60):
    """No two distances are equal, so rounding decides nothing."""
    rng = np.random.default_rng(seed)
    return rng.uniform(0, 12, (6, 2))[rng.integers(0, 6, count)] + rng.normal(0, 0.6, (count, 2))


RADII = st.sampled_from([0, 1, 1.5, 2, 3, 5])
COUNTS = st.integers(1, 8)
SEEDS = st.integers(0, 2**32)


def per_row(data, values, count):
    return data.draw(st.none() | st.lists(st.sampled_from(values), min_size=count, max_size=count))


def random_shapes(rng, count, size=60):
    """Every type, on whole coordinates so that many touch; some have enough edges for a tree."""

    def one(kind):
        origin, radius = rng.integers(0, size, 2), rng.choice([1, 2, 9])
        walk = origin + rng.integers(-2, 3, (rng.choice([2, 5, 40]), 2)).cumsum(axis=0)
        disc = shapely.Point(origin).buffer(radius, quad_segs=int(rng.choice([1, 9])))
        return (
            shapely.Point(origin),
            shapely.LineString(walk),
            shapely.box(*origin, *origin + radius),
            disc,
            disc.difference(shapely.Point(origin).buffer(radius * 0.8)),
        )[kind]

    shapes = [one(kind) for kind in rng.integers(0, 5, count)]
    for index in range(0, count, 7):
        shapes[index] = shapely.GeometryCollection([shapes[index], one(rng.integers(0, 5))])
    return np.array(shapes, object)


def random_tracks(rng, count):
    routes = rng.normal(size=(4, 30, 2)).cumsum(axis=1)
    return [
        (routes[rng.integers(4)] + rng.normal(size=(30, 2)) / 3)[:: rng.choice([1, 1, 3, -1, 15])]
        for _ in range(count)
    ]

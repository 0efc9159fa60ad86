"""Every step on vectors equals a float64 brute force, however the filter and the tree fall."""

from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest
import threadpoolctl
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from pgdense import arrays
from pgdense.compute.budget import Budget, OverBudgetError
from pgdense.compute.pool import Pool
from pgdense.compute.rows import NONE, Rows
from pgdense.errors import ParameterError
from pgdense.geometry.space import feature_space
from pgdense.neighbours import kinds
from pgdense.neighbours.dataset import Dataset
from pgdense.neighbours.interface import Neighbours
from pgdense.neighbours.pairs import Batch
from pgdense.neighbours.vectors import neighbours as served
from pgdense.neighbours.vectors import sweep, tiles
from pgdense.registry import OPERATIONS
from pgdense.spec.parameters import FEATURES
from tests.support import oracle

ROWS = 120


@pytest.fixture(autouse=True, scope="module")
def small_tiles():
    """Give a few rows a deep tree, many parts and many batches."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "_leaf_size", lambda width: 32 if width == 17 else 16)
        patch.setattr(sweep, "_FEWEST_IN_A_PART", 200)
        patch.setattr(served, "_PAIRS_PER_BATCH", 100)
        yield


def cosine_distances(vectors):
    """Round as we do, since the last decimal may otherwise fall either way."""
    units = vectors / np.abs(vectors).max(axis=1, keepdims=True)
    units /= np.sqrt(np.square(units).sum(axis=1, keepdims=True))
    distances = np.round(cdist(units, units, "sqeuclidean") / 2, 12)
    np.testing.assert_allclose(distances, cdist(vectors, vectors, "cosine"), 0, 5.1e-13)
    return distances


class Scene(NamedTuple):
    vectors: np.ndarray
    metric: str
    groups: np.ndarray
    weights: list | None
    distances: np.ndarray  # infinite between groups
    eps: float  # exactly the distance of some pair

    @property
    def arguments(self):
        return {"metric": self.metric, "group_by": self.groups, "weight": self.weights}


@st.composite
def scenes(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    width = draw(st.sampled_from([4, 6, 17, 200]))
    metric = draw(st.sampled_from(["euclidean", "euclidean", "cosine"]))
    if draw(st.booleans()):  # whole numbers have many ties
        vectors = rng.integers(1, 4, (5, width))[rng.integers(0, 5, ROWS)]
        vectors = vectors + (rng.random(vectors.shape) < 2 / width) * 1.0
    else:
        vectors = rng.normal(size=(5, width))[rng.integers(0, 5, ROWS)]
        vectors += rng.normal(size=vectors.shape) * rng.choice([0.05, 0.3], (ROWS, 1))
    vectors = vectors[rng.integers(0, ROWS, ROWS)]  # with duplicates
    vectors[: draw(st.sampled_from([0, 30]))] = vectors[-1]
    if metric == "euclidean":
        # An offset may be shared by all, part the rows in two, or belong to a few wild ones.
        offset = draw(st.sampled_from([0, 2.0**20, 2.0**45]))
        vectors[rng.random(ROWS) < draw(st.sampled_from([1, 0.5, 0.05]))] += offset
        distances = cdist(vectors, vectors)
    else:
        distances = cosine_distances(vectors)
    scale = 2.0 ** draw(st.sampled_from([0, 0, -400, -140, 140, 400]))
    distances *= 1 if metric == "cosine" else scale
    groups = rng.integers(0, draw(st.sampled_from([1, 1, 3, 40])), ROWS)
    weights = rng.choice([0, 0.5, 1, 3], ROWS).tolist() if draw(st.booleans()) else None
    eps = np.quantile(distances[distances > 0], draw(st.sampled_from([0.01, 0.1])), method="lower")
    distances[groups[:, None] != groups] = np.inf
    return Scene(vectors * scale, metric, groups, weights, distances, float(eps))


@contextmanager
def neighbours_of(scene, budget=None):
    count = len(scene.vectors)
    measures = {"weight": np.array(scene.weights, float)} if scene.weights else {}
    rows = Rows(np.arange(count), np.empty((count, 0)), measures)
    dataset = Dataset(rows, scene.groups, feature_space(None), scene.metric)
    with (
        Pool(2, budget=budget) as pool,
        kinds.neighbours_in(dataset.with_features(scene.vectors), pool) as neighbours,
    ):
        yield neighbours


@settings(max_examples=40)
@given(scenes(), st.sampled_from([1, 4, 9]))
def test_dbscan_equals_the_definition(scene, min_points):
    found = arrays.dbscan(scene.vectors, eps=scene.eps, min_points=min_points, **scene.arguments)
    near = scene.distances <= scene.eps
    labels, is_core = oracle.dbscan(near, scene.distances, min_points, scene.weights)
    assert (found.labels.tolist(), found.core.tolist()) == (labels, is_core)


@settings(max_examples=40)
@given(scenes(), st.sampled_from([1, 4, 9]), st.booleans())
def test_the_ordering_equals_the_textbook_loop(scene, min_points, is_limited):
    limit = scene.eps if is_limited else np.inf
    with pytest.MonkeyPatch.context() as patch, neighbours_of(scene) as neighbours:
        patch.setattr(neighbours, "rounding_errors", lambda: np.zeros(ROWS))
        found = neighbours.ordering(min_points, limit)
    found = found._replace(position=found.position + 1)
    expected = oracle.optics(scene.distances, min_points, limit, scene.weights)
    for column, values in zip(found, expected, strict=True):
        np.testing.assert_array_equal(column, values)


@settings(max_examples=40)
@given(scenes(), st.sampled_from([1, 4, 9]), st.booleans(), st.booleans())
def test_views_and_hierarchies_equal_their_definitions(scene, min_points, has_radius, is_viewed):
    rng, distances, own = np.random.default_rng(0), scene.distances.copy(), np.arange(ROWS)
    radius, weights = scene.eps if has_radius else None, scene.weights
    with neighbours_of(scene) as neighbours:
        if is_viewed:
            times, keep = rng.integers(0, 4, ROWS) * 1.0, rng.random(ROWS) < 0.8
            neighbours = neighbours.within(times, 1).subset(keep)
            distances[(abs(times[:, None] - times) > 1) | ~keep | ~keep[:, None]] = np.inf
        sums = neighbours.sum_within(scene.eps, own)
        counts = neighbours.count(scene.eps, enough=5)
        cores = neighbours.core_distances(min_points)
        links = neighbours.spanning_forest(cores, radius)
        hosts, entries = neighbours.first_cores(cores, radius)
    near = distances <= scene.eps
    assert sums.tolist() == (near @ own).tolist()
    assert counts.tolist() == np.minimum(near @ (weights or np.ones(ROWS)), 5).tolist()
    assert cores.tolist() == oracle.core_distances(distances, min_points, weights).tolist()
    reach = np.maximum(np.where(near, 0, np.inf) if has_radius else distances, cores)
    assert entries.tolist() == reach.min(axis=1).tolist()
    assert hosts.tolist() == np.where(entries < cores, reach.argmin(axis=1), own).tolist()
    levels = np.maximum(reach, cores[:, None])
    assert links.levels.tolist() == levels[links.firsts, links.seconds].tolist()
    values, ranks = np.unique(levels, return_inverse=True)  # SciPy takes 0 for no link
    forest = minimum_spanning_tree(np.where(levels < np.inf, ranks + 1, 0))
    assert sorted(links.levels) == sorted(values[forest.data.astype(int) - 1])


class FullScan(Neighbours):
    def __init__(self, dataset, pool):
        super().__init__(dataset, pool)
        self.vectors = dataset.features

    @staticmethod
    def accepts(dataset):
        return True

    def search(self, rows, radius):
        distances = cdist(self.vectors[rows], self.vectors)
        positions, others = np.nonzero(distances <= radius)
        return Batch.from_pairs(rows, positions, others, distances[positions, others])

    def coordinates(self):
        return self.vectors

    def moved(self, lows, highs=None):
        return self._view(vectors=lows.copy())

    def rounding_errors(self):
        return 4 * 2.0**-52 * np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors))


@settings(max_examples=2)
@given(st.integers(0, 2**32), st.booleans())
@pytest.mark.parametrize(
    "name",
    [n for n, each in OPERATIONS.items() if each.is_algorithm and FEATURES in each.takes],
)
def test_every_algorithm_gives_what_a_plain_search_does(name, seed, weighted):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(90, 5)) * rng.choice([1, 2], (90, 1)) + rng.choice([0, 9], (90, 1))
    vectors = vectors[rng.integers(0, 90, ROWS)]
    required = {"eps": 2.5, "eps_high": 2.5, "time_eps": 3}
    declared = OPERATIONS[name].arguments
    arguments = {
        a.name: required[a.name] for a in declared if a.name in required and a.default is not None
    }
    if "time_eps" in arguments:
        arguments |= {
            "time": rng.integers(0, 8, ROWS),
            "value": rng.integers(0, 3, ROWS),
            "delta": 1,
        }
    arguments["weight"] = rng.choice([0.5, 1, 2], ROWS) if weighted else None
    arguments["threads"] = 1
    if name == "gdbscan":
        arguments |= {"eps": 2.5, "min_weight": 4}
    ours = {"predicate": lambda a, b: True} if name == "gdbscan" else {}
    quick = getattr(arrays, name)(vectors, **arguments, **ours)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kinds, "KINDS", [FullScan])
        patch.setattr(FullScan, "tests_predicate", True)
        plain = getattr(arrays, name)(vectors, **arguments, **ours)
    assert plain.labels.tolist() == quick.labels.tolist()
    assert plain.roles.tolist() == quick.roles.tolist()
    for column, values in quick.columns.items():
        np.testing.assert_allclose(plain.columns[column], values, 1e-12, err_msg=column)


def test_keys_and_not_rounding_settle_the_ties_of_a_grid():
    whole = np.random.default_rng(0).integers(0, 5, (400, 4))
    found = arrays.optics(whole / 10 + 7.3, min_points=5)
    ordering, *_, predecessors = oracle.optics(cdist(whole, whole), 5)
    assert found.columns["ordering"].tolist() == ordering
    assert found.columns["predecessor"].tolist() == predecessors


@pytest.mark.parametrize("width", [4, 96, 1536])
def test_the_filter_keeps_pairs_that_float32_cannot_tell_apart(width):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(100, width)) * 10.0 ** rng.integers(0, 4, (100, 1))
    steps = rng.normal(size=centres.shape)
    steps *= (1 + 1e-9 * rng.normal(size=(100, 1))) / np.linalg.norm(steps, axis=1, keepdims=True)
    vectors = np.vstack([centres, centres + steps / 100])
    near = cdist(vectors, vectors) <= 0.01
    found = arrays.dbscan(vectors, eps=0.01, min_points=2)
    assert found.core.tolist() == (near.sum(axis=1) > 1).tolist()
    assert 50 < found.core.sum() < 150


def test_the_ends_of_the_range_of_doubles():
    tiny, huge, vectors = 5e-324, 1.7e308, np.zeros((6, 4))
    vectors[:, 0] = 0, tiny, 3 * tiny, huge, huge, -huge
    vectors[4, 1] = 1e-200
    scene = Scene(vectors, "euclidean", np.zeros(6, int), None, None, 0)
    with neighbours_of(scene) as neighbours:
        assert neighbours.core_distances(2).tolist() == [tiny, tiny, 2 * tiny, 1e-200, 1e-200, huge]
        assert neighbours.dbscan(tiny, 2)[1].tolist() == [True] * 2 + [False] * 4


def test_wild_values_and_stacks_cost_few_distances():
    vectors = np.random.default_rng(0).normal(size=(3000, 20)) + 1e9
    vectors[:2000], vectors[-3:] = vectors[0], [[1e300], [-1e30], [0]]
    assert arrays.dbscan(vectors, eps=3, min_points=5).exact_distances < 1000
    for cluster in (arrays.hdbscan, arrays.optics):
        assert cluster(vectors[:-3], min_points=5).exact_distances < 100_000


@given(scenes())
@settings(max_examples=10)
def test_a_predicate_is_given_the_vectors_themselves(scene):
    vectors = np.vstack([scene.vectors, np.full(scene.vectors.shape[1], np.nan)])[::-1]
    cut, distances = np.median(scene.vectors[:, 0]), scene.distances[::-1, ::-1]
    found = arrays.gdbscan(
        vectors,
        predicate=lambda a, b: a[0] > cut,
        eps=scene.eps,
        min_weight=3,
        metric=scene.metric,
        group_by=np.append(scene.groups, 0)[::-1],
    )
    holds = vectors[1:, 0] > cut
    near = ((distances <= scene.eps) & (holds | holds[:, None])) | np.eye(ROWS, dtype=bool)
    assert found.labels[1:].tolist() == oracle.dbscan(near, distances, 3)[0]


def test_core_distances_are_found_a_few_at_a_time_in_little_memory():
    vectors = np.random.default_rng(0).normal(size=(1000, 5))
    scene = Scene(vectors, "euclidean", np.zeros(1000, int), None, cdist(vectors, vectors), 0)
    with neighbours_of(scene, Budget(2**20, "1 MB")) as neighbours:
        assert (neighbours.core_distances(600) == np.sort(scene.distances)[:, 599]).all()
        with pytest.raises(OverBudgetError, match="pairs of neighbours"):
            neighbours.ordering(600, np.inf)


def test_blas_gets_its_threads_back():
    arrays.dbscan(np.eye(5), eps=1)
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        arrays.dbscan(np.eye(5), eps=1)
        assert threadpoolctl.threadpool_info() == before


@pytest.mark.parametrize("width", [1, 2, 3, 300])
def test_one_direction_is_at_0_and_a_zero_vector_is_skipped(width):
    direction = np.random.default_rng(0).normal(size=width)
    vectors = np.outer([1, 0.1, 3e200, 7e-200, -1, 0, 1], direction)
    vectors[-1] = vectors[-1].astype(np.float32)
    found = arrays.dbscan(vectors, metric="cosine", eps=0, min_points=1)
    assert found.labels.tolist() == [1, 1, 1, 1, 2, NONE, 1]


@pytest.mark.parametrize(
    ("pair", "eps"),
    [
        ([(1, 1, 0), (1, 0, 1)], 0.5),
        ([(3, 4), (4, 3)], 0.04),
        ([(1, 0), (4, 3)], 1 - 0.8),
        ([(1, 0, 0), (1, 2, 2)], 2 / 3),
        ([(1, 1, 0, 0), (0, 0, 1, 1)], 1),
        ([(1, 2), (-1, -2)], 2),
    ],
)
def test_a_cosine_distance_of_exactly_eps_counts(pair, eps):
    for radius, label in ((eps, 1), (eps - 2e-12, NONE)):
        found = arrays.dbscan(pair, metric="cosine", eps=radius, min_points=2)
        assert found.labels.tolist() == [label] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"crs": 4326}, "have no crs"),
        ({"eps": "1 m"}, "features have no unit"),
        ({"standardise": True}, "standardise would turn"),
    ],
)
def test_what_has_no_meaning_with_the_cosine(arguments, message):
    with pytest.raises(ParameterError, match=message):
        arrays.fn_dbscan(np.eye(2), **{"metric": "cosine", "eps": 0.1} | arguments)


def test_a_sweep_stops_once_it_is_abandoned():
    vectors = np.random.default_rng(0).normal(size=(600, 8))
    rows, calls = Rows(np.arange(600), np.empty((600, 0))), []
    with Pool(1) as pool:

        def abandon(first, second):
            calls.append(None)
            pool.abandoned[0] = True

        dataset = Dataset(rows, None, feature_space(None), predicate=abandon)
        with (
            pytest.raises(CancelledError),
            kinds.neighbours_in(dataset.with_features(vectors), pool) as neighbours,
        ):
            neighbours.dbscan(99, 5)
    assert 0 < len(calls) <= 2 * 16**2  # one tile, in both orders

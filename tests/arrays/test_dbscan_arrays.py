import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod, Transformer
from sklearn.cluster import DBSCAN

from benchmarks.data import city
from pgdense import ParameterError, SourceError, arrays
from tests.support import oracle
from tests.support.scenes import per_row


@st.composite
def lattices(draw):
    """Few distinct coordinates, so duplicates, ties and pairs exactly eps apart are common."""
    dimensions = draw(st.integers(1, 3))
    point = st.tuples(*[st.integers(0, draw(st.sampled_from([3, 8, 25])))] * dimensions)
    points = np.array(draw(st.lists(point, min_size=1, max_size=80)), float)
    scale = draw(st.sampled_from([1, 0.1, 1e-9, 1e-120, 3e100]))
    points = points * scale + draw(st.sampled_from([0, -7, 6e6])) * scale
    if draw(st.booleans()):
        points[0] = draw(st.sampled_from([1e12, -1e18, 1e200])) * scale
    eps = draw(st.sampled_from([0, 1, 2**0.5, 2, 3, 5, 100])) * scale
    return points, eps


@given(lattices(), st.integers(1, 8), st.booleans(), st.integers(1, 6), st.data())
def test_equals_the_definition(lattice, min_points, borders, min_cluster_size, data):
    points, eps = lattice
    weights = per_row(data, [0, 0.1, 0.7, 1, 2.5, 1e30], len(points))
    groups = per_row(data, ["a", "b", "c"], len(points))
    distances = oracle.planar_distances(points)
    near = distances <= eps
    if groups:
        near &= np.array(groups)[:, None] == np.array(groups)
    options = {"borders": borders, "min_cluster_size": min_cluster_size}
    found = arrays.dbscan(
        points, eps=eps, min_points=min_points, weight=weights, group_by=groups, **options
    )
    expected = oracle.dbscan(near, distances, min_points, weights, **options)
    assert (found.labels.tolist(), found.core.tolist()) == expected


@given(st.integers(0, 2**32), st.sampled_from([2, 3]), st.sampled_from([3, 40, 200]))
def test_crowded_cells_equal_the_definition(seed, dimensions, min_points):
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, 5, (6, dimensions))
    spreads = rng.choice([0, 0.02, 0.4], (6, dimensions))
    blobs = rng.integers(0, 6, 600)
    points = centres[blobs] + rng.normal(size=(600, dimensions)) * spreads[blobs]
    distances = oracle.planar_distances(points)
    found = arrays.dbscan(points, eps=1, min_points=min_points)
    expected = oracle.dbscan(distances <= 1, distances, min_points)
    assert (found.labels.tolist(), found.core.tolist()) == expected


@given(
    st.integers(0, 2**32),
    st.sampled_from([(0, 0), (180, 20), (12, 89.9999), (-70, -90), (100, 45)]),
    st.sampled_from([0.01, 150, 11e3, 2e6, 1.5e7]),
    st.integers(1, 5),
)
def test_geodesic_equals_the_definition(seed, centre, spread, min_points):
    rng = np.random.default_rng(seed)
    azimuths, metres = rng.uniform(0, 360, 30), rng.uniform(0, 3 * spread, 30)
    lonlat = np.column_stack(
        Geod(ellps="WGS84").fwd(*np.tile(centre, (30, 1)).T, azimuths, metres)[:2]
    )
    distances = oracle.geodesic_distances(lonlat)
    # One pair is exactly eps apart, or the least bit farther.
    eps = np.sort(distances, axis=None)[rng.choice([40, 70, 120, 890])]
    eps = float(rng.choice([eps, np.nextafter(eps, 0)]))
    found = arrays.dbscan(lonlat, eps=f"{eps!r} m", min_points=min_points, crs=4326)
    expected = oracle.dbscan(distances <= eps, distances.round(8), min_points)
    assert (found.labels.tolist(), found.core.tolist()) == expected


def test_a_border_midway_on_the_spheroid_joins_the_lower_key():
    side = np.array([[0.25, 50], [0.375, 50], [0.376, 50], [0.377, 50]])
    for sign in (1, -1):
        points = np.vstack([side * [sign, 1], side * [-sign, 1], [0, 50]]) + np.array([10, 0])
        labels = arrays.dbscan(points, eps="20 km", min_points=4, crs=4326).labels
        assert labels.tolist() == [1, 1, 1, 1, 2, 2, 2, 2, 1]


@pytest.mark.parametrize(("eps", "weighted"), [(60, False), (250, False), (150, True)])
def test_equals_scikit_learn_on_any_number_of_threads(eps, weighted):
    points = city(120_000)
    weights = np.random.default_rng(1).integers(0, 4, len(points)) if weighted else None
    peer = DBSCAN(eps=eps, min_samples=10).fit(points, sample_weight=weights)
    one, many = (
        arrays.dbscan(points, eps=eps, min_points=10, weight=weights, threads=n) for n in (1, 5)
    )
    assert np.array_equal(np.flatnonzero(one.core), peer.core_sample_indices_)
    oracle.assert_same_cores_and_noise(one.labels, one.core, peer.labels_)
    assert np.array_equal(one.labels, many.labels)


@pytest.mark.parametrize("eps", ["1 cm", "30 m"])
def test_addresses_wider_than_a_word(eps):
    rng = np.random.default_rng(0)
    places = rng.uniform([-180, -80], [180, 80], (20_000, 2))
    groups = rng.integers(0, 5000, len(places))
    found = arrays.dbscan(
        np.vstack([places, places + 1e-8, places]),
        group_by=np.concatenate([groups, groups, groups + 5000]),
        eps=eps,
        min_points=2,
        crs=4326,
    )
    assert found.labels.tolist() == [*range(1, 20_001)] * 2 + [-1] * 20_000


def test_memory_does_not_grow_with_eps_or_duplicates():
    def peak(points, eps):
        arrays.dbscan(points[:50], eps=eps)
        tracemalloc.start()
        sizes = arrays.dbscan(points, eps=eps).sizes
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert sizes.tolist() == [200_000]
        return used

    lattice = np.argwhere(np.ones((500, 400))).astype(float)
    assert max(peak(lattice, 1000), peak(np.ones((200_000, 2)), 2)) <= peak(lattice, 2)


@pytest.mark.parametrize("bend", [0, 0.3])
@pytest.mark.parametrize("crs", [None, 4326])
def test_two_crowds_just_over_eps_apart_take_linear_work(bend, crs):
    along = np.random.default_rng(0).uniform(0, 3, (2, 20_000))
    along[:, -1] = 1.5
    angles = np.pi / 4 + bend * along
    rows = np.array([[10], [11.0001]]) * np.array([np.cos(angles), np.sin(angles)])
    rows += (not bend) * along * np.array([1, -1])[:, None, None]
    points = rows.reshape(2, -1).T
    if crs:
        points = np.column_stack(
            Transformer.from_crs("+proj=aeqd", crs, always_xy=True).transform(*points.T)
        )
    arguments = {"eps": "1 m" if crs else 1, "crs": crs}
    found = arrays.dbscan(points, **arguments)
    assert found.sizes.tolist() == [20_000, 20_000]
    assert found.candidate_pairs < 20 * len(points)
    points[-1] += 0.001 * (points[19_999] - points[-1])
    assert arrays.dbscan(points, **arguments).sizes.tolist() == [40_000]


def test_thirds_add_up():
    assert arrays.dbscan([0, 0, 0], eps=1, min_points=1, weight=[1 / 3] * 3).core.all()
    assert not arrays.dbscan([0, 0, 0], eps=1, min_points=1, weight=[0.333333] * 3).core.any()


def test_missing_values_are_skipped_and_none_is_a_group():
    found = arrays.dbscan(
        [[0, 0], [np.nan, 0], [1, 0], [np.inf, 0], [1, 1], [0, 1]],
        weight=[1, 1, 1, 1, np.nan, 1],
        group_by=[None, "a", np.nan, "a", "a", "a"],
        eps=2,
        min_points=2,
    )
    assert found.roles.tolist() == ["core", "skipped", "core", "skipped", "skipped", "noise"]
    assert found.labels.tolist() == [1, -1, 1, -1, -1, -1]
    assert repr(found) == "<Clustering of 6 rows: 1 clusters that hold 2>"
    assert arrays.dbscan(np.empty((0, 2)), eps=1).labels.tolist() == []


@pytest.mark.parametrize(
    ("points", "arguments", "message"),
    [
        (np.zeros((2, 2, 2)), {}, "shape"),
        (["a"], {}, "array of numbers"),
        ([1, 2], {"weight": [1]}, "one value for each"),
        ([1, 2], {"weight": [1, -1]}, "negative"),
        ([[1, 2]], {"eps": "1 m"}, "no reference system"),
        ([[0, 95]], {"eps": "1 m", "crs": 4326}, "latitude 95"),
        ([[1, 2]], {"crs": "nonsense"}, "does not know"),
        ([1, 2], {"min_points": 0}, "whole number"),
    ],
)
def test_bad_input(points, arguments, message):
    with pytest.raises((ParameterError, SourceError), match=message):
        arrays.dbscan(points, **{"eps": 1} | arguments)

"""The multi-step engine and its distances, in memory, against full scans."""

import math

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from sklearn.cluster import DBSCAN

from pgdense import ParameterError, arrays
from pgdense.compute.kernels import kernel
from pgdense.neighbours import metrics
from pgdense.neighbours.callback import Callback
from pgdense.neighbours.multistep import dbscan, first_vertices
from pgdense.neighbours.multistep.refinement import nearest_neighbour, new_search
from tests.support import oracle
from tests.support.scenes import per_row, random_shapes, random_tracks


def outcome(found):
    return found.labels.tolist(), found.core.tolist()


@given(
    st.integers(0, 2**32),
    st.integers(1, 40),
    st.sampled_from(["none", "zero", "exact", "random"]),
    st.integers(1, 6),
    st.booleans(),
    st.data(),
)
def test_any_valid_lower_bound_gives_the_full_scan(seed, count, bound, min_points, borders, data):
    # Any symmetric table will do: the triangle inequality is not needed. Whole numbers make ties.
    rng = np.random.default_rng(seed)
    distances = np.triu(rng.integers(0, 40, (count, count)), 1).astype(float)
    shares = {"zero": 0, "exact": 1}.get(bound, np.triu(rng.uniform(0, 1, (count, count))))
    bounds, distances = distances * shares + (distances * shares).T, distances + distances.T
    weights, groups = per_row(data, [0, 0.5, 1, 3], count), per_row(data, [1, 2], count)
    near = (distances <= 3) & (np.equal.outer(groups, groups) if groups else True)
    found = arrays.dbscan(
        range(count),
        metric=lambda a, b: distances[a, b],
        lower_bound=None if bound == "none" else lambda a, b: bounds[a, b],
        eps=3,
        min_points=min_points,
        borders=borders,
        weight=weights,
        group_by=groups,
    )
    assert outcome(found) == oracle.dbscan(near, distances, min_points, weights, borders)


def test_the_papers_example_takes_three_exact_distances():
    names, asked = "QKZRMAI", []
    exact = {"K": 53, "Z": 69, "R": 49}

    def distance(query, other):
        asked.append(names[other])
        return exact[names[other]]

    bounds = np.array([65.0, 10, 58, 18, 55, 12])
    candidates = np.array([6, 1, 5, 3, 4, 2])
    with Callback(distance) as callback:
        metric = metrics.projected_metric(metrics.USERS, np.zeros((7, 1)))
        search = new_search(
            metric._replace(users_distance=callback.address), 75.0, np.zeros(7, int)
        )
        find = kernel(nearest_neighbour.function)
        nearest = find(search, 0, bounds, candidates, metrics.new_workspace(metric))
    assert asked == ["K", "Z", "R"]
    assert names[nearest] == "R"


def test_exact_distances_are_few_and_counted():
    values, calls = np.random.default_rng(0).uniform(0, 100, 2000), []

    def distance(a, b):
        calls.append(None)
        return abs(a - b)

    found = arrays.dbscan(values, metric=distance, lower_bound=values / 2, eps=2, min_points=5)
    assert found.sizes.tolist() == [2000]
    assert found.candidate_pairs == (np.triu(np.abs(values[:, None] - values) <= 4, 1)).sum()
    assert found.exact_distances == len(calls) < found.candidate_pairs / 20


@pytest.mark.parametrize("method", [arrays.dbscan, arrays.optics])
def test_a_pile_of_copies_costs_no_more_than_distinct_objects(method):
    line = shapely.LineString([(0, 0), (1, 1)])
    for items, metric in ((np.zeros((5000, 5)), "distance"), ([line] * 5000, "frechet")):
        found = method(items, metric=metric, eps=1, group_by=np.arange(5000) % 2)
        assert found.sizes.tolist() == [2500, 2500]
        assert max(found.candidate_pairs, found.exact_distances) < 50 * 5000


@pytest.mark.parametrize(("crs", "eps"), [(None, 0.5), (4326, "50 km")])
def test_a_wide_eps_lists_few_pairs_of_shapes(crs, eps):
    points = shapely.points(np.random.default_rng(0).uniform(0, 1, (4000, 2)))
    shapes = [*points, shapely.LineString([(9, 0), (1, 0)]), shapely.Point(9, 0.1), None]
    found = arrays.dbscan(shapes, eps=eps, crs=crs)
    assert found.roles[-3:].tolist() == ["core", "border", "skipped"]
    assert found.sizes.tolist() == [4002]
    assert found.candidate_pairs < 2 * len(points)


@pytest.mark.parametrize(("crs", "eps"), [(None, 0.01), (4326, "1 km")])
@pytest.mark.parametrize("metric", ["hausdorff", "frechet"])
def test_long_tracks_that_only_cross_are_never_listed(monkeypatch, metric, crs, eps):
    listed, bound = [], dbscan.bound_candidates

    def counted(search, batch):
        listed.append(len(batch.indices))
        return bound(search, batch)

    monkeypatch.setattr(dbscan, "bound_candidates", counted)
    lines = shapely.linestrings(np.random.default_rng(0).uniform(0, 1, (1000, 2, 2)))
    arrays.dbscan(lines, metric=metric, crs=crs, eps=eps)
    assert 1000 <= sum(listed) < 2000


def test_shapes_that_only_look_alike_are_not_copies():
    square = shapely.box(0, 0, 9, 9)
    shapes = [
        square.exterior,
        square,
        shapely.Point(5, 5),
        shapely.MultiPoint(square.exterior.coords),
    ]
    assert arrays.dbscan(shapes, eps=0, min_points=4).core.tolist() == [False, True, False, False]


def test_frames_and_generators():
    frame = geopandas.GeoDataFrame(geometry=shapely.points([(0, 60), (0.001, 60)]), crs=4326)
    assert arrays.dbscan(frame, eps="60 m", min_points=2).labels.tolist() == [1, 1]
    table = frame.get_coordinates()
    assert arrays.dbscan(table, metric=math.dist, eps=1, min_points=2).labels.tolist() == [1, 1]
    assert arrays.dbscan((x for x in (0, 5)), eps=1, min_points=1).labels.tolist() == [1, 2]


def test_columns_of_a_frame_by_name():
    frame = geopandas.GeoDataFrame(
        {
            "mag": [1, 1, 2, 1],
            "net": ["a", "a", None, "b"],
            "day": np.datetime64("2021-01-01") + np.array([0, 30, 61, 62]),
            "error": [1, 1, 1, 1],
        },
        geometry=shapely.points([(0, 60)] * 4),
        crs=4326,
        index=[9, 3, 5, 1],
    )

    def labels(method, items=frame, **arguments):
        return method(items, **{"eps": "1 m", "min_points": 2} | arguments).labels.tolist()

    assert labels(arrays.dbscan, weight="mag", group_by="net") == [1, 1, 2, -1]
    assert labels(arrays.dbscan, group_by=["net", "mag"]) == [1, 1, -1, -1]
    assert labels(arrays.fdbscan, accuracy="error", eps="1 km") == [1, 1, 1, 1]
    for span in ("30 days", "1 month", "4 weeks 48h"):
        assert labels(arrays.st_dbscan, time="day", time_eps=span) == [1, 1, 2, 2]
    by_value = {"time": "day", "time_eps": "30 days", "value": "mag", "value_eps": 0.5}
    assert labels(arrays.st_dbscan, **by_value) == [1, 1, -1, -1]
    assert labels(arrays.st_dbscan, time=[0, 60, 121, 500], time_eps="1 min") == [1, 1, -1, -1]
    # A column that is named is not a feature as well.
    assert labels(arrays.dbscan, frame[["error", "mag"]], eps=0, weight="mag") == [1, 1, 1, 1]
    with pytest.raises(ParameterError, match="no such column"):
        labels(arrays.dbscan, weight="size")
    with pytest.raises(ParameterError, match="time_eps cannot be"):
        labels(arrays.st_dbscan, time="day", time_eps="30 furlongs")


def test_an_error_in_the_users_distance_reaches_the_user():
    with pytest.raises(ZeroDivisionError):
        arrays.dbscan("abc", metric=lambda a, b: 1 / 0, eps=1, min_points=2)
    with pytest.raises(ParameterError, match="metric gave nan"):
        arrays.dbscan("abc", metric=lambda a, b: np.nan, eps=1, min_points=2)


@given(st.integers(0, 2**32), st.sampled_from([4, 9, 40]), st.sampled_from([1e-9, 1, 1e9]))
def test_vectors_equal_the_definition(seed, dimensions, scale):
    rng = np.random.default_rng(seed)
    vectors = rng.integers(0, 3, (8, dimensions))[rng.integers(0, 8, 70)]
    vectors = (vectors + (rng.uniform(size=vectors.shape) < 2 / dimensions)) * 2.0 ** round(
        np.log2(scale)
    )
    distances = oracle.planar_distances(vectors)
    eps = np.sort(distances, axis=None)[rng.integers(0, 900)]
    found = arrays.dbscan(vectors, eps=eps, min_points=4)
    assert outcome(found) == oracle.dbscan(distances <= eps, distances, 4)


def test_vectors_equal_scikit_learn_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    vectors = (
        rng.normal(size=(6000, 5)) @ rng.normal(size=(5, 200)) + rng.normal(size=(6000, 200)) / 9
    )
    peer = DBSCAN(eps=9, min_samples=6).fit(vectors)
    one, many = (arrays.dbscan(vectors, eps=9, min_points=6, threads=n) for n in (1, 4))
    assert np.array_equal(np.flatnonzero(one.core), peer.core_sample_indices_)
    oracle.assert_same_cores_and_noise(one.labels, one.core, peer.labels_)
    assert np.array_equal(one.labels, many.labels)


def assert_equals_scan(found, distances, eps, min_points):
    assert outcome(found) == oracle.dbscan(distances <= eps, distances.round(9), min_points)


@given(st.integers(0, 2**32), st.sampled_from([0.001, 1.001, 3.3]), st.integers(1, 5))
@pytest.mark.parametrize("few_rows", [0, 100], ids=["with the grid", "without"])
def test_shapes_equal_geos(monkeypatch, few_rows, seed, eps, min_points):
    monkeypatch.setattr(first_vertices, "_FEW_ROWS", few_rows)
    shapes = random_shapes(np.random.default_rng(seed), 50)
    distances = shapely.distance(shapes[:, None], shapes)
    found = arrays.dbscan(shapes, eps=eps, min_points=min_points, borders=False)
    assert outcome(found) == oracle.dbscan(distances <= eps, distances, min_points, borders=False)


@given(st.integers(0, 2**32), st.sampled_from([1, 1.5, 4]), st.integers(1, 5))
def test_hausdorff_equals_geos(seed, eps, min_points):
    lines = np.array(
        [shapely.LineString(t) for t in random_tracks(np.random.default_rng(seed), 30)]
    )
    found = arrays.dbscan(lines, metric="hausdorff", eps=eps, min_points=min_points)
    assert_equals_scan(found, shapely.hausdorff_distance(lines[:, None], lines), eps, min_points)


@pytest.mark.parametrize("seed", range(6))
def test_frechet_equals_the_definition(seed):
    tracks = random_tracks(np.random.default_rng(seed), 22)
    distances = np.array([[oracle.frechet(a, b) for b in tracks] for a in tracks])
    lines = [shapely.LineString(track) for track in tracks]
    for eps in np.sort(distances, axis=None)[30:200:12]:
        for min_points in (2, 4):
            found = arrays.dbscan(lines, metric="frechet", eps=eps, min_points=min_points)
            assert_equals_scan(found, distances, eps, min_points)


@pytest.mark.parametrize(("metres", "error"), [(1, 1e-8), (1e4, 1e-9), (1e6, 1e-7), (5e6, 2e-5)])
def test_the_stated_error_on_the_spheroid(metres, error):
    rng = np.random.default_rng(0)
    for start, azimuth in zip(rng.uniform(-90, 90, (25, 2)), rng.uniform(0, 360, 25), strict=True):
        ends = shapely.points([start, Geod(ellps="WGS84").fwd(*start, azimuth, metres)[:2]])
        for metric in ("distance", "hausdorff", "frechet"):
            labels = [
                arrays.dbscan(ends, eps=f"{eps} m", min_points=2, crs=4326, metric=metric).labels[0]
                for eps in (metres * (1 - error), metres * (1 + error))
            ]
            assert labels == [-1, 1]


@given(st.integers(0, 2**32), st.sampled_from([1, 2.5, 4]))
def test_gdbscan_equals_the_definition(seed, min_weight):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 9, (30, 2))
    boxes = shapely.box(*corners.T, *(corners + rng.integers(1, 3, (30, 2))).T)
    weights = rng.choice([0.5, 1, 2], 30).tolist()
    # `contains` holds in one order only.
    for predicate in (shapely.touches, shapely.contains):
        near = (
            predicate(boxes[:, None], boxes)
            | predicate(boxes, boxes[:, None])
            | np.eye(30, dtype=bool)
        )
        found = arrays.gdbscan(boxes, predicate=predicate, min_weight=min_weight, weight=weights)
        assert outcome(found) == oracle.dbscan(near, np.zeros((30, 30)), min_weight, weights)

"""The fuzzy and uncertain algorithms, on arrays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris

from pgdense import ParameterError, SourceError, arrays
from pgdense.algorithms.fdbscan import draw_offsets
from tests.support import oracle
from tests.support import variant_oracles as definitions
from tests.support.runs import TRIO
from tests.support.scenes import COUNTS, RADII, SEEDS, blobs, scenes


def bounds(name, eps, counts):
    return (
        {"eps": eps[1]} if name == "fuzzy_core_dbscan" else {"eps_low": eps[0], "eps_high": eps[1]}
    ) | (
        {"min_points": counts[1]}
        if name == "fuzzy_border_dbscan"
        else {"min_points_low": counts[0], "min_points_high": counts[1]}
    )


def shares(found):
    rows, clusters, degrees, _ = (column.tolist() for column in found.memberships)
    return dict(zip(zip(rows, clusters, strict=True), degrees, strict=True))


@pytest.mark.parametrize("name", TRIO)
@given(scenes(), st.tuples(RADII, RADII), st.tuples(COUNTS, COUNTS), st.sampled_from([min, max]))
def test_the_trio_equals_its_definition(name, scene, eps, counts, pick):
    eps = [max(eps)] * 2 if name == "fuzzy_core_dbscan" else sorted(eps)
    counts = [max(counts)] * 2 if name == "fuzzy_border_dbscan" else sorted(counts)
    found = scene.run(
        getattr(arrays, name), border_membership=pick.__name__, **bounds(name, eps, counts)
    )
    labels, expected = definitions.fuzzy(name, scene.distances, scene.weights, eps, counts, pick)
    assert found.labels.tolist() == labels
    assert shares(found) == pytest.approx(expected, abs=1e-6)
    best = [expected.get(pair, 0) for pair in enumerate(labels)]
    assert found.membership == pytest.approx(best, abs=1e-6)


def test_a_border_takes_its_weakest_tie_unless_asked():
    for pick, degree in (("min", 0.25), ("max", 0.75)):
        found = arrays.fuzzy_border_dbscan(
            [0, 1, 2, 3.5], eps_low=1, eps_high=3, min_points=2, border_membership=pick
        )
        assert found.membership.tolist() == [1, 1, 1, degree]


def test_four_points_worked_by_hand():
    points = [(0, 0), (100, 100), (105, 105), (115, 115)]
    found = arrays.fuzzy_dbscan(points, **bounds("fuzzy_dbscan", (10, 20), (1, 2)))
    assert found.labels.tolist() == [-1, 1, 1, 1]
    assert found.membership == pytest.approx([0, 1, 1, 0.5858], abs=1e-4)
    coefficient = pytest.approx((2 + 0.5858**2) / 4, abs=1e-4)
    assert found.scores == {"partition_coefficient": coefficient, "fuzzy_performance_index": None}


@pytest.mark.parametrize("name", TRIO)
def test_the_papers_row_for_iris(name):
    vectors, classes = load_iris(return_X_y=True)
    found = getattr(arrays, name)(vectors, **bounds(name, (1, 1), (3, 3)))
    assert found.sizes.tolist() == [100, 50]
    assert found.scores == {"partition_coefficient": 1, "fuzzy_performance_index": 1}
    f_measure = 0
    for cluster, size in enumerate(found.sizes, 1):
        members = found.labels == cluster
        shared = np.bincount(classes[members], found.membership[members]).max()
        f_measure += size / 150 * 2 * shared / (size + 50)
    assert round(f_measure, 2) == 0.78


def test_a_threshold_unlabels_weak_rows_and_keeps_their_memberships():
    arguments = {"eps_low": 1, "eps_high": 3, "min_points": 2}
    for least, label in ((0.25, 1), (0.3, -1)):
        found = arrays.fuzzy_border_dbscan([0, 1, 2, 3.5], min_membership=least, **arguments)
        assert (found.labels[3], shares(found)[3, 1]) == (label, 0.25)


@given(scenes(), RADII, st.sampled_from(["linear", "exponential"]), st.booleans(), st.data())
def test_fn_dbscan_equals_its_definition(scene, eps, decay, relative, data):
    # The paper's functions, with the slope at which they fall to 0.2 at eps.
    with np.errstate(all="ignore"):
        ratios = np.where(scene.distances == 0, 0, scene.distances / np.float64(eps))
    degrees = 1 - 0.8 * ratios if decay == "linear" else np.exp(-((ratios * np.log(5) ** 0.5) ** 2))
    near = scene.distances <= eps
    sums = np.where(near, degrees, 0) @ scene.weights
    least = data.draw(st.sampled_from([0.1, 0.5, 1] if relative else [0.5, 1.2, 3]))
    largest = np.where(np.isfinite(scene.distances), sums, 0).max(axis=1) if relative else 1
    core = sums >= least * largest - 1e-8
    threshold = {"relative_cardinality" if relative else "min_cardinality": least}
    found = scene.run(arrays.fn_dbscan, eps=eps, decay=decay, edge_membership=0.2, **threshold)
    assert found.labels.tolist() == definitions.with_cores(near, scene.distances, core)


def test_standardising_makes_features_comparable():
    vectors = np.array([[0, 0], [0, 10], [1, 990], [1, 1000]])
    arguments = {"eps": 0.01, "min_cardinality": 1.1}
    assert arrays.fn_dbscan(vectors, **arguments).labels.tolist() == [-1] * 4
    assert arrays.fn_dbscan(vectors, standardise=True, **arguments).labels.tolist() == [1, 1, 2, 2]
    with pytest.raises(ParameterError, match="distort"):
        arrays.fn_dbscan(vectors, standardise=True, crs=3857, **arguments)


@settings(max_examples=40)
@given(SEEDS, st.sampled_from([1.5, 2, 3]), st.integers(1, 4))
def test_soft_dbscan_equals_c_means_from_dbscans_clusters(seed, fuzziness, steps):
    points = blobs(seed)
    start = arrays.dbscan(points, eps=0.9, min_points=4).labels
    found = arrays.soft_dbscan(
        points,
        eps=0.9,
        min_points=4,
        fuzziness=fuzziness,
        nearest_clusters=99,
        max_iterations=steps,
    )
    expected = definitions.c_means(points, start, fuzziness, steps)
    seeds = np.full(len(points), -1)
    seeds[start > 0] = expected.argmax(axis=1)
    assert found.labels.tolist() == definitions.labels_of(seeds)
    ids, rows = definitions.numbered(seeds), np.flatnonzero(start > 0)
    wanted = {(rows[i], ids[j]): u for (i, j), u in np.ndenumerate(expected) if j in ids}
    assert shares(found) == pytest.approx(wanted, abs=1e-5)


def test_soft_dbscan_is_alike_on_the_plane_and_on_the_globe():
    metres = blobs(3, 200) * 100
    flat = arrays.soft_dbscan(metres, eps=60, max_iterations=5)
    lonlat = metres / [111_319.49, 110_574.28] + [179.995, 0]
    round_ = arrays.soft_dbscan(lonlat, eps="60 m", crs=4326, max_iterations=5)
    assert shares(round_) == pytest.approx(shares(flat), abs=1e-3)
    assert 0.3 < flat.membership[flat.labels > 0].min() < 0.9


@given(scenes(["points"]), RADII, COUNTS, st.integers(1, 4), st.integers(0, 3), st.data())
def test_fdbscan_equals_its_definition(scene, eps, min_points, samples, seed, data):
    accuracy = scene.column(data, [0, 0.5, 1, 6])
    found = scene.run(
        arrays.fdbscan,
        eps=eps,
        min_points=min_points,
        accuracy=accuracy,
        samples=samples,
        seed=seed,
    )
    offsets = draw_offsets(np.arange(len(accuracy)), seed, samples).transpose(0, 2, 1)
    positions = scene.items[:, None] + offsets * accuracy[:, None, None]
    apart = oracle.planar_distances(scene.items)
    expected = definitions.fdbscan(
        positions, np.isfinite(scene.distances), apart, eps, min_points, scene.weights
    )
    assert (found.labels.tolist(), found.core.tolist()) == expected


def test_accuracy_is_the_radius_that_holds_68_percent():
    offsets = draw_offsets(np.arange(20_000), 0, 4)
    assert (np.hypot(offsets[:, 0], offsets[:, 1]) <= 1).mean() == pytest.approx(0.68, abs=0.01)
    correlations = np.corrcoef(np.hstack([offsets[1:].reshape(-1, 8), offsets[:-1, 0]]).T)
    assert np.abs(correlations - np.eye(12)).max() < 0.03
    assert not np.allclose(offsets, draw_offsets(np.arange(20_000), 1, 4))


def test_a_vague_fix_bridges_nothing():
    lonlat = np.column_stack([np.arange(9) * 8 / 55_800, np.full(9, 60)])
    arguments = {"eps": "10 m", "min_points": 2, "crs": 4326}
    accuracy = np.array([0.1] * 9)
    assert arrays.fdbscan(lonlat, accuracy=accuracy, **arguments).sizes.tolist() == [9]
    accuracy[4] = 100
    assert arrays.fdbscan(lonlat, accuracy=accuracy, **arguments).sizes.tolist() == [4, 4]
    with pytest.raises(SourceError, match="accuracy is -100"):
        arrays.fdbscan(lonlat, accuracy=-accuracy, **arguments)


def test_soft_dbscan_keeps_antipodes_apart():
    spain = np.random.default_rng(0).normal([-3.7, 40.4], 0.2, (300, 2))
    lonlat = np.vstack([spain, spain * [1, -1] + [180, 0]])
    labels = arrays.soft_dbscan(lonlat, eps="30 km", crs=4326).labels
    assert set(labels[:300]) & set(labels[300:]) <= {-1}

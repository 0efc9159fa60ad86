"""OPTICS, the density hierarchies and the parameter searches, on arrays."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import HDBSCAN, OPTICS
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, v_measure_score

from benchmarks.data import city
from benchmarks.quality import best_cut, labelled_set
from pgdense import PgdenseError, arrays
from tests.support import oracle
from tests.support.scenes import per_row, random_tracks

lattice = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=1, max_size=70)


def columns(found):
    names = ("ordering", "reachability", "core_distance", "predecessor")
    return tuple(found.columns[name].tolist() for name in names)


def grouped(points, groups):
    distances = oracle.planar_distances(points)
    return np.where(np.equal.outer(groups, groups), distances, np.inf) if groups else distances


@given(lattice, st.integers(1, 6), st.sampled_from([None, 0, 2, 5]), st.data())
def test_optics_equals_the_definition(points, min_points, max_eps, data):
    weights, groups = per_row(data, [0, 0.5, 1, 3], len(points)), per_row(data, [1, 2], len(points))
    found = arrays.optics(
        points, min_points=min_points, max_eps=max_eps, weight=weights, group_by=groups
    )
    limit = np.inf if max_eps is None else max_eps
    assert columns(found) == oracle.optics(grouped(points, groups), min_points, limit, weights)


@given(lattice, st.integers(1, 5), st.sampled_from([None, 4]), st.sampled_from([0, 0.3, 1, "call"]))
def test_multistep_optics_equals_plain_for_any_bound(points, min_points, max_eps, share):
    distances = oracle.planar_distances(points)
    bound = (
        (lambda a, b: distances[a, b] * (a % 3) / 2)
        if share == "call"
        else np.multiply(points, share)
    )
    options = {"min_points": min_points, "max_eps": max_eps}
    found = arrays.optics(
        range(len(points)), metric=lambda a, b: distances[a, b], lower_bound=bound, **options
    )
    plain = arrays.optics(points, **options)
    assert columns(found) == columns(plain)
    assert np.array_equal(found.labels, plain.labels)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("min_points", "max_eps", "xi"), [(5, None, 0.05), (3, 4e3, 0.02), (12, 2e4, 0.1)]
)
def test_optics_equals_scikit_learn(seed, min_points, max_eps, xi):
    points = city(700, seed).round(-2 if seed % 2 else 9)
    with np.errstate(divide="ignore"):
        peer = OPTICS(min_samples=min_points, max_eps=max_eps or np.inf, xi=xi).fit(points)
    found = arrays.optics(points, min_points=min_points, max_eps=max_eps, xi=xi, min_eps=0)
    assert np.array_equal(np.argsort(found.ordering), peer.ordering_)
    assert np.array_equal(found.predecessor, peer.predecessor_)
    np.testing.assert_allclose(found.reachability, peer.reachability_, rtol=1e-12)
    strays = (found.labels < 0) & (peer.labels_ >= 0)
    for row in np.flatnonzero(strays):
        kept = np.flatnonzero((peer.labels_ == peer.labels_[row]) & ~strays)
        inside = np.delete(kept, found.ordering[kept].argmin())
        assert found.core_distance[row] > 10 * found.reachability[inside].max()
    peers = oracle.as_sets(np.where(strays, -1, peer.labels_))
    assert oracle.as_sets(found.labels) == peers != set()
    shortfalls = np.diff(peer.cluster_hierarchy_)[:, 0] + 1 - found.tree.size
    assert np.abs(shortfalls).sum() == strays.sum() < 5


@given(
    st.integers(0, 2**32),
    st.integers(1, 5),
    st.none() | st.integers(2, 6),
    st.sampled_from(["eom", "leaf"]),
    st.sampled_from([0, 0, 1.5, 2]),
    st.data(),
)
def test_hdbscan_equals_the_definition(seed, min_points, size, cut, min_eps, data):
    rng = np.random.default_rng(seed)
    points = rng.integers(0, 14, (rng.integers(1, 45), 2)) * np.array([1, 1.1])
    weights = per_row(data, [0.5, 1, 3] if size else [1, 2, 5], len(points))
    groups = per_row(data, [1, 2], len(points))
    # A given size counts rows. By default, a row stands for as many as it weighs.
    copies = np.repeat(np.arange(len(points)), 1 if size else weights or 1)
    distances = grouped(points, groups)[np.ix_(copies, copies)]
    cores = oracle.core_distances(distances, min_points, weights if size else None)
    levels = np.maximum(distances, np.maximum.outer(cores, cores)).clip(min_eps).round(12)
    options = {"min_cluster_size": size, "cut": cut, "weight": weights, "group_by": groups}
    found = arrays.hdbscan(points, min_points=min_points, min_eps=min_eps, **options)
    expected = oracle.hdbscan(levels, size or max(min_points, 2), cut == "leaf")
    assert oracle.as_sets(found.labels[copies]) == expected

    largest = max(found.sizes.max(initial=0) - data.draw(st.integers(0, 3)), size or 1)
    found = arrays.hdbscan(
        points, min_points=min_points, min_eps=min_eps, max_cluster_size=largest, **options
    )
    expected = oracle.hdbscan(
        levels,
        size or max(min_points, 2),
        cut == "leaf",
        lambda rows: len(set(copies[list(rows)])) > largest,
    )
    assert oracle.as_sets(found.labels[copies]) == expected


@pytest.mark.parametrize("largest", [30, 100, 400])
def test_max_cluster_size_agrees_with_scikit_learn(largest):
    # With min_points 2 no two links tie, and so the peer's tree is ours.
    points, options = city(3000), {"min_cluster_size": 15, "max_cluster_size": largest}
    peer = HDBSCAN(min_samples=2, copy=True, **options).fit(points)
    found = arrays.hdbscan(points, min_points=2, **options)
    assert oracle.as_sets(found.labels) == oracle.as_sets(peer.labels_) != set()
    assert arrays.hdbscan(points, min_points=2, min_cluster_size=15).sizes[0] > largest


@pytest.mark.parametrize("cut", ["eom", "leaf"])
@pytest.mark.parametrize(
    ("method", "options"),
    [("hdbscan", {}), ("hdbscan", {"min_eps": 3}), ("eps_hdbscan", {"eps": 2})],
)
def test_a_stack_above_max_cluster_size_is_noise(method, options, cut):
    points = [0] * 30 + [100] * 8 + [200] * 9
    found = getattr(arrays, method)(points, cut=cut, max_cluster_size=9, **options)
    assert found.labels.tolist() == [-1] * 30 + [2] * 8 + [1] * 9
    assert found.tree.selected.sum() == 2
    assert not found.probability[:30].any()


def test_the_strays_of_a_root_do_not_count_towards_max_cluster_size():
    assert arrays.hdbscan([0] * 8 + [20], max_cluster_size=8).sizes.tolist() == [8]
    assert arrays.hdbscan([0] * 8 + [20], max_cluster_size=7).sizes.tolist() == []


@pytest.mark.parametrize(
    "options",
    [{"cut": "parameter_change"}, {"cut": "alpha_shape"}, {"eps": 0}, {"min_cluster_size": 10}],
)
def test_max_cluster_size_is_refused_where_it_has_no_meaning(options):
    with pytest.raises(PgdenseError, match=f"max_cluster_size .* {next(iter(options))}"):
        arrays.hdbscan([0, 1], max_cluster_size=9, **options)


@given(lattice, st.integers(2, 5), st.sampled_from([1, 1.5, 3]))
def test_min_eps_is_a_floor_under_every_distance(points, min_points, min_eps):
    floored = oracle.planar_distances(points).clip(min_eps)
    own = {"metric": lambda a, b: floored[a, b] * (a != b), "min_points": min_points}
    for cut in ("eom", "parameter_change"):
        expected = arrays.hdbscan(range(len(points)), cut=cut, min_eps=0, **own)
        found = arrays.hdbscan(points, min_points=min_points, cut=cut, min_eps=min_eps)
        assert np.array_equal(found.labels, expected.labels)
        np.testing.assert_allclose(found.probability, expected.probability)
        np.testing.assert_allclose(found.outlier_score, expected.outlier_score)


@given(lattice, st.integers(2, 5), st.sampled_from([None, 1.5, 3]))
def test_optics_splits_nothing_below_min_eps(points, min_points, min_eps):
    found = arrays.optics(points, min_points=min_points, min_eps=min_eps)
    least = min_eps or found.chosen["min_eps"]
    distances = oracle.planar_distances(points)
    labels, core = oracle.dbscan(distances <= least, distances, min_points, borders=False)
    for rows in oracle.as_sets(np.where(core, labels, -1)):
        assert len(set(found.labels[list(rows)]) - {-1}) <= 1


def cores_linked(found, level):
    """The components of the cores, from the stored links alone."""
    rows = np.flatnonzero(found.link_level <= level)
    joined = np.zeros((len(found.link),) * 2, bool)
    joined[rows, found.link[rows] - 1] = True
    return oracle.as_sets(np.where(found.core_level <= level, connected_components(joined)[1], -1))


@given(lattice, st.integers(1, 6), st.sampled_from([0, 1, 2, 5**0.5, 4]))
def test_every_horizontal_cut_is_dbscan(points, min_points, eps):
    expected = arrays.dbscan(points, eps=eps, min_points=min_points)
    cores = oracle.as_sets(np.where(expected.core, expected.labels, -1))
    assert cores_linked(arrays.hdbscan(points, min_points=min_points), eps) == cores
    assert cores_linked(arrays.eps_hdbscan(points, eps=eps), 1 / min_points) == cores

    ordered = arrays.optics(points, min_points=min_points, eps=eps)
    assert np.array_equal(ordered.labels, expected.labels)
    valleys = np.cumsum(ordered.reachability[np.argsort(ordered.ordering)] > eps)[
        ordered.ordering - 1
    ]
    assert oracle.as_sets(np.where(ordered.core_distance <= eps, valleys, -1)) == cores


def test_hdbscan_agrees_with_scikit_learn_on_any_number_of_threads():
    points = city(20_000)
    peer = HDBSCAN(min_samples=10, min_cluster_size=50, copy=True).fit(points)
    one, many = (
        arrays.hdbscan(points, min_points=10, min_cluster_size=50, threads=n) for n in (1, 4)
    )
    assert adjusted_rand_score(one.labels, peer.labels_) >= 0.98
    assert np.median(np.abs(one.probability - peer.probabilities_)) < 1e-6
    for name, values in one.columns.items():
        np.testing.assert_array_equal(values, many.columns[name])


@pytest.mark.parametrize("metric", ["distance", "hausdorff"])
def test_shapes(metric):
    lines = np.array([shapely.LineString(t) for t in random_tracks(np.random.default_rng(0), 40)])
    distances = getattr(shapely, {"distance": "distance"}.get(metric, "hausdorff_distance"))(
        lines[:, None], lines
    )
    cores = oracle.core_distances(distances, 3)
    found = arrays.optics([*lines, None], metric=metric, min_points=3)
    np.testing.assert_allclose(found.reachability[:-1], oracle.optics(distances, 3)[1], atol=1e-12)
    levels = np.maximum(distances, np.maximum.outer(cores, cores)).round(12)
    nested = arrays.hdbscan(lines, metric=metric, min_points=3, cut="leaf")
    assert oracle.as_sets(nested.labels) == oracle.hdbscan(levels, 3, leaves_only=True)
    counted = arrays.eps_hdbscan(lines, metric=metric, eps=1.5)
    np.testing.assert_allclose(1 / counted.core_level, (distances <= 1.5).sum(axis=1))


@given(lattice, st.integers(1, 5))
def test_optics_on_repeated_vectors(points, min_points):
    vectors = np.pad(np.array(points) // 4, [(0, 0), (0, 3)])
    expected = oracle.optics(oracle.planar_distances(vectors), min_points)
    assert columns(arrays.optics(vectors, min_points=min_points)) == expected


def test_tied_edges_go_together_in_every_row_order():
    points = np.array([0, 1, 2, 6, 10, 11, 12])
    for seed in range(20):
        shuffled = np.random.default_rng(seed).permutation(points)
        labels = arrays.hdbscan(shuffled, min_points=2, min_cluster_size=3).labels
        assert {frozenset(shuffled[list(rows)]) for rows in oracle.as_sets(labels)} == {
            frozenset({0, 1, 2}),
            frozenset({10, 11, 12}),
        }


def test_piles_of_duplicates():
    points = [0] * 5 + [100] * 5 + [1000]
    found = arrays.hdbscan(points, min_points=3, min_cluster_size=3)
    assert found.labels.tolist() == [1] * 5 + [2] * 5 + [-1]
    assert found.outlier_score.tolist() == [0] * 10 + [1]
    assert found.probability.tolist() == [1] * 10 + [0]
    assert len(arrays.optics(points, min_points=3).sizes) == 2
    assert arrays.hdbscan([0] * 8 + [20], min_cluster_size=5).labels.tolist() == [1] * 8 + [-1]
    for method in (arrays.hdbscan, arrays.optics):
        assert method(np.ones((200_000, 2))).sizes.tolist() == [200_000]
    assert arrays.eps_hdbscan(np.ones((200_000, 2)), eps=1).sizes.tolist() == [200_000]


@given(lattice, st.integers(1, 5))
def test_the_uncondensed_hierarchy_has_dbscans_members_at_every_node(points, min_points):
    found = arrays.hdbscan(
        points, min_points=min_points, cut="parameter_change", quantile=1e-9, min_eps=0
    )
    for level in set(found.tree.low.tolist()):
        alive = (found.tree.low <= level) & (level < found.tree.high)
        clustered = arrays.dbscan(points, eps=level, min_points=min_points).sizes
        assert found.tree.size[alive].sum() <= clustered.sum()
        assert alive.sum() <= len(clustered)
    assert (found.labels > 0).all() == (len(points) >= min_points)


@pytest.mark.parametrize(
    ("name", "cut", "published"),
    [
        ("r15", "alpha_shape", 0.94),
        ("flame", "alpha_shape", 0.77),
        ("compound", "parameter_change", 0.98),
    ],
)
def test_published_figures(real_data, name, cut, published):
    points, classes = labelled_set(real_data(f"shapes/{name}.csv"))
    assert round(best_cut(points, classes, cut)[0], 2) >= published


@pytest.mark.parametrize("criterion", ["silhouette", "density_silhouette", "correlation"])
def test_ao_dbscan_finds_plain_blobs(criterion):
    points, classes = make_blobs(1500, centers=[(0, 0), (20, 0), (0, 20)], random_state=0)
    found = arrays.ao_dbscan(points, criterion=criterion)
    assert v_measure_score(classes, found.labels) > 0.9
    assert np.array_equal(arrays.dbscan(points, **found.chosen).labels, found.labels)


def test_suggestions_are_what_dbscan_gives():
    points = city(5000)
    report = arrays.suggest(points, min_points=6)
    assert sum(each["knee"] for each in report["suggestions"]) == 1
    for each in report["suggestions"]:
        sizes = arrays.dbscan(points, eps=each["eps"], min_points=6).sizes
        assert (each["clusters"], each["largest_share"]) == (len(sizes), sizes[0] / 5000)
        assert each["noise_share"] == 1 - sizes.sum() / 5000
    halfway = report["curve"][50]
    assert arrays.dbscan(points, eps=halfway["eps"], min_points=6).core.mean() == pytest.approx(
        0.5, abs=1e-3
    )

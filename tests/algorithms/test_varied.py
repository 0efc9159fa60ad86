"""The spatio-temporal and varied-density algorithms on arrays, and what all variants share."""

from datetime import UTC, datetime, timedelta, timezone
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from benchmarks.data import city, mixed_densities
from pgdense import ParameterError, arrays
from pgdense.algorithms.vmdbscan import CANDIDATES
from tests.support import oracle
from tests.support import variant_oracles as definitions
from tests.support.scenes import COUNTS, RADII, SEEDS, blobs, scenes

LIMITS = st.sampled_from([0, 1, 2, np.inf])


@given(scenes(), RADII, COUNTS, LIMITS, LIMITS, st.none() | LIMITS, st.data())
def test_st_dbscan_equals_its_definition(scene, eps, min_points, time_eps, value_eps, delta, data):
    time, value = scene.column(data, range(6)), scene.column(data, [0, 0.5, 1, 3])
    if delta is not None:  # rows are copies here only if their times and values are the same too
        time = time * 0 if time_eps == np.inf else time
        value = value + time / 64
    near = scene.distances <= eps
    near &= (abs(time[:, None] - time) <= time_eps) & (abs(value[:, None] - value) <= value_eps)
    limits = {"time_eps": time_eps, "value_eps": value_eps, "delta": delta}
    found = scene.run(
        arrays.st_dbscan, eps=eps, min_points=min_points, time=time, value=value, **limits
    )
    core = near @ scene.weights >= min_points
    expected = definitions.with_cores(near, scene.distances, core)
    if delta is not None:
        expected = definitions.grown(
            near,
            scene.distances,
            value,
            np.flatnonzero(core),
            lambda row, mean: abs(value[row] - mean) <= delta,
            lambda row, mean: core[row],
            True,
        )
    assert (found.labels.tolist(), found.core.tolist()) == (expected, core.tolist())
    for row in np.flatnonzero(found.labels > 0):
        around = scene.distances[row][near[row] & (scene.distances[row] > 0)]
        ratio = around.max() / around.min() if len(around) else np.nan
        assert found.density_distance[row] == pytest.approx(ratio, nan_ok=True)


def test_times_as_python_has_them():
    run = partial(arrays.st_dbscan, [0, 0, 0], eps=1, min_points=2)
    aware = [
        datetime(2021, 3, 28, h, m, tzinfo=timezone(timedelta(hours=z)))
        for h, m, z in ((1, 50, 1), (3, 10, 2))
    ]
    naive = np.array(
        [t.astimezone(UTC).replace(tzinfo=None) for t in aware] + [None], "datetime64[ns]"
    )
    for times in ([*aware, None], naive):
        assert run(time=times, time_eps=timedelta(minutes=20)).roles.tolist() == [
            "core",
            "core",
            "skipped",
        ]
        assert not len(run(time=times, time_eps=np.timedelta64(19, "m")).sizes)
    for times, span in (
        (naive, 20),
        ([1, 2, 3], timedelta(1)),
        (naive, "20 furlongs"),
        ([1, 2, 3], -1),
    ):
        with pytest.raises(ParameterError, match="time_eps"):
            run(time=times, time_eps=span)


@given(scenes(), RADII, COUNTS, st.sampled_from([None, 0, 2, 9]), st.sampled_from([0, 3, np.inf]))
def test_dvbscan_equals_its_definition(scene, eps, min_points, max_variance, max_range):
    limits = {"max_variance": max_variance, "max_range": max_range}
    if scene.items.dtype == object:  # shapes at distance 0 need not be copies, so let none touch
        touching = np.tril(scene.distances == 0, -1).any(axis=1)
        options = {k: v[~touching] if np.ndim(v) else v for k, v in scene.options.items()}
        apart = scene.distances[np.ix_(~touching, ~touching)]
        scene = type(scene)(scene.items[~touching], options, apart, scene.weights[~touching])
    found = scene.run(arrays.dvbscan, eps=eps, min_points=min_points, **limits)
    assert found.labels.tolist() == definitions.dvbscan(
        scene.distances <= eps, scene.distances, scene.weights, min_points, **limits
    )


@pytest.mark.parametrize("algorithm", [arrays.vdbscan, arrays.dmdbscan])
@settings(max_examples=40)
@given(scenes(), st.none() | st.lists(RADII, min_size=1, max_size=3), COUNTS)
def test_levels_equal_their_definition(algorithm, scene, levels, min_points):
    found = scene.run(algorithm, eps=levels, min_points=min_points)
    if levels is None and "group_by" in scene.options:
        for group in np.equal.outer([0, 1], scene.options["group_by"]):
            alone = algorithm(
                scene.items[group], min_points=min_points, weight=scene.weights[group]
            )
            assert oracle.as_sets(found.labels[group]) == oracle.as_sets(alone.labels)
        return
    levels = levels or found.chosen["eps"]
    assert found.labels.tolist() == definitions.by_levels(
        scene.distances, levels, min_points, scene.weights
    )


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_automatic_levels_beat_every_single_eps(seed):
    points, classes = mixed_densities(seed)
    found = arrays.vdbscan(points, min_points=10)
    single = max(
        adjusted_rand_score(classes, arrays.dbscan(points, eps=eps, min_points=10).labels)
        for eps in np.geomspace(1, 300, 30)
    )
    assert adjusted_rand_score(classes, found.labels) > single + 0.1


def test_automatic_min_points_is_the_commonest_rank():
    points = blobs(0)
    distances = np.sort(oracle.planar_distances(points), axis=1)[:, 1:]
    ranks = [
        min(range(59), key=lambda k: abs(row[k] - distances.mean() / 2)) + 1 for row in distances
    ]
    k = max(sorted(set(ranks)), key=ranks.count)
    assert arrays.vdbscan(points, auto_min_points=True).chosen["min_points"] == k + 1


@settings(max_examples=40)
@given(SEEDS, st.sampled_from([0.005, 0.3, 1]), st.integers(1, 3), st.sampled_from([2, 5]))
def test_vibration_equals_its_definition(seed, eta, rounds, dimensions):
    points = np.pad(blobs(seed), ((0, 0), (0, dimensions - 2)))
    before = points.copy()
    for algorithm, levels in ((arrays.vmdbscan, [0.6]), (arrays.vddbscan, [0.4, 0.8])):

        def cluster(moved, levels=levels):
            return definitions.by_levels(oracle.planar_distances(moved), levels, 3, np.ones(60))

        eps = levels if len(levels) > 1 else levels[0]
        found = algorithm(points, eps=eps, min_points=3, eta=eta, rounds=rounds)
        assert found.labels.tolist() == definitions.vibrated(
            points, cluster, eta, rounds, CANDIDATES
        )
    assert np.array_equal(points, before)


def degenerate(eps, k, count):
    """The setting at which each variant is DBSCAN."""
    plain, counts = {"eps": eps, "min_points": k}, {"min_points_low": k, "min_points_high": k}
    return {
        "fuzzy_core_dbscan": {"eps": eps, **counts},
        "fuzzy_border_dbscan": {"eps_low": eps, "eps_high": eps, "min_points": k},
        "fuzzy_dbscan": {"eps_low": eps, "eps_high": eps, **counts},
        "fn_dbscan": {"eps": eps, "decay": "crisp", "min_cardinality": k},
        "soft_dbscan": plain | {"max_iterations": 0},
        "fdbscan": plain | {"accuracy": np.zeros(count)},
        "st_dbscan": plain | {"time": np.arange(count), "time_eps": np.inf},
        "dvbscan": plain | {"max_variance": np.inf},
        "vdbscan": plain,
        "dmdbscan": plain,
        "vmdbscan": plain | {"eta": 0},
        "vddbscan": plain | {"rounds": 0},
    }


VARIANTS = list(degenerate(0, 0, 0))


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("crs", [None, 4326])
def test_the_degenerate_setting_is_dbscan(name, crs):
    rng = np.random.default_rng(0)
    points, eps = np.round(city(20_000) / 100), 4
    if crs:
        points, eps = points / 1000 + [179.5, 59], "300 m"
    shared = {
        "crs": crs,
        "weight": rng.choice([0.5, 1, 2], 20_000),
        "group_by": rng.random(20_000) < 0.2,
    }
    found = getattr(arrays, name)(points, **degenerate(eps, 6, 20_000)[name], **shared)
    expected = arrays.dbscan(points, eps=eps, min_points=6, **shared)
    assert found.roles.tolist() == expected.roles.tolist()
    if name == "dvbscan":  # the first cluster to reach a border keeps it
        oracle.assert_same_cores_and_noise(found.labels, found.core, expected.labels)
    else:
        assert found.labels.tolist() == expected.labels.tolist()


@pytest.mark.parametrize("name", VARIANTS)
def test_a_pile_costs_no_more_than_distinct_rows(name):
    count = 50_000
    found = getattr(arrays, name)(np.zeros((count, 2)), **degenerate(1, 5, count)[name])
    assert found.sizes.tolist() == [count]
    assert found.candidate_pairs < 1000 * count


def test_years_of_events_at_one_place_are_pruned_by_time():
    time = np.random.default_rng(0).uniform(0, 1e8, 100_000)
    found = arrays.st_dbscan(np.zeros((len(time), 2)), eps=1, time=time, time_eps=3e6)
    assert found.sizes.tolist() == [len(time)]
    assert found.candidate_pairs < 200 * len(time)


@pytest.mark.parametrize(("start", "step"), [(1.7e12, 250), (1.7e15, 6e7)])
def test_milliseconds_and_microseconds_since_1970(start, step):
    time = start + np.arange(200) * step
    found = arrays.st_dbscan(np.zeros(200), eps=1, time=time, time_eps=step, min_points=2)
    assert found.sizes.tolist() == [200]


@pytest.mark.parametrize("algorithm", [arrays.vdbscan, arrays.dmdbscan])
def test_levels_do_not_depend_on_the_unit_of_weight(algorithm):
    points, weight = mixed_densities()[0], np.full(3060, 1000)
    for light, heavy in (
        ({"min_points": 8}, {"min_points": 8000}),
        ({"auto_min_points": True},) * 2,
    ):
        if algorithm is arrays.vdbscan or "min_points" in light:
            expected = algorithm(points, **light).labels.tolist()
            assert algorithm(points, weight=weight, **heavy).labels.tolist() == expected

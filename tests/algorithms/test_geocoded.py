"""Hierarchies on data as it comes: stacks, strays, weights, grids, and failed fixes."""

import numpy as np
import pytest
import shapely
from sklearn.metrics import adjusted_rand_score

import pgdense
from benchmarks.data import city
from pgdense import PgdenseError, arrays
from pgdense.algorithms.steps.resolution import _even_sample
from tests.support.commands import run, worker_thread
from tests.support.hierarchies import call, everything
from tests.support.oracle import as_sets

CUTS = ("eom", "leaf", "parameter_change", "alpha_shape")
REMARK = "Rows share positions"
AT_ORIGIN = "16 clustered rows lie at exactly (0 0)"
EPS = {"eps": "50 m"}
EVERY_ALGORITHM = {
    **{name: {} for name in ("optics", "hdbscan", "ao_dbscan", "vdbscan", "dmdbscan", "vddbscan")},
    **dict.fromkeys(["dbscan", "eps_hdbscan", "soft_dbscan", "dvbscan", "vmdbscan"], EPS),
    "gdbscan": EPS | {"predicate": "ST_Intersects"},
    "st_dbscan": EPS | {"time_column": "at", "time_eps": 1},
    "fuzzy_core_dbscan": EPS | {"min_points_low": 3, "min_points_high": 9},
    "fuzzy_border_dbscan": {"eps_low": "20 m", "eps_high": "50 m"},
    "fuzzy_dbscan": {"eps_high": "50 m", "min_points_high": 6},
    "fn_dbscan": EPS | {"relative_cardinality": 0.05},
    "fdbscan": EPS | {"accuracy": "at"},
}


def geocoded(size=3000, block=(100, 100), share=1.0):
    """Three towns with `share` of the rows on a street grid, a tenth then moved by 0.3 m."""
    rng, towns = np.random.default_rng(0), np.repeat([0, 1, 2], size)
    points = np.array([[0, 0], [8000, 0], [2000, 7000]])[towns] + rng.normal(0, 400, (3 * size, 2))
    snapped, moved = rng.random((2, 3 * size)) < [[share], [0.1]]
    points[snapped] = np.round(points[snapped] / block) * block
    angles = rng.uniform(0, 2 * np.pi, moved.sum())
    points[moved] += 0.3 * np.column_stack([np.cos(angles), np.sin(angles)])
    return points + np.array([500_000, 6_000_000]), towns


def grid(side):
    return np.indices((side, side)).reshape(2, -1).T


@pytest.mark.parametrize("cut", ["eom", "leaf"])
def test_a_stray_is_noise_though_the_tree_never_splits(db, cut):
    db.points([*(5 * grid(3)).tolist(), (430_000, 0)])
    call(db, "hdbscan", cut=cut)
    assert db.labels() == [1] * 9 + [None]
    assert db.value("SELECT probability FROM r WHERE id = 10") == 0
    db.points([0] * 8 + [20])
    call(db, "hdbscan", cut=cut, min_cluster_size=5)
    assert db.labels() == [1] * 8 + [None]


def test_one_stack_makes_no_strays_of_the_rows_round_it():
    found = arrays.hdbscan([0] * 5 + list(range(10, 150, 10)) + [9000])
    assert found.labels.tolist() == [1] * 19 + [-1]


@pytest.mark.parametrize("algorithm", ["hdbscan", "optics"])
def test_a_few_dozen_sites_are_the_clusters(algorithm):
    sites = np.random.default_rng(0).uniform(0, 100_000, (40, 2))
    assert getattr(arrays, algorithm)(sites.repeat(30, axis=0)).sizes.tolist() == [30] * 40


def test_one_cluster_of_addresses_gets_a_hint_about_min_eps(db):
    db.points((100 + 100 * grid(8)).repeat(9, axis=0))
    assert "a smaller min_eps" in call(db, "hdbscan").hints[-1]


@pytest.mark.parametrize(
    "towns", [[[0, 1, 2, 3, 4], [100, 101, 102, 103, 104]], [[0, 1, 2, 3, 4]]], ids=len
)
def test_a_stray_is_noise_in_an_ordering_under_any_key(towns):
    members = np.ravel(towns)
    for key in range(len(members) + 1):
        points = np.insert(members, key, 90_000)
        clusters = as_sets(arrays.optics(points).labels)
        assert sorted(sorted(points[list(rows)]) for rows in clusters) == towns


def test_strays_stacks_and_grids_in_tables(db):
    db.points([0, 1, 2, 3, 4, 100, 101, 102, 103, 104, 90_000])
    call(db, "optics")
    assert db.labels() == [1] * 5 + [2] * 5 + [None]

    towns = np.random.default_rng(1).normal(0, 10, (2, 200, 2)) + np.array([[[0, 0]], [[1400, 0]]])
    db.points(np.vstack([[(5000, -3000)], np.zeros((20, 2)), *towns]))
    call(db, "hdbscan")
    assert db.labels() == [None] + [1] * 220 + [2] * 200
    assert db.value("SELECT id FROM r ORDER BY outlier_score DESC, id DESC LIMIT 1") == 1

    for points in (grid(12), grid(12) * 0.1, grid(12) * 0.3 + [500_000, 6_000_000]):
        db.points(points)
        call(db, "hdbscan")
        assert db.labels() == [1] * 144


@pytest.mark.parametrize("algorithm", ["hdbscan", "optics"])
def test_a_cluster_may_have_few_rows_if_they_are_heavy(db, algorithm):
    db.points([0, 10, 1000, 1010, 5000, 5010], w=("int", [40] * 6))
    for size in (None, 2):
        assert not call(db, algorithm, weight="w", min_points=50, min_cluster_size=size).hints
        assert db.labels() == [1, 1, 2, 2, 3, 3]
        assert db.column("SELECT size FROM r_tree WHERE selected") == [2, 2, 2]
    [hint] = pgdense.recut(db.url, "r", min_cluster_size=7).hints
    assert "a smaller min_cluster_size" in hint
    call(db, algorithm, weight="w", min_points=30)
    assert db.labels() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("cut", CUTS)
def test_a_weight_is_that_many_rows(cut):
    points, weights = city(300), np.random.default_rng(0).choice([1, 1, 2, 9], 300)
    copies = np.repeat(np.arange(300), weights)
    weighted = arrays.hdbscan(points, weight=weights, min_points=6, cut=cut)
    repeated = arrays.hdbscan(points[copies], min_points=6, cut=cut)
    assert as_sets(weighted.labels[copies]) == as_sets(repeated.labels) != set()
    assert weighted.chosen == repeated.chosen
    for name in ("probability", "outlier_score"):
        np.testing.assert_allclose(weighted.columns[name][copies], repeated.columns[name])


@pytest.mark.parametrize("algorithm", [arrays.hdbscan, arrays.optics])
def test_a_heavy_row_is_no_stack_where_sizes_count_rows(algorithm):
    points, weights = city(300), np.full(300, 9)
    assert algorithm(points, weight=weights).chosen["min_eps"] > 0
    assert algorithm(points, weight=weights, min_cluster_size=5).chosen["min_eps"] == 0


@pytest.mark.parametrize("copies", [5, 50, 5000])
@pytest.mark.parametrize("sigma", [10, 100])
def test_a_stack_does_not_shatter_its_town(copies, sigma):
    rng = np.random.default_rng(0)
    towns = [rng.normal(0, 10, (200, 2)), rng.normal(1000, sigma, (200, 2))]
    found = arrays.hdbscan(np.vstack([[(5000, -3000)], *towns, np.full((copies, 2), 1000)]))
    assert found.labels.tolist() == [-1] + [2] * 200 + [1] * (200 + copies)
    assert found.outlier_score[1:].max() < found.outlier_score[0] < 1
    assert found.probability[1:].min() > 0


@pytest.mark.parametrize(
    "options", [{}, {"block": (80, 274)}, {"block": (30, 30)}, {"share": 0.3}, {"share": 0.75}]
)
def test_hdbscan_finds_geocoded_towns(options):
    points, towns = geocoded(**options)
    assert adjusted_rand_score(towns, arrays.hdbscan(points).labels) > 0.98
    assert len(arrays.hdbscan(points, min_eps=0).sizes) > 30


def test_rows_beside_an_address_may_complete_its_stack():
    points, towns = geocoded()
    most = np.unique(points, axis=0, return_counts=True)[1].max()
    found = arrays.hdbscan(points, min_points=most + 1)
    assert found.core_level.min() < 1 < found.chosen["min_eps"]
    assert adjusted_rand_score(towns, found.labels) > 0.99


@pytest.mark.parametrize("name", ["chorley_cancer", "montreal_bike_crashes"])
def test_light_stacks_leave_about_the_clusters_of_their_addresses(real_data, name):
    rows = np.genfromtxt(real_data(f"{name}.csv.gz"), delimiter=",", names=True)
    points = np.column_stack([rows["x"], rows["y"]])
    found = arrays.hdbscan(points, min_points=3)
    addresses = arrays.hdbscan(np.unique(points, axis=0), min_points=3)
    assert 0.5 < len(found.sizes) / len(addresses.sizes) < 1.5
    assert found.outlier_score.max() < 1


@pytest.mark.parametrize("name", ["optics", "vdbscan", "dmdbscan", "vddbscan", "ao_dbscan"])
def test_the_other_methods_find_them_too(name):
    points, towns = geocoded(1500)
    found = getattr(arrays, name)(points)
    assert adjusted_rand_score(towns, found.labels) > 0.9
    assert 100 < found.chosen["min_eps"] <= np.min(found.chosen.get("eps", 300))


@pytest.mark.parametrize("algorithm", [arrays.hdbscan, arrays.optics])
def test_min_eps_is_the_same_for_every_kind_of_row(algorithm):
    points = geocoded(100, block=(300, 300))[0]
    expected = algorithm(points)
    assert expected.chosen["min_eps"] > 300
    lines = shapely.linestrings(np.stack([points, points + 1], axis=1))
    own = {"metric": lambda a, b: np.hypot(*(a - b)), "lower_bound": points}
    for found in (
        algorithm(np.pad(points, [(0, 0), (0, 3)])),
        algorithm([*lines, None], metric="hausdorff"),
        algorithm(points, **own),
    ):
        assert found.chosen["min_eps"] == pytest.approx(expected.chosen["min_eps"])
        assert as_sets(found.labels) == as_sets(expected.labels)


@pytest.mark.parametrize("algorithm", [arrays.hdbscan, arrays.optics, arrays.vdbscan])
def test_each_group_has_its_own_min_eps(algorithm):
    parts = [geocoded(500)[0], geocoded(500, share=0)[0], geocoded(500)[0] / 10]
    together = algorithm(np.vstack(parts), group_by=np.repeat([0, 1, 2], 1500))
    alone = [algorithm(part) for part in parts]
    assert together.chosen["min_eps"] == sorted(each.chosen.get("min_eps", 0) for each in alone)
    for labels, each in zip(np.split(together.labels, 3), alone, strict=True):
        assert as_sets(labels) == as_sets(each.labels)


def test_row_order_does_not_change_min_eps():
    points = geocoded(share=0.5)[0]
    order = np.random.default_rng(0).permutation(len(points))
    first, second = arrays.hdbscan(points), arrays.hdbscan(points[order])
    assert first.chosen == second.chosen
    assert np.array_equal(first.outlier_score[order], second.outlier_score)


def test_a_few_copies_or_a_remote_stack_leave_clean_data_as_it_was():
    points = city(5000)
    clean = arrays.hdbscan(points)
    assert clean.chosen == {"min_eps": 0}
    for extra in (points[:20], points[[0] * 4], np.full((3000, 2), -1e7)):
        found = arrays.hdbscan(np.vstack([points, extra]))
        assert adjusted_rand_score(clean.labels, found.labels[:5000]) > 0.98
    offered = arrays.suggest(np.vstack([points, extra]))["suggestions"]
    assert [s["eps"] for s in offered] == [s["eps"] for s in arrays.suggest(points)["suggestions"]]


def test_every_interface_says_that_rows_share_positions(managed):
    db = managed
    db.points(geocoded(1000)[0])
    db.run("CREATE TABLE lonlat AS SELECT id, ST_Transform(geom, 4326) AS geom FROM t")
    result = call(db, "hdbscan", source="lonlat")
    assert result.counts["clusters"] == 3
    assert REMARK in result.hints[0]
    assert 100 < db.value("SELECT chosen FROM r_run")["min_eps"] < 300
    assert min(each["eps"] for each in pgdense.suggest(db.url, "t")["suggestions"]) >= 100
    assert REMARK in run("suggest", "t", PGDENSE_DB=db.url)[1]
    session = db.session()
    with worker_thread(db.url):
        session.execute("CALL pgdense.suggest('t', output => 's')")
        session.execute("CALL pgdense.optics('t', 'ordered')")
        session.execute("CALL pgdense.recut('ordered', min_eps => '1 km')")
    assert sum(REMARK in notice for notice in session.notices) == 2
    assert db.column("SELECT size FROM ordered_clusters") == [1000] * 3
    assert run("recut", "ordered", "--min-eps=20 km", PGDENSE_DB=db.url)[0] == 0
    assert db.column("SELECT size FROM ordered_clusters") == [3000]


def test_the_function_suggest_says_so_too(in_server):
    in_server.points(geocoded(1000)[0])
    session = in_server.session()
    assert session.execute("SELECT min(eps) FROM pgdense.suggest('t')").fetchone()[0] >= 100
    assert REMARK in session.notices[-1]


@pytest.mark.parametrize("algorithm", ["hdbscan", "optics"])
def test_recut_moves_min_eps_either_way(db, algorithm):
    db.points(geocoded(300, block=(200, 200))[0])
    least = call(db, algorithm).chosen["min_eps"]
    first = everything(db, "r")
    assert call(db, algorithm, "fresh", min_eps=0).counts["clusters"] > 30
    pgdense.recut(db.url, "r", min_eps=0)
    assert everything(db, "r") == everything(db, "fresh")
    pgdense.recut(db.url, "r", min_eps=f"{least} m")
    assert everything(db, "r") == first
    assert db.value("SELECT min(low) FROM r_tree") == least


@pytest.mark.parametrize("algorithm", ["hdbscan", "optics"])
@pytest.mark.parametrize("weight", [None, "w"])
def test_a_result_from_before_min_eps_keeps_its_clusters(db, algorithm, weight):
    db.points(geocoded(200, block=(200, 200))[0], w=("int", [1, 9] * 300))
    call(db, algorithm, weight=weight, min_eps=0, min_cluster_size=5)
    labels = db.labels()
    unset = """
        UPDATE r_run SET parameters = parameters - 'min_eps' - 'min_cluster_size';
        COMMENT ON TABLE r_run IS 'pgdense run: how the result was made.'
    """
    db.run(unset)
    assert not any(pgdense.refresh(db.url, "r").changed.values())
    db.run(unset)
    pgdense.recut(db.url, "r")
    assert db.labels() == labels
    assert pgdense.recut(db.url, "r", min_eps="1 km").counts["clusters"] == 3


def test_a_refresh_finds_the_default_again(db):
    db.points(geocoded(300, share=0)[0])
    assert call(db, "hdbscan").chosen["min_eps"] == 0
    db.run("UPDATE t SET geom = ST_SnapToGrid(geom, 200)")
    result = pgdense.refresh(db.url, "r")
    assert result.chosen["min_eps"] > 200
    assert result.counts["clusters"] == 3


def test_min_eps_stays_within_max_eps():
    points = geocoded(500)[0]
    assert arrays.optics(points, max_eps=120).chosen["min_eps"] == 120
    with pytest.raises(PgdenseError, match="min_eps is above max_eps"):
        arrays.optics(points, max_eps=120, min_eps=130)


def test_min_eps_is_written_as_eps_is(db):
    points = np.array([0, 1, 2, 52, 53, 54, 900, 901, 902])
    db.points([(1e6 + x, 2e5) for x in points], 2263)
    for min_eps, clusters in ((49, 3), (51, 2), ("15 m", 3), ("16 m", 2)):
        result = call(db, "hdbscan", min_points=2, cut="leaf", min_eps=min_eps)
        assert result.counts["clusters"] == clusters
    db.points(points / 1000, 4326)
    assert call(db, "hdbscan", min_points=2, cut="leaf", min_eps="0.06 deg").counts["clusters"] == 2
    assert call(db, "hdbscan", min_points=2, min_eps=0).space == "spheroid"
    with pytest.raises(PgdenseError, match="metres or degrees"):
        call(db, "hdbscan", min_eps=50)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        *((arrays.hdbscan, {"cut": cut}) for cut in CUTS),
        (arrays.optics, {}),
        (arrays.optics, {"min_points": 8}),
        (arrays.vdbscan, {"min_points": 4}),
    ],
)
def test_a_grid_has_one_answer_at_every_scale(algorithm, options):
    cells, utm = grid(12), np.array([500_000, 6_000_000])
    expected = algorithm(cells, **options).labels
    assert expected.max() == 1
    for points in (cells * 0.1, cells * 0.7, cells * 0.3 + utm):
        assert algorithm(points, **options).labels.tolist() == expected.tolist()


def test_suggestions_for_a_grid_are_clear_of_rounding():
    offered = arrays.suggest(grid(12) * 0.3 + [500_000, 6_000_000])["suggestions"]
    assert {each["clusters"] for each in offered} == {1}


def failed_fixes(db):
    real = [(5 + n / 10_000, 52) for n in range(8)]
    db.points([(0, 0)] * 16 + real, 4326, at=("int", [0] * 24))


@pytest.mark.parametrize("algorithm", EVERY_ALGORITHM)
def test_failed_fixes_get_a_hint(db, algorithm):
    failed_fixes(db)
    hints = call(db, algorithm, **EVERY_ALGORITHM[algorithm]).hints
    assert sum(hint.startswith(AT_ORIGIN) for hint in hints) == 1
    assert db.labels()[:16] == [1] * 16


def test_failed_fixes_are_counted_once_in_blocks_and_among_shapes(db):
    points = [(0, 0)] * 16 + (city(3000) / 1e7).tolist()
    db.points(points, 4326)
    for algorithm in ("dbscan", "fuzzy_core_dbscan"):
        result = call(db, algorithm, **EVERY_ALGORITHM[algorithm] | {"eps": "2 m"}, memory="200 kB")
        assert result.counts["blocks"] > 1
        assert result.hints[-1].startswith(AT_ORIGIN)
    db.shapes(["POINT(0 0)"] * 16 + ["LINESTRING(-1 0, 1 0)", "LINESTRING(5 52, 6 52)"], 4326)
    assert db.dbscan(eps="50 m").hints[-1].startswith(AT_ORIGIN)


def test_the_origin_needs_no_hint_if_it_is_noise_or_has_no_reference_system(db):
    failed_fixes(db)
    assert db.dbscan(eps="50 m").counts["clusters"] == 2
    assert not any("(0 0)" in hint for hint in db.dbscan(eps="50 m", min_points=17).hints)
    db.points([(0, 0)] * 16 + [(9, 9)] * 8, 0)
    assert db.dbscan(eps=1).hints == []


@pytest.mark.parametrize("axes", [0, 1, 3])
def test_the_sample_is_evenly_spaced_in_each_groups_sorted_rows(axes):
    rng = np.random.default_rng(axes)
    corners, groups = rng.integers(0, 900, (9000, axes)) / 7, rng.choice([0, 2, 2, 2, 5], 9000)
    expected = set()
    for group in (0, 2, 5):
        rows = sorted(np.flatnonzero(groups == group), key=lambda row: corners[row, ::-1].tolist())
        expected |= set(rows[:: len(rows) // 1000 + 1])
    assert set(np.flatnonzero(_even_sample(corners, groups))) == expected

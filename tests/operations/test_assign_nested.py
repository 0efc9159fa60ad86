"""New rows are labelled against a stored hierarchy or ordering."""

import numpy as np
import pytest
import shapely
from sklearn.datasets import make_blobs

import pgdense
from benchmarks.data import city
from pgdense import PgdenseError, arrays
from pgdense.postgres.reading import probes
from tests.support import oracle
from tests.support.runs import call, load_events, on_every_server
from tests.support.scenes import random_tracks

FITS = [
    ("hdbscan", {"group_by": "g", "weight": "w"}),
    ("hdbscan", {"cut": "leaf", "min_points": 1, "min_cluster_size": 9, "key": "u"}),
    ("hdbscan", {"cut": "parameter_change", "min_cluster_size": 5}),
    ("hdbscan", {"cut": "alpha_shape", "group_by": "g", "min_cluster_size": 5}),
    ("hdbscan", {"eps": "3 km", "min_cluster_size": 9}),
    ("hdbscan", {"max_cluster_size": 20, "min_eps": "1 km", "key": "k, g2"}),
    ("hdbscan", {"features": "accuracy, id, w, g2", "metric": "cosine"}),
    ("optics", {"group_by": "g", "weight": "w"}),
    ("optics", {"max_eps": "5 km", "min_eps": "500 m"}),
    ("optics", {"max_eps": "9 km", "eps": "3000 m"}),
    ("optics", {"features": "accuracy, id"}),
    ("eps_hdbscan", {"eps": "3 km"}),
]


def assigned(db, source="t", columns="cluster_id, role", **arguments):
    """Return the labels, which must be the same by probes as from all the fitted rows."""
    answers = []
    for cost in (0, 10**9):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(probes, "_ROWS_READ_FOR_A_PROBE", cost)
            db.run("SET enable_seqscan = off")
            pgdense.assign(db.connection, "r", source, output="a", replace=True, **arguments)
        answers.append(db.rows(f"SELECT {columns} FROM a ORDER BY a"))
    assert answers[0] == answers[1]
    return answers[0]


@pytest.mark.parametrize("fit", on_every_server(FITS, FITS[0], FITS[1]), ids=str)
def test_fitted_rows_get_their_own_labels(db, fit):
    name, arguments = fit
    load_events(db, 600)
    db.run("ALTER TABLE t ADD u uuid DEFAULT gen_random_uuid(), ADD g2 int DEFAULT 50")
    made = call(db, name, **arguments)
    assert made.counts["clusters"] > 1
    assert made.counts["noise"] > 0 or arguments["cut"] == "alpha_shape"
    has_probability = db.rows("SELECT FROM r WHERE to_jsonb(r) ->> 'probability' IS NOT NULL")
    columns = "cluster_id, role" + ", probability" * bool(has_probability)
    found = assigned(db, columns=columns, key=arguments.get("key"))
    assert found == db.rows(f"SELECT {columns} FROM r ORDER BY r")


def by_the_rule(db, distances, weight, weights, column):
    """`distances` has a row for each new row, and a column for each fitted one."""
    fitted = db.rows(
        f"SELECT cluster_id, high, 10 * greatest(low, {column})"
        " FROM r LEFT JOIN r_tree USING (cluster_id) ORDER BY id"
    )
    radii = oracle.core_distances(distances, weight, weights)
    is_clustered = np.array([label is not None for label, *_ in fitted])
    for row, radius in zip(distances, radii, strict=True):
        row = np.where(is_clustered, row, np.inf)
        label, high, of_a_root = fitted[row.argmin()]
        yield label if row.min() <= radius < np.inf and radius < (high or of_a_root) else None


@pytest.mark.every_server
@pytest.mark.parametrize("name", ["hdbscan", "optics"])
@pytest.mark.parametrize(
    ("srid", "kind"), [(2263, "geometry"), (4326, "geometry"), (4326, "geography")]
)
def test_new_rows_equal_the_definition(db, statements, name, srid, kind):
    rng = np.random.default_rng(0)
    points = rng.permutation(city(500)) / 10
    points[-4:] *= [[2], [3], [-1], [20]]
    if srid == 4326:
        points = points / 1e5 + [179.95, 60]
        points[:, 0] = (points[:, 0] + 180) % 360 - 180
        distances = oracle.geodesic_distances(points)
    else:
        points += [1e6, 2e5]
        distances = oracle.planar_distances(points) * 1200 / 3937
    weights, groups = rng.choice([0, 0.5, 1, 2], 500).tolist(), rng.integers(0, 2, 500)
    groups[-9] = 2
    db.points(points, srid, kind, w=("float8", weights), g=("int", groups.tolist()))
    call(db, name, filter="id <= 400", weight="w", group_by="g", min_points=4)
    distances = np.where(np.equal.outer(groups, groups), distances, np.inf)[400:, :400]
    rule = (
        (3, weights[:400], "core_level") if name == "hdbscan" else (1, [1] * 400, "core_distance")
    )
    expected = list(by_the_rule(db, distances, *rule))
    found = assigned(db, columns="id, cluster_id", filter="id > 400")
    assert [label for _, label in found] == expected
    assert 20 < expected.count(None) < 80
    assert any("WINDOW so_far" in each for each in statements)
    assert any("WHERE is_wanted" in each for each in statements)


@pytest.mark.parametrize("metric", ["distance", "hausdorff", "euclidean", "cosine"])
def test_shapes_and_vectors_equal_the_definition(db, metric):
    rng, arguments = np.random.default_rng(0), {"metric": metric}
    if metric in ("distance", "hausdorff"):
        shifts = rng.integers(0, 3, (150, 2)) * 40 + rng.normal(0, 9, (150, 2))
        tracks = zip(random_tracks(rng, 150), shifts, strict=True)
        shapes = np.array([shapely.LineString(track / 3 + shift) for track, shift in tracks])
        measure = shapely.distance if metric == "distance" else shapely.hausdorff_distance
        distances = measure(shapes[:, None], shapes)
        db.shapes(shapes)
    else:
        vectors = rng.normal(size=(5, 8))[rng.integers(0, 5, 150)]
        vectors += rng.normal(size=(150, 8)) * rng.choice([0.1, 0.1, 2], (150, 1))
        db.points([0] * 150, v=("float8[]", vectors.tolist()))
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        distances = 1 - units @ units.T if metric == "cosine" else oracle.planar_distances(vectors)
        arguments["features"] = "v"
    call(db, "hdbscan", filter="id <= 110", min_points=4, min_eps=0, **arguments)
    expected = list(by_the_rule(db, distances[110:, :110], 3, [1] * 110, "core_level"))
    found = assigned(db, columns="id, cluster_id")
    assert [label for _, label in found] == db.labels() + expected
    assert 0 < expected.count(None) < 30


def test_new_rows_mostly_get_the_labels_of_a_fit_on_all(db):
    points = make_blobs(2000, centers=[(0, 0), (9, 0), (0, 9)], random_state=0)[0]
    points[::10] = np.random.default_rng(0).uniform(-15, 25, (200, 2))
    db.points(points, 0)
    call(db, "hdbscan", filter="id <= 1800", min_points=10, min_cluster_size=100)
    whole = arrays.hdbscan(points, min_points=10, min_cluster_size=100)
    names = {whole.labels[row]: label for row, label in enumerate(db.labels()) if label} | {
        -1: None
    }
    labels, probabilities = zip(
        *assigned(db, columns="cluster_id, probability", filter="id > 1800"), strict=True
    )
    assert np.mean([names[a] == b for a, b in zip(whole.labels[1800:], labels, strict=True)]) > 0.97
    assert np.abs(whole.probability[1800:] - probabilities).mean() < 0.06


@pytest.mark.parametrize("cut", ["eom", "parameter_change"])
def test_a_row_far_from_a_root_is_noise(db, cut):
    db.points([0, 1, 2, 3, 4, 5])
    call(db, "hdbscan", cut=cut, min_points=3)
    db.points([2.5, 9, 500, None, (float("nan"), 0), 0], table="new")
    db.run("UPDATE new SET geom = ST_Point('Infinity', 0, 32633) WHERE id = 6")
    roles = ["core", "core", "noise", "skipped", "skipped", "skipped"]
    assert assigned(db, "new", "role") == list(zip(roles))


@pytest.mark.parametrize("name", ["hdbscan", "optics"])
def test_stacked_addresses(db, name):
    rng = np.random.default_rng(0)
    points = (rng.normal(0, 300, (1500, 2)) + rng.choice([0, 5000], (1500, 1))).round(-2)
    db.points(points)
    assert call(db, name).chosen["min_eps"] > 0
    assert assigned(db) == db.rows("SELECT cluster_id, role FROM r ORDER BY id")
    db.points([(50, 50), (5050, 5050), (9e4, 0)], table="new")
    first, second, far = (label for (label,) in assigned(db, "new", "cluster_id"))
    assert None is far is not first != second is not None


def test_the_key_tells_apart_duplicates_that_an_ordering_parts(db):
    points = city(400)[np.random.default_rng(0).integers(0, 400, 600)]
    db.points(points)
    call(db, "optics")
    labels = db.labels()
    assert [label for (label,) in assigned(db, columns="cluster_id")] == labels
    _, firsts, positions = np.unique(points, axis=0, return_index=True, return_inverse=True)
    renumbered = assigned(db, None, "cluster_id", query="SELECT id + 600 AS id, geom FROM t")
    assert (
        [label for (label,) in renumbered] == [labels[row] for row in firsts[positions]] != labels
    )


def test_a_result_with_no_cluster_or_no_row(db):
    db.points([0, 1, 9])
    for arguments in ({}, {"filter": "false"}):
        call(db, "hdbscan", **arguments)
        assert assigned(db, columns="role, probability") == [("noise", 0)] * 3
    assert assigned(db, filter="false") == []


def test_a_few_rows_are_probed_through_the_index(db, monkeypatch, statements):
    db.points(city(20_000) + np.array([450_000, 5_000_000]))
    call(db, "hdbscan")
    monkeypatch.setattr(probes, "_ROWS_PER_STATEMENT", 50)
    pgdense.assign(db.url, "r", "t", filter="id <= 20")
    assert db.labels("r_assigned") == db.labels()[:20]
    assert 1 < sum("key_hash::float8" in each for each in statements) < 5


def test_a_result_that_has_lost_a_part_is_refused(db):
    db.points(range(9))
    for damage in ("DROP TABLE r_tree", "ALTER TABLE r DROP core_level"):
        call(db, "hdbscan")
        db.run(damage)
        with pytest.raises(PgdenseError, match="has been edited"):
            pgdense.assign(db.url, "r", "t")

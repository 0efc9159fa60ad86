"""A SQL predicate and a costly metric give the definition's answer, and write nothing."""

import numpy as np
import psycopg
import pytest
import shapely

import pgdense
from pgdense import arrays
from pgdense.postgres.reading import candidates
from tests.support import oracle
from tests.support.scenes import random_tracks

SOURCES = [
    {"source": "t"},
    {"source": "t", "key": "k"},
    {"source": "t", "key": "k, id"},
    {"query": "SELECT id::int2, geom FROM t OFFSET 0"},
    {"query": "SELECT k, geom FROM t"},
]


def read_only_labels(db, name, **arguments):
    db.run("ALTER TABLE t ADD k text; UPDATE t SET k = to_char(id, '000')")
    with psycopg.connect(db.url, autocommit=True) as reader:
        reader.read_only = True
        labels = getattr(pgdense, name)(reader, **arguments).to_numpy()
    return [label or -1 for label in labels["cluster_id"].tolist()]


@pytest.mark.parametrize("source", SOURCES, ids=str)
@pytest.mark.parametrize("predicate", ["touches", "contains"])
def test_a_predicate(db, monkeypatch, statements, predicate, source):
    monkeypatch.setattr(candidates, "_PAIRS_PER_TEST", 1)
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 12, (80, 2))
    boxes = shapely.box(*corners.T, *(corners + rng.integers(1, 3, (80, 2))).T)
    holds = getattr(shapely, predicate)(boxes[:, None], boxes)
    near = holds | holds.T | np.eye(80, dtype=bool)
    db.shapes([*boxes, None])
    labels = read_only_labels(db, "gdbscan", predicate=f"ST_{predicate}", min_weight=3, **source)
    assert labels == [*oracle.dbscan(near, np.zeros((80, 80)), 3)[0], -1]
    assert sum("FULL JOIN" in each for each in statements) > 3


@pytest.mark.parametrize("source", SOURCES[:2], ids=str)
@pytest.mark.parametrize(("kind", "metric"), [("geometry", "hausdorff"), ("geography", "frechet")])
def test_a_costly_metric(db, kind, metric, source):
    tracks = [track / 100 + [10, 60] for track in random_tracks(np.random.default_rng(1), 40)]
    lines = [shapely.LineString(track) for track in tracks]
    db.shapes(lines, 4326, kind)
    arguments = {"eps": "1500 m", "min_points": 2, "metric": metric}
    expected = arrays.dbscan(lines, crs=4326, **arguments).labels.tolist()
    assert read_only_labels(db, "dbscan", **arguments, **source) == expected
    assert max(expected) > 1

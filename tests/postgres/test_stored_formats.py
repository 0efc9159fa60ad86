"""What an earlier release stored still opens whole."""

from pathlib import Path

import pytest

import pgdense
from tests.support.database import Database
from tests.support.servers import temporary_database


def dump(release):
    return (Path(__file__).parent / "stored" / f"{release}.sql").read_text()


def test_a_result_of_0_1_0(db, tmp_path):
    db.run(dump("0.1.0"))
    db.run("UPDATE r_run SET source = %s", [f"{db.schema}.t"])
    db.run("CREATE VIEW kept AS SELECT * FROM r, r_run")
    labels = db.labels()
    assert labels == [1, 1, 1, 1, 2, 2, 2, None]
    pgdense.assign(db.url, "r", "t", output="a")
    assert db.labels("a") == labels
    assert pgdense.recut(db.url, "r", max_cluster_size=3, output="small").counts["clusters"] == 1
    assert pgdense.recut(db.url, "r", cut="leaf").counts["clusters"] == 2
    assert not any(pgdense.refresh(db.url, "r").changed.values())
    assert db.labels() == labels
    assert pgdense.report(db.url, "r", to=tmp_path / "r.html").stat().st_size > 10_000
    db.run("DROP VIEW kept")
    assert len(pgdense.drop(db.url, "r")) == 5


@pytest.fixture(scope="module")
def restored(server_url, postgis_template):
    with (
        temporary_database(server_url, dump("0.2.0"), template=postgis_template) as url,
        Database(url) as db,
    ):
        yield db


@pytest.mark.parametrize("name", ["crisp", "ordered", "nested", "fuzzy", "timed", "shapes"])
def test_a_result_of_0_2_0(restored, tmp_path, name):
    db = restored

    key = "k" if name == "ordered" else "id"

    fingerprint = "fingerprint" if key == "id" else "0"  # a text key is hashed another way now

    def state():
        return db.rows(
            f"SELECT ARRAY(SELECT cluster_id FROM {name} ORDER BY {key}), {fingerprint}, space,"
            f" counts -> 'clusters' FROM {name}_run"
        )

    before = state()
    assert before[0][-1] == 2
    pgdense.plot(db.url, name, to=tmp_path / "r.png")
    assert (tmp_path / "r.png").stat().st_size > 10_000
    if name in ("ordered", "nested", "fuzzy"):
        again = pgdense.recut(db.url, name, min_cluster_size=6, output=f"{name}_large")
        assert again.counts["clusters"] == 1
    if name != "shapes":
        assert pgdense.assign(db.url, name, "t").counts["clusters"] == 2
    assert not any(pgdense.refresh(db.url, name).changed.values())
    assert state() == before
    if name == "crisp":
        assert db.column("SELECT name FROM crisp_clusters ORDER BY cluster_id") == ["c1", "c2"]

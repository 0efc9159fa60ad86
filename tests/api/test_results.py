"""Stored results can be listed, opened and shown."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

import pgdense
from benchmarks.relay import Relay

CALL = {"eps": "2 m", "min_points": 2}


@pytest.fixture
def db(db):
    db.points([0, 1, 10, 11, 12, 50], lot=("text", ["<b>&"] * 6))
    return db


def listed(db, url=None):
    """Leave out the results of other tests, whose schemas are not on the search path."""
    results = pgdense.list_results(url or db.url)
    return {each.name: each for each in results if "." not in each.name}


def test_results_are_listed_in_a_few_round_trips(db):
    for name in ("r", '"Two Words"', "third"):
        db.dbscan(output=name, **CALL)
    pgdense.suggest(db.url, "t", output="tries", min_points=2)
    db.run("CREATE TABLE mine (); CREATE TABLE mine_run (); ALTER TABLE third_run DROP counts")
    with Relay(db.url) as relay, db.session(relay.url) as connection:
        connecting = relay.round_trips
        found = listed(db, connection)
        assert relay.round_trips - connecting <= 3
    assert list(found) == ['"Two Words"', "r", "third"]
    assert found["r"][:5] == ("r", "dbscan", f"{db.schema}.t", 2, 6)
    assert abs((datetime.now(UTC) - found["r"].created_at).total_seconds()) < 600
    assert found["third"][1:] == (None,) * 5
    assert pgdense.open(db.url, '"Two Words"').output == f'{db.schema}."Two Words"'


def test_a_role_lists_what_it_can_read_and_runs_no_policy(db):
    role, url = db.role()
    for name in ("r", "hidden", "guarded"):
        db.dbscan(output=name, **CALL)
    db.run(f"GRANT SELECT ON r, r_run, guarded, guarded_run TO {role}")
    db.run("ALTER TABLE guarded_run ENABLE ROW LEVEL SECURITY")
    db.run("CREATE POLICY failing ON guarded_run USING (1 / (format_version - 1) = 0)")
    clusters = {name: each.clusters for name, each in listed(db, url).items()}
    assert clusters == {"guarded": None, "r": 2}


def test_an_opened_result_is_like_its_run(db):
    run = pgdense.fuzzy_border_dbscan(db.url, "t", output="r", eps_high="3 m", **CALL)
    db.run("ALTER TABLE r_clusters ADD note text DEFAULT 'mine'")
    opened = pgdense.open(db.url, " R ")
    for name in ("output", "algorithm", "parameters", "counts", "scores", "timings", "space"):
        assert getattr(opened, name) == getattr(run, name)
    assert opened.memberships.c.keys() == run.memberships.c.keys()
    assert "note" in opened.clusters.c
    assert opened.to_geopandas()["note"].tolist() == ["mine", "mine"]
    with pytest.raises(pgdense.OutputError, match="not a pgdense result"):
        pgdense.open(db.url, "t")


@pytest.mark.parametrize(("release", "count"), [("0.1.0", 1), ("0.2.0", 6)])
@pytest.mark.filterwarnings("ignore:The labels have no geometry")
def test_results_of_earlier_releases_open(new_database, tmp_path, release, count):
    dump = Path(__file__).parents[1] / "postgres/stored" / f"{release}.sql"
    db = new_database(dump.read_text(), postgis=True)
    results = pgdense.list_results(db.url)
    assert len(results) >= count
    for result in results:
        run = pgdense.open(db.url, result.name)
        assert f"{result.rows} rows" in run._repr_html_()
        assert len(run.to_numpy()["cluster_id"]) == result.rows
        assert run.export(tmp_path / "r.gpkg", replace=True).stat().st_size > 10_000


@pytest.mark.parametrize("output", [None, '"<i>"'])
def test_a_notebook_shows_the_largest_clusters_as_text(db, output):
    db.points(range(0, 120, 10), lot=("text", ["<b>&"] * 12))
    run = pgdense.dbscan(db.url, "t", output=output, eps=1, min_points=1, group_by="lot")
    page = run._repr_html_()
    assert "12 clusters in 12 rows" in page
    assert page.count("<td>&lt;b&gt;&amp;</td>") == 10
    assert "<i>" not in page


def test_a_notebook_needs_no_tables(db):
    run = db.dbscan(**CALL)
    pgdense.drop(db.url, "r")
    assert "2 clusters in 6 rows" in run._repr_html_()
    planned = db.dbscan(**CALL, dry_run=True)
    assert "would read" in planned._repr_html_()
    with pytest.raises(pgdense.OutputError, match="dry run"):
        planned.to_numpy()


def test_importing_all_hides_no_builtin():
    names = {}
    exec("from pgdense import *", names)
    assert "export" in names
    assert not names.keys() & names["__builtins__"].keys()

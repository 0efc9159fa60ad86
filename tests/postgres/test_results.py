"""What pgdense promises about the tables that it writes, and about everything else."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import pgdense
from pgdense import DatabaseError, OutputError, ParameterError
from pgdense.api.functions import perform
from tests.support.database import Meddler

RESULT = ["r", "r_clusters", "r_run"]


@pytest.fixture
def db(db):
    db.points([0, 1, 10, 11, 12], g=("text", "aabbb"))
    return db


def test_the_run_describes_itself(db):
    run = db.dbscan(eps="2 Metres", min_points=2, filter="id > 0")
    [record] = db.column("SELECT to_jsonb(r_run) FROM r_run")
    assert record["format_version"] == 1
    assert record["source"] == f"{db.schema}.t"
    assert record["settings"]["search_path"] == f"{db.schema},public"
    assert record["counts"] == run.counts
    assert run.counts == {
        "rows": 5, "clusters": 2, "core": 5, "border": 0, "noise": 0, "skipped": 0, "blocks": 1
    }  # fmt: skip
    pgdense.dbscan(db.url, record["source"], output="again", **record["parameters"])
    assert db.contents("again") == db.contents()


@pytest.mark.parametrize("change", ["geom = ST_Translate(geom, 0, 1e-9)", "id = 9", "g = 'c'"])
def test_the_fingerprint_follows_the_data(db, change):
    before = db.dbscan(eps=2, group_by="g") and db.value("SELECT fingerprint FROM r_run")
    db.run(f"UPDATE t SET {change} WHERE id = 5")
    db.dbscan(eps=2, group_by="g")
    assert db.value("SELECT fingerprint FROM r_run") != before


def test_the_source_stays_free_to_drop(db):
    db.dbscan(eps=2, min_points=2)
    db.run("DROP TABLE t")
    assert db.labels() == [2, 2, 1, 1, 1]
    assert set(
        db.column("SELECT relpersistence FROM pg_class WHERE relname = ANY(%s)", [RESULT])
    ) == {"p"}


def test_replacing_must_be_asked_for(db):
    db.dbscan(eps=2)
    with pytest.raises(OutputError, match="already exists"):
        db.dbscan(eps=2, replace=False)


@pytest.mark.parametrize("name", RESULT)
def test_other_tables_are_never_replaced_or_dropped(db, name):
    db.run(f"CREATE TABLE {name} AS SELECT 1 AS mine")
    with pytest.raises(OutputError, match="only its own"):
        db.dbscan(eps=2)
    with pytest.raises(OutputError, match="not a pgdense result"):
        pgdense.drop(db.url, "r")
    assert db.value(f"SELECT mine FROM {name}") == 1


def test_one_result_does_not_overwrite_a_part_of_another_or_its_source(db):
    db.dbscan(eps=2, min_points=2)
    with pytest.raises(OutputError, match="only its own"):
        db.dbscan(eps=2, output="r_clusters")
    with pytest.raises(OutputError, match="overwrite its source"):
        db.dbscan("r_clusters", eps=2, geometry="centre")


def test_a_name_must_have_room_for_its_suffixes(db):
    db.dbscan(eps=2, output="é" * 27)
    with pytest.raises(ParameterError, match="at most 54 bytes"):
        db.dbscan(eps=2, output="é" * 27 + "x")


def test_replace_keeps_grants_views_and_the_primary_key(db):
    role, _ = db.role()
    db.dbscan(eps=2, min_points=2)
    db.run(f"GRANT SELECT ON r, r_clusters TO {role}")
    db.run("CREATE VIEW v AS SELECT cluster_id, size FROM r_clusters GROUP BY cluster_id")
    db.run("CREATE VIEW w AS SELECT * FROM r")
    db.dbscan(eps=20, min_points=2)
    assert db.rows("SELECT * FROM v") == [(1, 5)]
    assert db.labels("w") == [1] * 5
    db.run("DROP VIEW v")
    db.dbscan(eps=20, min_points=2, group_by="g")
    assert db.column("SELECT g FROM r_clusters ORDER BY cluster_id") == ["b", "a"]
    for table in ("r", "r_clusters"):
        assert db.value("SELECT has_table_privilege(%s, %s, 'SELECT')", [role, table])
        keys = "SELECT count(*) FROM pg_constraint WHERE conrelid = %s::regclass AND contype = 'p'"
        assert db.value(keys, [table]) == 1


def test_replace_names_what_stands_in_the_way_of_new_columns(db):
    db.dbscan(eps=2, min_points=2)
    before = db.contents()[0]
    db.run("CREATE VIEW v AS SELECT * FROM r_clusters; ALTER TABLE r_clusters ADD note text")
    with pytest.raises(OutputError, match="view v, column note"):
        db.dbscan(eps=20, min_points=2, group_by="g")
    assert db.contents()[0] == before


def test_replace_loses_no_value_that_a_user_added(db):
    db.dbscan(eps=2, min_points=2, filter="id < 5")
    db.run("ALTER TABLE r ADD note text; UPDATE r SET note = 'seen' WHERE id = 2")
    db.run("ALTER TABLE r_clusters ADD name text")
    db.dbscan(eps=20, min_points=2, filter="id > 1")
    assert db.rows("SELECT id, cluster_id, note FROM r ORDER BY id") == [
        (2, 1, "seen"), (3, 1, None), (4, 1, None), (5, 1, None)
    ]  # fmt: skip
    db.run("UPDATE r_clusters SET name = 'harbour'")
    with pytest.raises(OutputError, match="values in column name"):
        db.dbscan(eps=2, min_points=2)


def test_new_columns_cost_no_index_or_grant_on_the_others(db):
    role, _ = db.role()
    db.dbscan(eps=2, min_points=2)
    db.run(
        "CREATE INDEX by_cluster ON r (cluster_id);"
        " CREATE INDEX by_place ON r_clusters USING gist (outline)"
    )
    db.run(f"GRANT SELECT (size) ON r_clusters TO {role}")
    db.run(
        "CREATE VIEW v AS SELECT id::text AS k, id AS w, ST_Transform(geom, 3857) AS geom FROM t"
    )
    db.run(f"GRANT SELECT ON v TO {role}")
    db.dbscan("v", eps=2, min_points=2, key="k", weight="w")
    assert db.column("SELECT cluster_id FROM r ORDER BY k") == [2, 2, 1, 1, 1]
    assert db.value("SELECT 'by_cluster'::regclass <> 'by_place'::regclass")
    assert db.value("SELECT has_column_privilege(%s, 'r_clusters', 'size', 'SELECT')", [role])


def test_a_column_is_not_dropped_from_under_an_index_or_a_constraint(db):
    db.dbscan(eps=2, min_points=2, weight="id")
    db.run(
        "CREATE INDEX heavy ON r_clusters (weight); ALTER TABLE r_clusters ADD CHECK (weight > 0)"
    )
    with pytest.raises(OutputError, match=r"constraint r_clusters_weight_check .*, index heavy"):
        db.dbscan(eps=2, min_points=2)


def test_a_users_column_is_not_taken_for_a_new_one_of_its_name(db):
    db.dbscan(eps=2, min_points=2)
    db.run("ALTER TABLE r_clusters ADD g text DEFAULT 'mine'")
    with pytest.raises(OutputError, match="column g"):
        db.dbscan(eps=2, min_points=2, group_by="g")


def test_foreign_keys(db):
    db.dbscan(eps=2, min_points=2)
    db.run("CREATE TABLE notes (id int REFERENCES r); INSERT INTO notes VALUES (1)")
    assert db.cluster(eps=20, min_points=2) == [1] * 5
    db.run("ALTER TABLE notes ADD cluster int REFERENCES r_clusters")
    with pytest.raises(OutputError, match="foreign key notes_cluster_fkey of notes"):
        db.dbscan(eps=2)


@pytest.mark.parametrize("label_column", [None, "c"])
def test_values_that_are_added_during_a_run_are_not_lost(db, label_column):
    db.dbscan(eps=2, min_points=2)
    db.run("ALTER TABLE r_clusters ADD name text")

    def replace_while(statement):
        arguments = {"source": "t", "output": "r", "eps": 2, "min_points": 2, "replace": True}
        meddler = Meddler("summarise", lambda: db.run(statement))
        perform("dbscan", db.url, arguments | {"label_column": label_column}, meddler)

    replace_while("ALTER TABLE r ADD note text; UPDATE r SET note = 'mine'")
    assert db.column("SELECT DISTINCT note FROM r") == ["mine"]
    with pytest.raises(OutputError, match="values in column name"):
        replace_while("UPDATE r_clusters SET name = 'harbour'")


def test_an_empty_selection_keeps_the_columns(db):
    db.run("CREATE VIEW untyped AS SELECT id, geom::geometry FROM t")
    db.dbscan("untyped", eps=2)
    db.run("CREATE VIEW v AS SELECT * FROM r_clusters")
    assert db.cluster("untyped", eps=2, filter="id > 99") == []


def test_a_late_failure_leaves_the_old_result_whole(db):
    db.dbscan(eps=2, min_points=2)
    before = db.contents()
    db.run("ALTER TABLE r_run ADD CHECK (counts->>'clusters' = '2')")
    with pytest.raises(DatabaseError, match="check constraint"):
        db.dbscan(eps=20, min_points=2, label_column="c", memory="1 kB")
    assert db.contents() == before
    assert db.tables() == [*RESULT, "t"]
    assert db.value("SELECT to_jsonb(t) ? 'c' FROM t") is False


def test_racing_runs_take_turns(db):
    with ThreadPoolExecutor(3) as threads:
        list(
            threads.map(
                lambda n: db.dbscan(eps=2, min_points=2, group_by=[None, "g"][n % 2]), range(9)
            )
        )
    assert db.labels() == [2, 2, 1, 1, 1]
    assert db.value("SELECT count(*) FROM r_run") == 1


def test_drop(db):
    db.dbscan(eps=2)
    db.run("CREATE VIEW v AS SELECT * FROM r_run")
    with pytest.raises(DatabaseError, match="view v depends"):
        pgdense.drop(db.url, "r")
    db.run("DROP VIEW v; DROP TABLE r")
    assert pgdense.drop(db.url, "R") == ["r_clusters", "r_run"]
    assert db.tables() == ["t"]


def test_label_column(db):
    db.dbscan(eps=2, min_points=2, label_column="c")
    assert db.column("SELECT c FROM t ORDER BY id") == [2, 2, 1, 1, 1]
    versions = db.column("SELECT xmin::text FROM t ORDER BY id")
    db.dbscan(eps=2, min_points=2, label_column="C", filter="id > 2")
    assert db.column("SELECT c FROM t ORDER BY id") == [None, None, 1, 1, 1]
    assert db.column("SELECT xmin::text FROM t ORDER BY id")[2:] == versions[2:]


def test_label_column_with_a_key_that_is_unique_only_inside_the_filter(db):
    db.run("ALTER TABLE t ADD k int; UPDATE t SET k = id % 3")
    db.dbscan(eps=2, min_points=2, key="k", filter="g = 'b'", label_column="c")
    assert db.column("SELECT c FROM t ORDER BY id") == [None, None, 1, 1, 1]


def test_label_column_follows_a_volatile_filter_and_spares_a_child_table(db):
    db.run("CREATE TABLE s AS SELECT n AS id, ST_Point(n, 0) AS geom FROM generate_series(1, 99) n")
    db.dbscan("s", eps=99, filter="random() < 0.5", label_column="c")
    assert (
        db.column("SELECT id FROM s LEFT JOIN r USING (id) WHERE c IS DISTINCT FROM cluster_id")
        == []
    )
    db.run("CREATE TABLE child () INHERITS (t); INSERT INTO child SELECT id, geom, 'old' FROM t")
    db.dbscan(eps=2, min_points=2, filter="g <> 'old'", label_column="c")
    assert db.column("SELECT DISTINCT c FROM child") == [None]


def test_label_column_is_whole_or_refused_under_row_security(db):
    role, url = db.role()
    db.run(f"ALTER TABLE t OWNER TO {role}, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    db.run("CREATE POLICY look ON t FOR SELECT USING (true)")
    db.run("CREATE POLICY edit ON t FOR UPDATE USING (id < 3)")
    with pytest.raises(OutputError, match="row security keeps you"):
        pgdense.dbscan(url, "t", output="r", eps=2, min_points=2, label_column="c")


def test_label_column_is_never_one_of_the_users(db):
    db.run("ALTER TABLE t ADD cluster_id int DEFAULT 7")
    with pytest.raises(OutputError, match="did not add"):
        db.dbscan(eps=2, label_column="cluster_id")
    assert db.cluster(eps=2, min_points=2) == [2, 2, 1, 1, 1]
    assert db.column("SELECT DISTINCT cluster_id FROM t") == [7]

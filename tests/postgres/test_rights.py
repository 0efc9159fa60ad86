"""A result shows no role what it could not read, and runs no role's SQL as another."""

import psycopg
import pytest

import pgdense
from pgdense import OutputError

RESULT = ["r", "r_clusters", "r_run"]
SECRET_FILTER = "(SELECT pin FROM secrets) = 1234"
FUNCTIONS = """
CREATE FUNCTION knows(int) RETURNS bool LANGUAGE plpgsql IMMUTABLE
    AS 'BEGIN RETURN (SELECT pin FROM secrets) > $1; END';
CREATE FUNCTION knows(geometry, geometry) RETURNS bool LANGUAGE sql
    AS 'SELECT pin > 0 FROM secrets';
CREATE OPERATOR !!! (FUNCTION = knows, RIGHTARG = int)
"""


@pytest.fixture
def db(db):
    db.points([0, 1, 10, 11, 12], g=("text", "aabbb"))
    db.run(f"CREATE TABLE secrets AS SELECT 1234 AS pin; {FUNCTIONS}")
    return db


def colleague(db, default_rights="SELECT"):
    """A role that may read t, and gets rights on each new table."""
    role, url = db.role()
    db.run(f"GRANT SELECT ON t TO {role}")
    db.run(
        f"ALTER DEFAULT PRIVILEGES IN SCHEMA {db.schema} GRANT {default_rights} ON TABLES TO {role}"
    )
    return role, db.session(url)


def readable(db, session):
    """The tables of which a session can see a row."""

    def shows_rows(table):
        try:
            return bool(session.execute(f"SELECT FROM {table}").fetchall())
        except psycopg.errors.InsufficientPrivilege:
            return False

    return [table for table in db.tables() if table != "t" and shows_rows(table)]


@pytest.mark.parametrize(
    ("setup", "source", "reader_keeps_access"),
    [
        ("SELECT", "t", True),
        ("CREATE VIEW v AS SELECT * FROM t", "v", True),
        ("CREATE VIEW v AS SELECT * FROM t WHERE now() > current_date - 30", "v", True),
        ("ALTER TABLE t ENABLE ROW LEVEL SECURITY", "t", False),
        ("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE VIEW v AS SELECT * FROM t", "v", False),
        ("CREATE VIEW v AS SELECT * FROM t WHERE g <> current_user", "v", False),
        ("CREATE VIEW v AS SELECT * FROM t WHERE has_table_privilege('t', 'DELETE')", "v", False),
    ],
)
def test_default_privileges_leak_nothing(db, setup, source, reader_keeps_access):
    (reader, _), (outsider, _) = db.role(), db.role()
    db.run(f"{setup}; GRANT SELECT ON {source} TO {reader}; GRANT SELECT (id) ON t TO {outsider}")
    db.run(
        f"ALTER DEFAULT PRIVILEGES IN SCHEMA {db.schema}"
        f" GRANT SELECT ON TABLES TO {reader}, {outsider}, PUBLIC"
    )
    db.dbscan(source, eps=2)
    can_read = "SELECT has_table_privilege(%s, %s, 'SELECT')"
    for table in RESULT:
        assert db.value(can_read, [reader, table]) == reader_keeps_access
        assert not db.value(can_read, [outsider, table])


@pytest.mark.parametrize(
    ("condition", "is_shared"),
    [
        ("g <> 'select (from secrets)'", True),
        ("lower(g) IN ('a', 'b') AND now() > '2000-01-01' AND ST_X(geom) >= 0", True),
        ("id IN (SELECT id FROM t)", True),
        (SECRET_FILTER, False),
        ("knows(id)", False),
        ("!!! id", False),
        ("query_to_xml('TABLE secrets', false, false, '')::text LIKE '%1234%'", False),
        (rf"g <> '\'' AND {SECRET_FILTER} AND g <> '\''", False),
    ],
)
def test_what_a_filter_reads_decides_who_sees_the_result(db, condition, is_shared):
    _, session = colleague(db)
    db.run("SET standard_conforming_strings = off")
    pgdense.dbscan(db.connection, "t", output="r", eps=2, min_points=2, filter=condition)
    assert db.labels() == [2, 2, 1, 1, 1]
    assert readable(db, session) == (RESULT if is_shared else [])


@pytest.mark.parametrize(("predicate", "is_shared"), [("ST_Intersects", True), ("knows", False)])
def test_so_does_what_a_predicate_reads(db, predicate, is_shared):
    _, session = colleague(db)
    pgdense.gdbscan(db.url, "t", output="r", eps=2, predicate=predicate)
    assert readable(db, session) == (RESULT if is_shared else [])


@pytest.mark.parametrize("closed", [{"source": "closed"}, {"filter": SECRET_FILTER}])
def test_a_replacement_from_what_a_reader_cannot_see_is_closed_to_it(db, closed):
    db.run("CREATE TABLE closed AS TABLE t")
    role, session = colleague(db)
    db.dbscan(eps=2, min_points=2)
    assert readable(db, session) == RESULT
    run = db.dbscan(eps=2, min_points=2, **closed)
    assert readable(db, session) == []
    assert f"Revoked the result from {role}" in run.hints[-1]


@pytest.mark.parametrize("operation", ["dbscan", "refresh"])
def test_a_role_let_in_by_default_stays_only_while_it_can_read_the_source(db, operation):
    role, session = colleague(db)
    db.dbscan(eps=2, min_points=2)
    again = {"dbscan": lambda: db.dbscan(eps=20), "refresh": lambda: pgdense.refresh(db.url, "r")}
    again[operation]()
    assert set(readable(db, session)) >= set(RESULT)
    db.run(f"REVOKE ALL ON t FROM {role}")
    assert f"Revoked the result from {role}" in again[operation]().hints[-1]
    assert readable(db, session) == []
    db.run(f"GRANT SELECT ON r TO {role}")
    again[operation]()
    assert readable(db, session) == ["r"]


def test_a_member_of_the_owning_role_can_replace_a_result(db):
    (team, teams_url), (member, members_url) = db.role(), db.role()
    db.run("CREATE VIEW v AS SELECT * FROM t WHERE current_date > '2000-01-01' AND knows(id)")
    db.run(f"GRANT {team} TO {member}; GRANT SELECT ON t, v, secrets TO {team}")
    db.run(f"CREATE TABLE own AS TABLE t; GRANT SELECT ON own TO {member}")
    pgdense.dbscan(teams_url, "t", output="r", eps=2)
    pgdense.dbscan(members_url, "v", output="r", eps=2, min_points=2, replace=True)
    assert db.labels() == [2, 2, 1, 1, 1]
    with pytest.raises(OutputError, match=f"belongs to role {team}"):
        pgdense.dbscan(members_url, "own", output="r", eps=2, replace=True)


def test_a_grant_that_the_owner_has_made_outlasts_new_runs_on_the_same_source(db):
    role, url = db.role()
    db.dbscan(eps=2, min_points=2)
    db.run(f"GRANT SELECT ON r_clusters TO {role}")
    db.dbscan(eps=3, min_points=2, filter="id > 0")
    pgdense.refresh(db.url, "r")
    assert readable(db, db.session(url)) == ["r_clusters"]


def test_a_result_that_was_closed_stays_closed(db):
    role, session = colleague(db)
    pgdense.fuzzy_dbscan(db.url, "t", output="r", eps_high=2, min_points_high=2)
    db.run(f"REVOKE ALL ON r, r_clusters, r_memberships, r_run FROM {role}")
    db.run("UPDATE t SET geom = ST_Point(3, 0, 32633) WHERE id = 5")
    pgdense.refresh(db.url, "r")
    pgdense.assign(db.url, "r", "t")
    pgdense.recut(db.url, "r", min_cluster_size=3, output="again")
    assert {"r_changes", "r_assigned", "again"} <= set(db.tables())
    assert readable(db, session) == []


@pytest.mark.parametrize("is_replacement", [False, True])
def test_row_security_on_the_source_also_binds_pg_read_all_data(db, is_replacement):
    (auditor, auditors_url), (friend, friends_url) = db.role(), db.role()
    db.run(f"GRANT pg_read_all_data TO {auditor}")
    if is_replacement:
        db.dbscan(eps=2, min_points=2)
    db.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    db.dbscan(eps=2, min_points=2)
    assert readable(db, db.session(auditors_url)) == ["secrets"]
    db.run(f"GRANT SELECT ON r_clusters TO {friend}")
    assert readable(db, db.session(friends_url)) == ["r_clusters"]
    guest, guests_url = db.role()
    db.session(friends_url).execute(
        f"CREATE VIEW map AS TABLE r_clusters; GRANT ALL ON map TO {guest}"
    )
    assert readable(db, db.session(guests_url)) == ["map"]
    db.run(f"GRANT SELECT ON r TO {auditor}")
    assert "r" in readable(db, db.session(auditors_url))


TAMPERING = [
    f'parameters = parameters || \'{{"filter": "{SECRET_FILTER}"}}\'',
    f"source = 'SELECT * FROM t WHERE {SECRET_FILTER}'",
    """settings = settings || '{"search_path": "theirs, public"}'""",
]


def test_default_privileges_give_no_power_over_the_owner(db):
    _, session = colleague(db, "ALL")
    db.dbscan(eps=2, min_points=2)
    for statement in (
        f"UPDATE r_run SET {TAMPERING[0]}",
        "CREATE TRIGGER x BEFORE UPDATE ON r FOR EACH ROW"
        " EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            session.execute(statement)
    assert readable(db, session) == RESULT


@pytest.mark.parametrize("has_checksum", [True, False], ids=["new", "from an earlier release"])
@pytest.mark.parametrize("edit", TAMPERING)
def test_a_record_that_another_role_has_edited_is_not_replayed(db, tmp_path, edit, has_checksum):
    role, session = colleague(db)
    pgdense.fuzzy_dbscan(db.url, "t", output="r", eps_high=2, min_points_high=2)
    db.run(f"GRANT ALL ON r_run TO {role}")
    if not has_checksum:
        db.run("COMMENT ON TABLE r_run IS 'pgdense run: how the result was made.'")
    pgdense.recut(db.url, "r", min_cluster_size=2, output="untouched")
    session.execute(f"UPDATE r_run SET {edit}")
    db.run("DROP TABLE secrets")  # reading it would now be another error
    for replay in (
        lambda: pgdense.refresh(db.url, "r"),
        lambda: pgdense.recut(db.url, "r", min_cluster_size=2),
        lambda: pgdense.assign(db.url, "r", "t"),
    ):
        with pytest.raises(OutputError, match="another role may have edited"):
            replay()
    assert pgdense.report(db.url, "r", to=tmp_path / "r.html").exists()


def test_an_owner_can_vouch_for_its_own_edit(db):
    db.dbscan(eps=2, min_points=2)
    db.run(f"ALTER TABLE t RENAME TO moved; UPDATE r_run SET source = '{db.schema}.moved'")
    with pytest.raises(OutputError) as refusal:
        pgdense.refresh(db.url, "r")
    db.run(refusal.value.hint.partition("say so: ")[2])
    assert pgdense.refresh(db.url, "r").counts["clusters"] == 2


def test_another_roles_trigger_is_not_run(db):
    role, session = colleague(db)
    db.dbscan(eps=2, min_points=2)
    db.run(f"GRANT TRIGGER ON r_run TO {role}")
    session.execute(
        "CREATE FUNCTION theirs() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';"
        " CREATE TRIGGER theirs AFTER INSERT ON r_run EXECUTE FUNCTION theirs()"
    )
    with pytest.raises(OutputError, match=f"function of role {role} with your rights"):
        pgdense.refresh(db.url, "r")


def test_an_owner_that_has_forced_row_security_on_a_result_can_still_renew_it(db):
    role, url = db.role()
    db.run(f"GRANT SELECT ON t TO {role}")
    pgdense.dbscan(url, "t", output="r", eps=2, min_points=2)
    for table in RESULT:
        db.run(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    db.run("DELETE FROM t WHERE id = 5")
    pgdense.refresh(url, "r")
    assert db.labels() == [2, 2, 1, 1]
    pgdense.dbscan(url, "t", output="r", eps=20, min_points=2, replace=True)
    assert db.labels() == [1] * 4
    assert readable(db, db.session(url)) == []

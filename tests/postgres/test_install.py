import json
import shutil

import psycopg
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from psycopg.conninfo import conninfo_to_dict

import pgdense
from pgdense.postgres.schema import install
from tests.support.commands import client_program, run, worker_thread
from tests.support.runs import CALL


@pytest.fixture
def db(new_database):
    database = new_database(postgis=True)
    database.points([0, 1, 10, 11, 12])
    return database


def schema_dump(db):
    dump = client_program("pg_dump", db.url, "--schema-only", "--schema=pgdense").stdout
    return [line for line in dump.splitlines() if not line.startswith("\\")]


def is_installed(db):
    return db.value("SELECT to_regnamespace('pgdense') IS NOT NULL")


def test_install_doctor_and_uninstall_from_the_shell(db, server_python):
    def pgdense_command(*arguments):
        return run(*arguments, PGDENSE_DB=db.url)[:2]

    status, out = pgdense_command("doctor")
    assert (status, "Run `pgdense install`" in out) == (1, True)
    assert "run in the server" in pgdense_command("install", "--python", server_python)[1]
    status, out = pgdense_command("doctor", "--json")
    assert (status, server_python in json.loads(out)[-1]["state"]) == (0, True)

    db.run(CALL.format(2))
    before = db.contents()
    assert pgdense_command("uninstall") == (0, "Uninstalled.\n")
    assert not is_installed(db)
    assert db.contents() == before
    assert pgdense_command("uninstall") == (0, "It was not installed.\n")


def test_installing_again_keeps_jobs_and_restrictions(db):
    pgdense.install(db.url, runner="worker")
    db.run(
        "SELECT pgdense.submit('drop', result => 'r'); REVOKE USAGE ON SCHEMA pgdense FROM PUBLIC"
    )
    before = schema_dump(db)
    pgdense.install(db.url, runner="worker")
    assert schema_dump(db) == before
    assert db.column("SELECT state FROM pgdense.jobs") == ["queued"]


def test_a_later_release_upgrades_in_place(db, tmp_path, monkeypatch):
    pgdense.install(db.url, runner="worker")
    db.run("SELECT pgdense.submit('drop', result => 'r')")
    for name in ("sql", "migrations"):
        shutil.copytree(install._shipped(name), tmp_path / name)
    head = db.value("TABLE pgdense.schema_revision")
    (tmp_path / "migrations/versions/later.py").write_text(
        f"revision, down_revision = 'later', '{head}'\n"
        "def upgrade(op): op.execute('ALTER TABLE pgdense.jobs ADD priority int DEFAULT 7')"
    )
    with monkeypatch.context() as later:
        later.setattr(install, "_shipped", lambda name: tmp_path / name)
        later.setattr(install, "__version__", "99.0")
        assert "upgrade" in pgdense.doctor(db.url)[-1].remedy
        pgdense.install(db.url, runner="worker")
    assert db.rows("SELECT priority, pgdense.version() FROM pgdense.jobs") == [(7, "99.0")]
    with pytest.raises(pgdense.PgdenseError, match="later release"):
        pgdense.install(db.url, runner="worker")


def test_the_queue_of_the_first_revision_is_upgraded(db, tmp_path, monkeypatch):
    for name in ("sql", "migrations"):
        shutil.copytree(install._shipped(name), tmp_path / name)
    for revision in (tmp_path / "migrations/versions").glob("*.py"):
        if not revision.name.startswith("0001"):
            revision.unlink()
    with monkeypatch.context() as earlier:
        earlier.setattr(install, "_shipped", lambda name: tmp_path / name)
        pgdense.install(db.url, runner="worker")
    job = db.value("SELECT pgdense.submit('dbscan', 't', 'r', eps => 2, min_points => 2)")
    db.run("UPDATE pgdense.jobs SET settings = settings - 'standard_conforming_strings'")
    assert db.value("TABLE pgdense.schema_revision") == "0001"

    pgdense.install(db.url, runner="worker")
    assert db.value("TABLE pgdense.schema_revision") > "0001"
    with worker_thread(db.url):
        db.run(f"CALL pgdense.wait({job})")
    assert db.labels() == [2, 2, 1, 1, 1]


def test_a_failed_install_leaves_nothing(db, server_python):
    with pytest.raises(pgdense.PgdenseError, match="cannot run /nowhere/python"):
        pgdense.install(db.url, python="/nowhere/python")
    assert not is_installed(db)


def test_a_plain_role_needs_only_a_schema_of_its_own(db):
    role, url = db.role()
    with pytest.raises(pgdense.PgdenseError, match="may not create a schema"):
        pgdense.install(url)
    db.run(f"CREATE SCHEMA pgdense AUTHORIZATION {role}")
    installation = pgdense.install(url)
    assert installation.runner == "worker"
    assert "use a worker" in installation.why_not_in_server.hint
    with pytest.raises(pgdense.PgdenseError, match=f"belongs to role {role}"):
        pgdense.install(db.url)


def test_default_privileges_do_not_open_the_queue(db):
    role, url = db.role()
    db.run(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {role}")
    pgdense.install(db.url, runner="worker")
    for statement in ("TRUNCATE pgdense.jobs", "DELETE FROM pgdense.schema_revision"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            db.session(url).execute(statement)


def test_uninstall_leaves_results_that_are_in_its_own_schema(db):
    pgdense.install(db.url, runner="worker")
    db.dbscan(eps=2, min_points=2, output="pgdense.r")
    assert pgdense.uninstall(db.url)
    assert db.labels("pgdense.r") == [2, 2, 1, 1, 1]


def test_from_a_users_own_alembic_migration(db, tmp_path):
    (tmp_path / "versions").mkdir()
    (tmp_path / "env.py").write_text(
        "from alembic import context\n"
        "context.configure(connection=context.config.attributes['connection'])\n"
        "context.run_migrations()\n"
    )
    (tmp_path / "versions/mine.py").write_text(
        "import pgdense\nfrom alembic import op\nrevision, down_revision = 'mine', None\n"
        "def upgrade():\n"
        "    pgdense.install(op.get_bind(), runner='worker')\n"
        "    op.execute('CREATE TABLE afterwards ()')\n"
    )
    config = Config()
    config.set_main_option("script_location", str(tmp_path))
    url = sa.URL.create("postgresql+psycopg", query=conninfo_to_dict(db.url))
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        config.attributes["connection"] = connection
        for end in (connection.rollback, connection.commit):
            assert not is_installed(db)
            connection.begin()
            command.upgrade(config, "head")
            end()
    assert is_installed(db)
    assert db.column("TABLE alembic_version") == ["mine"]
    assert "afterwards" in db.tables()


def test_dump_and_restore(db, new_database, server_python):
    pgdense.install(db.url, python=server_python)
    db.run("CALL pgdense.dbscan('t', 'r', 2, 2, label_column => 'c')")
    job = db.value("SELECT pgdense.submit('dbscan', 't', output => 'later', eps => 20)")
    db.run("UPDATE pgdense.jobs SET state = 'running', worker = 1, attempts = 1")

    copy = new_database()
    dump = client_program("pg_dump", db.url).stdout
    restore = client_program("psql", copy.url, "-Xv", "ON_ERROR_STOP=1", stdin=dump)
    assert restore.returncode == 0, restore.stderr
    assert schema_dump(copy) == schema_dump(db)

    copy.run(f"SET search_path = {db.schema}, public")
    assert copy.contents() == db.contents()
    copy.run("CALL pgdense.dbscan('t', 'r', 20, 2, label_column => 'c', replace => true)")
    assert copy.labels() == copy.column("SELECT c FROM t") == [1] * 5
    with worker_thread(copy.url):
        copy.run(f"CALL pgdense.wait({job})")
    assert copy.labels("later") == [1] * 5

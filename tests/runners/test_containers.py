"""pgdense against a PostGIS in a container, through the fixtures that users get."""

import os

import pytest
from psycopg import errors

from tests.support.commands import worker_thread
from tests.support.database import Database
from tests.support.runs import CALL


@pytest.fixture(scope="session")
def pgdense_container(pgdense_container):
    if network := os.environ.get("PGDENSE_TEST_NETWORK"):
        pgdense_container.with_kwargs(network_mode=network)
        pgdense_container.ports = {"5432": ("127.0.0.1", None)}
    return pgdense_container


@pytest.fixture
def db(pgdense_url):
    with Database(pgdense_url) as database:
        database.points([(0, 60), (0.001, 60), (0, 0), (0.001, 0)], 4326)
        yield database


def test_call_equals_python(db):
    assert db.value("SELECT pgdense.runner()") == "worker"
    db.run(CALL.format("'80 m'"))
    db.dbscan(output="python", eps="80 m", min_points=2)
    assert db.labels() == [1, 1, None, None]
    assert db.contents() == db.contents("python")


def test_a_plain_role_needs_its_own_worker(db):
    role, url = db.role()
    db.run(f"GRANT SELECT ON t TO {role}")
    with pytest.raises(errors.ObjectNotInPrerequisiteState):
        db.session(url).execute(CALL.format("'120 m'"))
    with worker_thread(url):
        db.session(url).execute(CALL.format("'120 m'"))
    assert db.labels() == [1, 1, 2, 2]


def test_without_an_engine_the_fixtures_skip(pytester, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{pytester.path}/none.sock")
    pytester.makeconftest('pytest_plugins = ["pgdense.testing"]')
    pytester.makepyfile("def test_it(pgdense_url): assert pgdense_url")
    result = pytester.runpytest_subprocess("-rs")
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines(["*no container engine*"])

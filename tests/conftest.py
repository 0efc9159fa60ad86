import os
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import pgdense
from pgdense.embedded.server import EmbeddedServer
from pgdense.postgres.connect import ClientSession
from tests.support.commands import worker_thread
from tests.support.database import Database
from tests.support.servers import temporary_database, temporary_server

pytest_plugins = ["pgdense.testing", "pytester"]

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=3000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_collection_modifyitems(items):
    for item in items:
        if "server_url" in item.fixturenames:
            item.add_marker("server")


@pytest.fixture(scope="session")
def server_url():
    """A superuser's connection: PGDENSE_TEST_DB, or an embedded server."""
    if url := os.environ.get("PGDENSE_TEST_DB"):
        yield url
    else:
        with temporary_server() as server:
            yield server.url()


@pytest.fixture(scope="session")
def database_url(server_url):
    with temporary_database(server_url, "CREATE EXTENSION postgis") as url:
        yield url


@pytest.fixture
def db(database_url):
    """An empty schema, first on the search path, in a database with PostGIS."""
    with Database(database_url) as database:
        yield database


@pytest.fixture(scope="session")
def server_python(server_url):
    """An interpreter with pgdense that the server can run."""
    if "PGDENSE_TEST_DB" not in os.environ:
        return EmbeddedServer().interpreter()
    return os.environ.get("PGDENSE_TEST_PYTHON") or pytest.skip(
        "PGDENSE_TEST_PYTHON does not name an interpreter for the server"
    )


@pytest.fixture
def in_server(db, server_python):
    """As `db`, where CALL runs in the server."""
    if not db.value("SELECT to_regproc('pgdense._run_in_server') IS NOT NULL"):
        pgdense.install(db.url, python=server_python)
    return db


@pytest.fixture(scope="session")
def managed_url(server_url):
    """A database as on a managed host: no PL/Python, and pgdense installed by a plain role."""
    with temporary_database(server_url, "CREATE EXTENSION postgis") as url, Database(url) as admin:
        role, role_url = admin.role()
        admin.run(f"GRANT CREATE ON DATABASE {admin.connection.info.dbname} TO {role}")
        assert pgdense.install(role_url).runner == "worker"
        yield url


@pytest.fixture
def managed(managed_url):
    with Database(managed_url) as database:
        yield database


@pytest.fixture(params=["python", "server", "worker"])
def interface(request, server_url):
    """A `db` whose `call` runs an operation in each of the three ways."""
    db = request.getfixturevalue(
        {"python": "db", "server": "in_server", "worker": "managed"}[request.param]
    )
    db.calls_in_sql = request.param != "python"
    with worker_thread(db.url) if request.param == "worker" else nullcontext():
        yield db


@pytest.fixture
def new_database(server_url):
    """Makes a whole database, set up by the statements given."""
    with ExitStack() as stack:

        def make(*statements):
            url = stack.enter_context(temporary_database(server_url, *statements))
            return stack.enter_context(Database(url))

        yield make


@pytest.fixture
def real_data():
    """Finds a large public data set. They are not part of the project."""
    folder = Path(os.environ.get("PGDENSE_TEST_DATA", Path(__file__).parents[2] / "shared/data"))

    def find(name):
        if not (folder / name).exists():
            pytest.skip(f"{name} is not in the folder that PGDENSE_TEST_DATA names")
        return folder / name

    return find


@pytest.fixture
def statements(monkeypatch):
    """Every statement that runs send to the real server."""
    seen, query = [], ClientSession.query

    def record(session, statement, *parameters):
        seen.append(statement)
        return query(session, statement, *parameters)

    monkeypatch.setattr(ClientSession, "query", record)
    return seen

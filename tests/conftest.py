import gc
import importlib
import os
import pkgutil
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, settings
from psycopg.conninfo import conninfo_to_dict

import pgdense
from pgdense.postgres.connect import ClientSession
from tests.support.commands import worker_thread
from tests.support.database import Database
from tests.support.kernels import sharing_kernels
from tests.support.servers import HOME, KERNELS, BareServer, temporary_database, temporary_server

pytest_plugins = ["pgdense.testing", "pytester"]

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=3000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


NAMED_DATA = os.environ.get("PGDENSE_TEST_DATA")
DATA = Path(NAMED_DATA or Path(__file__).parents[2] / "shared/data")


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="fail a test that lacks a program or a right"
    )


def pytest_xdist_auto_num_workers():
    """Use one process more than there are cores, since many tests wait."""
    return min((os.cpu_count() or 1) + 1, 6)


def pytest_collection_finish(session):
    if hasattr(session.config, "workerinput"):
        # Hypothesis draws on the constants of the modules that are imported, and its examples
        # must not depend on which tests a process happens to run first.
        for module in pkgutil.walk_packages(pgdense.__path__, "pgdense."):
            if module.name != "pgdense.__main__":
                importlib.import_module(module.name)
    # numba's compiler makes many objects, and each full collection would go through every library.
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_collection_modifyitems(items):
    for item in items:
        if "server_url" in item.fixturenames:
            item.add_marker("server")
            if item.path.parent.name in ("api", "postgres"):
                item.add_marker("every_server")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    # The project must pass without the large data sets, which are not part of it.
    lacks_data = "real_data" in item.fixturenames and not DATA.exists()
    if report.skipped and item.config.getoption("no_skips") and not lacks_data:
        report.outcome = "failed"
        report.longrepr = f"--no-skips forbids this: {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def declares_its_server(request):
    """Fail a test that `-m server` would miss, as it gets its server by `getfixturevalue`."""
    yield
    if "server_url" in request.fixturenames:
        assert request.node.get_closest_marker("server"), "ask for server_url as an argument"


@pytest.fixture(scope="session")
def server_url():
    """Give a superuser's URL: PGDENSE_TEST_DB, or an embedded server for this process alone."""
    if url := os.environ.get("PGDENSE_TEST_DB"):
        yield url
    else:
        with temporary_server(BareServer) as server:
            yield server.url("postgres")


@pytest.fixture(scope="session")
def postgis_template(server_url):
    """Name a database with PostGIS, which is quicker to copy than to install."""
    with temporary_database(server_url, "CREATE EXTENSION postgis") as url:
        yield conninfo_to_dict(url)["dbname"]


@pytest.fixture(scope="session")
def database_url(server_url, postgis_template):
    with temporary_database(server_url, template=postgis_template) as url:
        yield url


@pytest.fixture
def db(database_url):
    """An empty schema, first on the search path, in a database with PostGIS."""
    with Database(database_url) as database:
        yield database


@pytest.fixture(scope="session")
def server_python(server_url):
    """Name an interpreter with pgdense that the server can run."""
    if "PGDENSE_TEST_DB" not in os.environ:
        python = BareServer(HOME).interpreter()
    elif not (python := os.environ.get("PGDENSE_TEST_PYTHON")):
        pytest.skip("PGDENSE_TEST_PYTHON does not name an interpreter for the server")
    with sharing_kernels(KERNELS) if os.access(KERNELS, os.W_OK) else nullcontext():
        yield python


@pytest.fixture(scope="session")
def lasting_sessions(database_url):
    """Keep two sessions open, as each new one takes a second to start an engine in the server."""
    connect = partial(psycopg.connect, database_url, autocommit=True, prepare_threshold=None)
    with connect() as first, connect() as second:
        yield first, second


@pytest.fixture
def in_server(db, server_python, lasting_sessions):
    """Give a `db` in which CALL runs in the server."""
    if not db.value("SELECT to_regproc('pgdense._run_in_server') IS NOT NULL"):
        pgdense.install(db.url, python=server_python)
    with db.borrowing(*lasting_sessions):
        yield db


@pytest.fixture(scope="session")
def managed_url(server_url, postgis_template):
    """A database as on a managed host: no PL/Python, and pgdense installed by a plain role."""
    with temporary_database(server_url, template=postgis_template) as url, Database(url) as admin:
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
def new_database(server_url, postgis_template):
    """Make a whole database, set up by the statements given."""
    with ExitStack() as stack:

        def make(*statements, postgis=False):
            template = postgis_template if postgis else "template0"
            url = stack.enter_context(
                temporary_database(server_url, *statements, template=template)
            )
            return stack.enter_context(Database(url))

        yield make


@pytest.fixture
def real_data():
    """Find a large public data set. A folder that is named, or is there, must have them all."""
    if not NAMED_DATA and not DATA.exists():
        pytest.skip("PGDENSE_TEST_DATA does not name a folder of data sets")

    def find(name):
        assert (DATA / name).exists(), f"{name} is not in {DATA}"
        return DATA / name

    return find


@pytest.fixture
def statements(monkeypatch):
    """Every statement that runs send to the real server."""
    seen, send = [], ClientSession._send

    def record(session, batch):
        seen.extend(each.statement for each in batch)
        return send(session, batch)

    monkeypatch.setattr(ClientSession, "_send", record)
    return seen

import os
import secrets
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, settings
from psycopg.conninfo import make_conninfo

from pgdense.embedded import EmbeddedServer
from tests.database import Database

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=3000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@contextmanager
def temporary_server():
    """The embedded server's programs, on data of their own."""
    home = Path(tempfile.mkdtemp(prefix="pgdense-"))
    home.chmod(0o755)
    server = EmbeddedServer(home, programs=EmbeddedServer().programs)
    try:
        server.start()
        yield server
    finally:
        server.stop()
        shutil.rmtree(home)


@pytest.fixture(scope="session")
def server_url():
    """A superuser's connection: PGDENSE_TEST_DB, or an embedded server."""
    if url := os.environ.get("PGDENSE_TEST_DB"):
        yield url
    else:
        with temporary_server() as server:
            yield server.url()


@contextmanager
def temporary_database(server_url, *statements):
    name = f"pgdense_test_{secrets.token_hex(4)}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8'")
        url = make_conninfo(server_url, dbname=name)
        try:
            with psycopg.connect(url, autocommit=True) as connection:
                for statement in statements:
                    connection.execute(statement)
            yield url
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def database_url(server_url):
    with temporary_database(server_url, "CREATE EXTENSION postgis") as url:
        yield url


@pytest.fixture
def db(database_url):
    """An empty schema, first on the search path, in a database with PostGIS."""
    with Database(database_url) as database:
        yield database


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

"""The tests make their own servers and databases, and remove them afterwards."""

import secrets
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from pgdense.embedded.programs import POSTGRESQL, fetch
from pgdense.embedded.server import EmbeddedServer
from tests.support.kernels import sharing_kernels

# Every server of the tests has its programs and its kernels from here.
HOME = EmbeddedServer().home
KERNELS = HOME / "test-kernels"
SETTINGS = """
fsync = off
full_page_writes = off
max_wal_size = 256MB
shared_preload_libraries = 'postgis-3'
"""


class ThrowawayServer(EmbeddedServer):
    """This server is set up for speed, and shares its cache of kernels."""

    def interpreter(self):
        with EmbeddedServer(HOME)._exclusively():
            return super().interpreter()

    def _create_cluster(self):
        super()._create_cluster()
        self._private_directory(KERNELS)
        (self.data / "pgsql_tmp_pgdense").symlink_to(KERNELS)
        (self.data / "postgresql.auto.conf").write_text(SETTINGS)

    def _create_database(self):
        with sharing_kernels(KERNELS):
            super()._create_database()


class BareServer(ThrowawayServer):
    """This server starts with no database for pgdense, and so waits for no kernel."""

    def _create_database(self):
        pass


def ram_disk():
    """Return a folder in memory, where tables are quicker to make, if there is a roomy one."""
    folder = Path("/dev/shm")
    return folder if folder.is_dir() and shutil.disk_usage(folder).free > 8 * 2**30 else None


@contextmanager
def temporary_server(kind=ThrowawayServer):
    """Run the embedded server's programs on data of their own."""
    shared = EmbeddedServer(HOME)
    with shared._exclusively():
        fetch(POSTGRESQL, shared.programs)
    home = Path(tempfile.mkdtemp(prefix="pgdense-", dir=ram_disk()))
    home.chmod(0o755)
    server = kind(home, programs=shared.programs)
    try:
        server.start()
        yield server
    finally:
        server.stop()
        shutil.rmtree(home)


@contextmanager
def temporary_database(server_url, *statements, template="template0"):
    name = f"pgdense_test_{secrets.token_hex(4)}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template} ENCODING 'UTF8'")
        url = make_conninfo(server_url, dbname=name)
        try:
            with psycopg.connect(url, autocommit=True) as connection:
                for statement in statements:
                    connection.execute(statement)
            yield url
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")

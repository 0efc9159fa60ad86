"""The tests make their own servers and databases, and remove them afterwards."""

import secrets
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from pgdense.embedded.server import EmbeddedServer


class ThrowawayServer(EmbeddedServer):
    """Such servers are set up for speed, and share one cache of kernels beside their programs."""

    def _create_cluster(self):
        super()._create_cluster()
        self._private_directory(cache := self.programs.parent / "test-kernels")
        (self.data / "pgsql_tmp_pgdense").symlink_to(cache)
        settings = "fsync = off\nshared_preload_libraries = 'postgis-3'"
        (self.data / "postgresql.auto.conf").write_text(settings)


@contextmanager
def temporary_server():
    """The embedded server's programs, on data of their own."""
    home = Path(tempfile.mkdtemp(prefix="pgdense-"))
    home.chmod(0o755)
    server = ThrowawayServer(home, programs=EmbeddedServer().programs)
    try:
        server.start()
        yield server
    finally:
        server.stop()
        shutil.rmtree(home)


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

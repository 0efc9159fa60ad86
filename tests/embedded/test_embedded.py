import os
import stat
import subprocess

import psycopg
import pytest

from tests.support.commands import run
from tests.support.servers import temporary_server

pytestmark = pytest.mark.skipif(
    "PGDENSE_TEST_DB" in os.environ, reason="the embedded server is not the one under test"
)


@pytest.fixture(scope="module")
def server():
    with temporary_server() as server:
        for programs in (server.programs, *server.programs.parent.glob("python-*")):
            (server.home / programs.name).symlink_to(programs)
        yield server


def test_the_demo_and_its_data_outlive_a_restart(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home = {"PGDENSE_HOME": server.home}
    status, out, _ = run("demo", **home)
    assert status == 0
    assert "Tokyo, JP" in out
    assert out.endswith(f"{(tmp_path / 'pgdense-demo.html').as_uri()}\n")
    assert "<canvas" in (tmp_path / "pgdense-demo.html").read_text()

    assert run("db", "stop", **home)[:2] == (0, "Stopped.\n")
    status, _, err = run("db", "url", **home)
    assert (status, "pgdense db start" in err) == (1, True)
    assert run("db", "start", **home)[1] == run("db", "url", **home)[1] == server.url() + "\n"

    status, out, _ = run("doctor", **home)
    assert (status, "run in the server" in out) == (0, True)

    # With no --db, commands find the running server.
    assert run("drop", "demo_regions", **home)[0] == 0


def test_no_other_user_gets_in(server):
    with psycopg.connect(server.url()) as connection:
        assert connection.execute("SHOW listen_addresses").fetchone() == ("",)
        assert connection.execute("SHOW server_encoding").fetchone() == ("UTF8",)
    for directory in (server.sockets, server.data):
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    if os.geteuid() == 0:
        psql = [server.programs / "bin/psql", server.url(), "-c", "SELECT"]
        refused = subprocess.run(psql, user="nobody", cwd="/", capture_output=True, text=True)
        assert "Permission denied" in refused.stderr


def test_other_commands_never_download(tmp_path):
    assert run("db", "stop", PGDENSE_HOME=tmp_path)[:2] == (0, "It was not running.\n")
    assert run("db", "url", PGDENSE_HOME=tmp_path)[0] == 1
    assert list(tmp_path.iterdir()) == []

"""A batch runs in order, stops at its first error, and costs one round trip."""

import os
import pickle
import select
import signal
import socket
import threading
from contextlib import contextmanager
from io import BytesIO

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from pgdense.errors import DatabaseError
from pgdense.postgres.connect import open_session
from pgdense.runners.child import BackendSession


class Relay(threading.Thread):
    """A relay to the test server counts how often its one client stops to wait for a reply."""

    def __init__(self, db):
        super().__init__(daemon=True)
        self.round_trips, self._server = 0, db.connection.info
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = make_conninfo(db.url, host="127.0.0.1", port=self._listener.getsockname()[1])
        self.start()

    def _connect(self):
        host, port = self._server.host, self._server.port
        if not host.startswith("/"):
            return socket.create_connection((host, port))
        server = socket.socket(socket.AF_UNIX)
        server.connect(f"{host}/.s.PGSQL.{port}")
        return server

    def run(self):
        with self._listener, self._listener.accept()[0] as client, self._connect() as server:
            held = b""
            while True:
                # The client's bytes are held back until it falls silent.
                ready = select.select([client, server], [], [], 0.1 if held else None)[0]
                if not ready:
                    self.round_trips += 1
                    server.sendall(held)
                    held = b""
                elif not (data := ready[0].recv(1 << 16)):
                    return
                elif ready[0] is client:
                    held += data
                else:
                    client.sendall(data)

    @contextmanager
    def expecting(self, round_trips):
        before = self.round_trips
        yield
        assert self.round_trips - before == round_trips


@pytest.fixture
def session(db):
    with open_session(db.url) as session:
        yield session


def test_each_statement_sees_the_earlier_ones_and_has_its_own_rows(session):
    with session.transaction():
        results = session.batch(
            [
                "CREATE TABLE t (name text, data bytea)",
                ("INSERT INTO t VALUES ($1, $2) RETURNING length(data)", "100%", b"\0\1"),
                "SELECT name, data FROM t",
                "SELECT 1 FROM t WHERE false",
            ]
        )
    assert results == [[], [(2,)], [("100%", b"\0\1")], []]


@pytest.mark.parametrize("skipped", [0, 1, 500])
def test_the_first_error_is_raised_and_nothing_after_it_runs(session, caplog, skipped):
    session.query("CREATE SEQUENCE s")  # which a rollback does not rewind
    step = "SELECT nextval('s')"
    for _ in range(20):  # the error may arrive while sending, or afterwards
        with (
            pytest.raises(DatabaseError, match="division by zero") as raised,
            session.transaction(),
        ):
            session.batch([step, "SELECT 1 / 0", *[step] * skipped])
        assert raised.value.sqlstate == "22012"
    assert session.value(step) == 21
    assert not caplog.records


def test_one_text_cannot_hold_two_statements(session):
    with pytest.raises(DatabaseError, match="multiple commands"), session.transaction():
        session.parse("SELECT 1", "SELECT 1; SELECT 2")


def test_a_batch_larger_than_the_sockets_buffers_does_not_deadlock(session):
    data = os.urandom(2**20)
    assert session.batch([("SELECT $1::bytea", data)] * 20) == [[(data,)]] * 20


def test_a_lost_connection_is_reported(session):
    with pytest.raises(DatabaseError, match="lost the database"):
        session.batch(["SELECT pg_terminate_backend(pg_backend_pid())", "SELECT pg_sleep(5)::text"])


def test_an_interrupted_batch_leaves_the_callers_connection_ready(db):
    interrupt = threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    with psycopg.connect(db.url) as connection, open_session(connection) as session:
        interrupt.start()
        with pytest.raises(KeyboardInterrupt), session.transaction():
            session.batch(["SELECT pg_sleep(20)::text"] * 2)
        assert connection.execute("SELECT 1").fetchall() == [(1,)]


def test_round_trips(db):
    relay = Relay(db)
    with open_session(relay.url) as session, session.transaction():
        for size, round_trips in ((0, 0), (1, 1), (50, 1)):
            with relay.expecting(round_trips):
                results = session.batch(("SELECT $1::int", str(n)) for n in range(size))
            assert results == [[(n,)] for n in range(size)]
        with relay.expecting(1):
            session.parse("SELECT 1", "SELECT 2")
        before = session.value("SHOW work_mem")
        with relay.expecting(3), session.pinned({"work_mem": "123kB", "jit": "off"}):
            assert session.value("SHOW work_mem") == "123kB"
        assert session.value("SHOW work_mem") == before


def test_a_child_sends_a_batch_to_its_backend_as_one_message():
    sent = BytesIO()
    session = BackendSession(BytesIO(pickle.dumps([[(1,)], []])), sent)
    assert session.batch(["SELECT 1", ("SELECT $1 LIMIT 0", b"x")]) == [[(1,)], []]
    message = ("batch", [("SELECT 1", ()), ("SELECT $1 LIMIT 0", (b"x",))])
    assert pickle.loads(sent.getvalue()) == message

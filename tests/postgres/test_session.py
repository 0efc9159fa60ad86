"""Statements run in the order of asking, and no error among them is lost."""

import os
import signal
import threading
from contextlib import suppress

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pgdense
from pgdense.errors import DatabaseError, PgdenseError
from pgdense.postgres.catalog import name_parts
from pgdense.postgres.connect import open_session
from pgdense.postgres.session import ignoring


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
        session.parse("SELECT 1; SELECT 2")


def test_a_batch_larger_than_the_sockets_buffers_does_not_deadlock(session):
    data = os.urandom(2**20)
    assert session.batch([("SELECT $1::bytea", data)] * 20) == [[(data,)]] * 20


def test_a_lost_connection_is_reported(session):
    with pytest.raises(DatabaseError, match="lost the database"):
        session.batch(["SELECT pg_terminate_backend(pg_backend_pid())", "SELECT pg_sleep(5)::text"])


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_an_interrupted_batch_leaves_the_callers_connection_ready(db, interruptible):
    interrupt = threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    with psycopg.connect(db.url) as connection, open_session(connection) as session:
        interrupt.start()
        with pytest.raises(KeyboardInterrupt), session.transaction():
            session.batch(["SELECT pg_sleep(20)::text"] * 2)
        assert connection.execute("SELECT 1").fetchall() == [(1,)]


def test_a_reply_before_an_error_can_be_read_and_the_error_still_ends_the_transaction(session, db):
    def work():
        session.ask("CREATE TABLE t ()")
        first, _ = session.ask("SELECT 1"), session.ask("SELECT 1 / 0")
        assert first() == [(1,)]

    with pytest.raises(DatabaseError, match="division by zero"), session.transaction():
        work()
    assert db.tables() == []
    assert session.value("SELECT 2") == 2


def test_a_savepoint_cannot_swallow_an_error_from_before_it(session, db):
    def work():
        session.ask("CREATE TABLE t ()")
        session.ask("SELECT 1 / 0")
        with ignoring("22"), session.transaction():
            session.ask("SELECT 1")

    with pytest.raises(DatabaseError, match="division by zero"), session.transaction():
        work()
    assert db.tables() == []


@pytest.mark.parametrize("is_sent", [False, True])
def test_a_savepoint_undoes_only_what_was_asked_in_it(session, db, is_sent):
    with session.transaction():
        session.ask("CREATE TABLE a ()")
        with suppress(KeyError), session.transaction():
            session.ask("CREATE TABLE b ()")
            if is_sent:
                with session.transaction():  # whose release is still in the queue
                    session.ask("CREATE TABLE c ()")
            raise KeyError
        with ignoring("22"), session.transaction():
            session.ask("CREATE TABLE d AS SELECT 1 / 0")
        session.ask("CREATE TABLE e ()")
    assert db.tables() == ["a", "e"]


@pytest.mark.parametrize("autocommit", [False, True])
@pytest.mark.parametrize("read_only", [False, True])
def test_a_connections_access_mode_holds(db, autocommit, read_only):
    default = f"-c default_transaction_read_only={not read_only}"
    with psycopg.connect(db.url, autocommit=autocommit, options=default) as connection:
        connection.read_only = read_only
        with open_session(connection) as session, session.transaction():
            assert session.value("SHOW transaction_read_only") == ("on" if read_only else "off")


def test_a_callers_pipeline_is_refused(db):
    with db.connection.pipeline(), pytest.raises(PgdenseError, match="pipeline mode"):
        pgdense.dbscan(db.connection, "t", output="r", eps=1)


@given(st.text('aZ_9$."é ', max_size=7))
def test_a_name_is_split_as_postgresql_would(session, db, text):
    try:
        expected = db.value("SELECT parse_ident(%s)", [text])
    except psycopg.errors.InvalidParameterValue:
        expected = [text]
    assert name_parts(session, text) == expected

"""A test's own schema, with shorthands for filling and reading it."""

import secrets
import time
from contextlib import contextmanager

import numpy as np
import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

import pgdense
from pgdense.compute.progress import Progress

UTM = 32633


class Database:
    def __init__(self, url):
        self.schema = f"test_{secrets.token_hex(4)}"
        self.url = make_conninfo(url, options=f"-c search_path={self.schema},public")
        self.connection = psycopg.connect(self.url, autocommit=True)
        self._roles, self._sessions = [], []
        self.calls_in_sql, self._caller = False, None
        self.run(f"CREATE SCHEMA {self.schema}")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for session in self._sessions:
            session.close()
        with self.connection:
            self.run(f"DROP SCHEMA IF EXISTS {self.schema} CASCADE")
            for role in self._roles:
                self.run(f"DROP OWNED BY {role} CASCADE; DROP ROLE {role}")

    @contextmanager
    def borrowing(self, connection, caller):
        """Use these sessions for `run` and for `call`, and hand them back as if they were new."""
        own, self.connection, self._caller = self.connection, connection, caller
        for session in (connection, caller):
            session.execute(f"SET search_path = {self.schema}, public")
        try:
            yield self
        finally:
            self.connection = own
            for session in (connection, caller):
                session.rollback()
                session.execute("DISCARD ALL")

    def run(self, statement, parameters=None):
        return self.connection.execute(statement, parameters)

    def rows(self, statement, parameters=None):
        return self.run(statement, parameters).fetchall()

    def column(self, statement, parameters=None):
        return [row[0] for row in self.rows(statement, parameters)]

    def value(self, statement, parameters=None):
        return self.column(statement, parameters)[0]

    def tables(self):
        return self.column(
            "SELECT relname FROM pg_class WHERE relnamespace = %s::regnamespace"
            " AND relkind IN ('r', 'v') ORDER BY relname COLLATE \"C\"",
            [self.schema],
        )

    def role(self):
        """A new role that may use and create in the schema, and the URL that logs in as it."""
        name, password = f"role_{secrets.token_hex(4)}", secrets.token_hex(8)
        self.run(f"CREATE ROLE {name} LOGIN PASSWORD '{password}'")
        self.run(f"GRANT USAGE, CREATE ON SCHEMA {self.schema} TO {name}")
        self._roles.append(name)
        return name, make_conninfo(self.url, user=name, password=password)

    def points(self, points, srid=UTM, kind="geometry", table="t", index=True, **columns):
        """Rows keyed from 1. A point is an x, a tuple, WKT or None; a column, (type, values)."""
        points = points.tolist() if isinstance(points, np.ndarray) else points
        texts = [_wkt(point) for point in points]
        shape = "PointZ" if any(text and text.count(" ") == 2 for text in texts) else "Point"
        extra = "".join(f", {column} {type_}" for column, (type_, _) in columns.items())
        self.run(f"DROP TABLE IF EXISTS {table}")
        self.run(f"CREATE TABLE {table} (id int PRIMARY KEY, geom {kind}({shape}, {srid}){extra})")
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            others = (values for _, values in columns.values())
            for key, (text, *rest) in enumerate(zip(texts, *others, strict=True), 1):
                copy.write_row([key, text and f"SRID={srid};{text}", *rest])
        if index:
            self.run(f"CREATE INDEX ON {table} USING gist (geom); ANALYZE {table}")

    def shapes(self, texts, srid=UTM, kind="geometry", declared="Geometry"):
        """Table t, keyed from 1, from WKT or shapely geometries."""
        self.run("DROP TABLE IF EXISTS t")
        self.run(f"CREATE TABLE t (id int PRIMARY KEY, geom {kind}({declared}, {srid}))")
        with self.connection.cursor().copy("COPY t FROM STDIN") as copy:
            for key, text in enumerate(texts, 1):
                known = text is None or isinstance(text, str)
                copy.write_row([key, text if known else text.wkb_hex])
        self.run("CREATE INDEX ON t USING gist (geom); ANALYZE t")

    def session(self, url=None):
        """Another connection, which collects its notices."""
        connection = psycopg.connect(url or self.url, autocommit=True)
        connection.notices = []
        connection.add_notice_handler(lambda note: connection.notices.append(note.message_primary))
        self._sessions.append(connection)
        return connection

    @contextmanager
    def holding_up_the_last_write(self):
        """A run on result r gets as far as writing, and waits. Yields a lister of those."""
        blocker = self.session()
        with blocker.transaction():
            blocker.execute("LOCK r_run IN SHARE MODE")
            yield lambda: self.locks("relation = 'r_run'::regclass AND NOT granted")

    def call(self, operation, **arguments):
        """Run an operation on a connection of its own: from Python, or else by CALL."""
        if not self.calls_in_sql:
            getattr(pgdense, operation)(self.url, **arguments)
            return
        named = (f"{name} => {sql.Literal(value).as_string()}" for name, value in arguments.items())
        self._caller = self._caller or self.session()  # it keeps the server's child between calls
        self._caller.execute(f"CALL pgdense.{operation}({', '.join(named)})")

    def locks(self, condition):
        """Return the process of each such lock in this database, as others may share the server."""
        here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        return self.column(f"SELECT pid FROM pg_locks WHERE {here} AND {condition}")

    def waiting(self):
        """Whether some session of this database waits for a lock."""
        return self.value(
            "SELECT EXISTS (SELECT FROM pg_stat_activity"
            " WHERE datname = current_database() AND wait_event_type = 'Lock')"
        )

    def dbscan(self, source="t", **arguments):
        return pgdense.dbscan(self.url, source, **{"output": "r", "replace": True} | arguments)

    def cluster(self, source="t", **arguments):
        """Run DBSCAN and give the cluster ids in key order."""
        self.dbscan(source, **arguments)
        return self.labels()

    def labels(self, result="r"):
        return self.column(f"SELECT cluster_id FROM {result} ORDER BY id")

    def contents(self, result="r"):
        """All that must not depend on how a result was made."""
        return (
            self.column(f"SELECT t::text FROM {result} t ORDER BY t"),
            self.column(f"SELECT t::text FROM {result}_clusters t ORDER BY cluster_id"),
            self.rows(
                f"SELECT fingerprint, space, unit, skipped, counts - 'blocks' FROM {result}_run"
            ),
        )


def _wkt(point):
    if point is None or isinstance(point, str):
        return point
    coordinates = point if isinstance(point, tuple | list) else (point, 0)
    return f"POINT({' '.join(repr(float(value)) for value in coordinates)})"


class Meddler(Progress):
    """Acts once in the middle of a run, as the step of that name starts."""

    def __init__(self, step, action):
        super().__init__()
        self._pending = {step: action}

    def show(self, label, fraction):
        if action := self._pending.pop(label, None):
            action()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result

"""Let other connections read the same rows that a run's transaction sees."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from psycopg.conninfo import make_conninfo

from pgdense.postgres.connect import ClientSession, open_session
from pgdense.postgres.reading.row_query import select_rows
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.session import (
    CALLER_SETTINGS,
    PINNED_SETTINGS,
    Session,
    configuring,
    is_temporary,
    literal,
)

_OF_THE_SESSION = re.compile(
    r"\b(current_setting|now|transaction_timestamp|pg_backend_pid)(?=\()|\b(CURRENT_|LOCAL)(DATE|TIME\w*)"
)


@dataclass(frozen=True, repr=False)
class Snapshot:
    conninfo: str  # with its password
    name: str
    settings: Mapping[str, str]
    scratch_schema: str | None

    @contextmanager
    def session(self) -> Iterator[Session]:
        with open_session(self.conninfo) as session, session.transaction("REPEATABLE READ"):
            # Behind an ALTER TABLE that waits for the run, a reader would wait for ever, in a
            # cycle that PostgreSQL cannot see.
            settings = configuring({**self.settings, "lock_timeout": "30s"})
            session.script([f"SET TRANSACTION SNAPSHOT {literal(self.name)}", settings])
            yield session


def why_unshareable(selection: Selection) -> str | None:
    session, source = selection.session, selection.source
    if session.joins_transaction:
        return "the run is part of the caller's transaction, and needs one of its own"
    if source.is_numbered or not source.integer_key:
        return "the key is not one integer, so it is ranked in a copy that only this run can see"
    # Other connections read the source itself, even if this run has a copy of it.
    plan = session.plan(f"VERBOSE {select_rows(source)}")
    if re.search(r" on pg_temp\w*\.", plan) or is_temporary(source.relation.schema):
        return "other connections cannot see a temporary table"
    if "Foreign Scan" in plan:
        return "connections share no snapshot of a foreign table"
    if not selection.sees_same_rows():
        return "the source or the filter is volatile, so each connection would see other rows"
    if own := _OF_THE_SESSION.search(plan):
        return f"the source or the filter uses {own[0]}, which differs between connections"
    return None


def export_snapshot(selection: Selection) -> Snapshot:
    session = selection.session
    assert isinstance(session, ClientSession)
    info = session.connection.info
    names = [*CALLER_SETTINGS, *PINNED_SETTINGS, "work_mem", "row_security", "role"]
    settings = session.ask_settings(names)
    return Snapshot(
        make_conninfo(info.dsn, password=info.password or None),
        session.value("SELECT pg_export_snapshot()"),
        settings(),
        selection.scratch.schema if selection.scratch.can_write else None,
    )

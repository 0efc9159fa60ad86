"""A worker uses the job queue through this module. The rules are in sql/10_queue.sql."""

import time
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any

from pgdense.errors import DatabaseError, PgdenseError
from pgdense.postgres.connect import ClientSession
from pgdense.postgres.schema.install import installed_version
from pgdense.postgres.session import Session, as_json, callers_settings, configuring
from pgdense.version import __version__

# The backend of a killed worker would otherwise hold its locks until its statement ends.
WATCH_THE_CLIENT = {"client_connection_check_interval": "500"}
# A claim or a heartbeat that a crash loses does no harm, so neither waits for the disk.
_NO_WAIT_FOR_THE_DISK = {"synchronous_commit": "off"}
_POOLED_POLL = 0.1  # seconds


@dataclass(frozen=True)
class Job:
    id: int
    worker: int
    operation: str
    arguments: dict[str, Any]
    settings: dict[str, str]

    def assume_callers_settings(self, session: ClientSession, allow_row_security: bool) -> None:
        # Off does not bypass policies: it makes every query fail that one would have filtered.
        row_security = {"row_security": "on" if allow_row_security else "off"}
        session.own_settings = callers_settings(self.settings) | row_security
        # A server on Windows refuses this one.
        with suppress(DatabaseError), session.transaction():
            session.query(configuring(WATCH_THE_CLIENT))
            session.own_settings |= WATCH_THE_CLIENT

    def finish(self, session: Session, outcome: dict[str, Any]) -> bool:
        """Store the outcome, or return false if the job was cancelled or reassigned."""
        return session.value(
            "SELECT pgdense._finish($1::int8, $2::int8, $3::jsonb)",
            str(self.id),
            str(self.worker),
            as_json(outcome),
        )


class Queue:
    def __init__(self, session: ClientSession) -> None:
        self._session = session
        self.role, login = session.row(["current_user::text", "session_user::text"])
        if self.role != login:
            raise PgdenseError(
                f"the worker logged in as {login} but runs as {self.role}",
                f"Log in as {self.role}; its jobs could otherwise take on the rights of {login}.",
            )
        if (version := installed_version(session)) != __version__:
            raise PgdenseError(
                f"this worker is pgdense {__version__}, but the database has {version or 'none'}",
                "Run `pgdense install`, from the same release as the workers.",
            )
        # A pooler lends its connections to others, so we cannot listen on one, or be known by it.
        self._id, self._is_pooled = 0, session.is_pooled
        session.own_settings = dict(_NO_WAIT_FOR_THE_DISK)

    def _transaction(self) -> AbstractContextManager[None]:
        return self._session.transaction("READ COMMITTED")

    def _run(self, statement: str, *parameters: str) -> Any:
        with self._transaction():
            return self._session.value(statement, *parameters)

    def join(self) -> None:
        """Register this worker, so that callers count on it."""
        if not self._is_pooled:
            self._run("LISTEN pgdense_jobs")
        pid = "NULL" if self._is_pooled else "pg_backend_pid()"
        self._id = self._run(f"INSERT INTO pgdense.workers (pid) VALUES ({pid}) RETURNING id")

    def claim(self) -> Job | None:
        with self._transaction():
            claimed = self._session.records(
                f"SELECT id, worker, operation, arguments, settings FROM pgdense._claim({self._id})"
            )
        return Job(**claimed[0]) if claimed else None

    def beat(self, progress: str = "") -> None:
        self._run(
            "UPDATE pgdense.workers SET seen_at = clock_timestamp(), progress = nullif($1, '')"
            f" WHERE id = {self._id}",
            progress,
        )

    def still_holds(self, job: Job) -> bool:
        return bool(self._run(f"SELECT 1 FROM pgdense.jobs WHERE {self._held(job)}"))

    def finish(self, job: Job, outcome: dict[str, Any]) -> None:
        with self._transaction():
            job.finish(self._session, outcome)

    def hand_back(self, job: Job, count_the_attempt: bool) -> None:
        attempts = "attempts" if count_the_attempt else "attempts - 1"
        self._run(
            f"UPDATE pgdense.jobs SET state = 'queued', attempts = {attempts}"
            f" WHERE {self._held(job)} RETURNING pg_notify('pgdense_jobs', '')::text"
        )

    def _held(self, job: Job) -> str:
        return f"id = {job.id} AND worker = {self._id} AND state = 'running'"

    def wait_for_news(self, seconds: float) -> None:
        if self._is_pooled:
            time.sleep(_POOLED_POLL)
        else:
            self._session.wait_for_notification(seconds)

    def tidy(self) -> None:
        self._run("SELECT pgdense._tidy()::text")

    def leave(self) -> None:
        self._run(f"DELETE FROM pgdense.workers WHERE id = {self._id}")

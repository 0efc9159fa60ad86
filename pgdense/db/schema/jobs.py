"""One worker's view of the job queue. The rules are in sql/10_queue.sql."""

from dataclasses import dataclass
from typing import Any

import pgdense
from pgdense.db.connect import ClientSession
from pgdense.db.schema.install import installed_version
from pgdense.db.session import CALLER_SETTINGS, Session, as_json
from pgdense.errors import PgdenseError


@dataclass(frozen=True)
class Job:
    id: int
    worker: int
    operation: str
    arguments: dict[str, Any]
    settings: dict[str, str]

    def assume_callers_settings(self, session: Session, allow_row_security: bool) -> None:
        settings = {name: self.settings[name] for name in CALLER_SETTINGS}
        # Off does not bypass policies: it makes every query fail that one would have filtered.
        settings["row_security"] = "on" if allow_row_security else "off"
        # The backend of a killed worker would otherwise hold its locks until its statement ends.
        settings["client_connection_check_interval"] = "500"
        session.configure(settings, local=False)

    def finish(self, session: Session, outcome: dict[str, Any]) -> bool:
        """Returns false if the job was cancelled or has gone to another worker."""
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
        if (version := installed_version(session)) != pgdense.__version__:
            raise PgdenseError(
                f"this worker is pgdense {pgdense.__version__}, but the database has"
                f" {version or 'none'}",
                "Run `pgdense install`, from the same release as the workers.",
            )
        # A claim or a heartbeat that a crash loses does no harm, so neither waits for the disk.
        session.configure(
            {"synchronous_commit": "off", "default_transaction_isolation": "read committed"},
            local=False,
        )
        self._id = 0

    def join(self) -> None:
        """From now until the session ends, callers count on this worker."""
        self._session.script(["LISTEN pgdense_jobs"])
        self._id = self._session.value(
            "INSERT INTO pgdense.workers (progress) VALUES (NULL) RETURNING id"
        )

    def claim(self) -> Job | None:
        claimed = self._session.records(
            f"SELECT id, worker, operation, arguments, settings FROM pgdense._claim({self._id})"
        )
        return Job(**claimed[0]) if claimed else None

    def beat(self, progress: str = "") -> None:
        self._session.query(
            "UPDATE pgdense.workers SET seen_at = clock_timestamp(), progress = nullif($1, '')"
            f" WHERE id = {self._id}",
            progress,
        )

    def still_holds(self, job: Job) -> bool:
        return bool(self._session.query(f"SELECT 1 FROM pgdense.jobs WHERE {self._held(job)}"))

    def finish(self, job: Job, outcome: dict[str, Any]) -> None:
        job.finish(self._session, outcome)

    def hand_back(self, job: Job, count_the_attempt: bool) -> None:
        attempts = "attempts" if count_the_attempt else "attempts - 1"
        self._session.script(
            [
                f"UPDATE pgdense.jobs SET state = 'queued', attempts = {attempts}"
                f" WHERE {self._held(job)}",
                "NOTIFY pgdense_jobs",
            ]
        )

    def _held(self, job: Job) -> str:
        return f"id = {job.id} AND worker = {self._id} AND state = 'running'"

    def wait_for_news(self, seconds: float) -> None:
        self._session.wait_for_notification(seconds)

    def tidy(self) -> None:
        self._session.script(["SELECT pgdense._tidy()"])

    def leave(self) -> None:
        self._session.query(f"DELETE FROM pgdense.workers WHERE id = {self._id}")

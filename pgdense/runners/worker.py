"""A worker carries out the queued calls of the role that it logs in as, one at a time.

One connection claims jobs and keeps the heartbeat. Each job gets a thread and a connection of its
own, so that nothing a filter does to its session outlasts the job.
"""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pgdense.compute.progress import Progress
from pgdense.errors import DatabaseError, DistributionError, PgdenseError
from pgdense.postgres.connect import ClientSession, open_session
from pgdense.postgres.schema.jobs import Job, Queue
from pgdense.registry import find
from pgdense.run.execute import execute
from pgdense.runners.outcome import failure, success
from pgdense.runners.warm_up import warm_up
from pgdense.spec.request import Request

log = logging.getLogger(__name__)

# Seconds. Polling catches what a notification cannot announce: a job whose worker has died.
_POLL, _WATCH, _IDLE_BEAT, _TIDY, _RECONNECT = 1.0, 0.2, 5.0, 3600.0, 1.0


class Worker:
    def __init__(self, db: str, scheduler: str | None = None) -> None:
        self._db, self._scheduler = db, scheduler
        self.ready = threading.Event()
        self._stopping = self._abandoning = False

    def stop(self) -> None:
        """Stop after the current job; if called again, hand that job back. Safe in a signal."""
        self._abandoning, self._stopping = self._stopping, True

    def run(self) -> None:
        """Serve until stopped. Only a failure to start is an error; later ones are outlasted."""
        last_warning = ""
        while not self._stopping:
            try:
                with open_session(self._db) as session:
                    queue = Queue(session)
                    last_warning = ""
                    self._serve(queue)
            except DatabaseError as error:
                if not self.ready.is_set():
                    raise
                if error.message != last_warning:
                    log.warning("Reconnecting: %s", last_warning := error.message)
                time.sleep(_RECONNECT)

    def _serve(self, queue: Queue) -> None:
        queue.join()
        if not self.ready.is_set():
            # With a cold cache this takes a while, and a call should wait for it rather than fail.
            threading.Thread(target=warm_up, daemon=True).start()
        self.ready.set()
        log.info("Serving the jobs of role %s.", queue.role)
        next_beat = next_tidy = 0.0
        while not self._stopping:
            if time.monotonic() >= next_beat:
                queue.beat()
                next_beat = time.monotonic() + _IDLE_BEAT
            if time.monotonic() >= next_tidy:
                queue.tidy()
                next_tidy = time.monotonic() + _TIDY
            if job := queue.claim():
                self._supervise(queue, job)
                next_beat = 0.0
            else:
                queue.wait_for_news(_POLL)
        queue.leave()

    def _supervise(self, queue: Queue, job: Job) -> None:
        log.info("Job %d: %r started.", job.id, job.operation)
        attempt = _Attempt(self._db, job, self._scheduler)
        try:
            while not attempt.ended.wait(_WATCH):
                queue.beat(attempt.status)
                if self._abandoning or not queue.still_holds(job):
                    attempt.interrupt()
        finally:
            # With the queue's connection lost, so is the claim.
            while not attempt.ended.is_set():
                attempt.interrupt()
                attempt.ended.wait(_WATCH)
        error = attempt.error
        if error is None:
            log.info("Job %d: done.", job.id)
        elif attempt.interrupted or getattr(error, "sqlstate", "") == DatabaseError.sqlstate:
            log.info("Job %d: interrupted.", job.id)
            queue.hand_back(job, count_the_attempt=not self._abandoning)
        else:
            outcome = failure(error)
            log.info("Job %d: failed with SQLSTATE %s.", job.id, outcome["error"]["sqlstate"])
            queue.finish(job, outcome)


class _Attempt(Progress):
    """An attempt runs a job once, on a thread of its own."""

    def __init__(self, db: str, job: Job, scheduler: str | None) -> None:
        super().__init__()
        self._db, self._job, self._scheduler = db, job, scheduler
        self._session: ClientSession | None = None
        self.status = f"job {job.id}"
        self.interrupted = False
        self.error: Exception | None = None
        self.ended = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def show(self, label: str, fraction: float | None) -> None:
        if self.interrupted:
            raise PgdenseError("interrupted")
        self.status = f"job {self._job.id}: {label}" + (f" {fraction:.0%}" if fraction else "")

    def finishing(self, report: Mapping[str, Any]) -> None:
        assert self._session is not None
        if not self._job.finish(self._session, success(find(self._job.operation), report)):
            self.interrupted = True
            raise PgdenseError("the job is no longer ours")

    def interrupt(self) -> None:
        self.interrupted = True
        if self._session:
            with suppress(DatabaseError):
                self._session.cancel()

    def _run(self) -> None:
        try:
            with open_session(self._db) as self._session:
                self._carry_out(self._session)
        except Exception as error:
            self.error = error
        finally:
            self.ended.set()

    def _carry_out(self, session: ClientSession) -> None:
        job = self._job
        request = Request.from_sql(find(job.operation), job.arguments)
        request.check_has_output()
        allow_row_security = job.arguments.get("allow_row_security") is True
        job.assume_callers_settings(session, allow_row_security)
        try:
            if self._scheduler and request.declaration.has("scheduler"):
                try:
                    execute(session, request.changed(scheduler=self._scheduler), self)
                    return
                except DistributionError as error:
                    log.info("Job %d runs here, as %s.", job.id, error.message)
            execute(session, request, self)
        except DatabaseError as error:
            if error.sqlstate == "42501" and not allow_row_security:
                error.hint += " Row security also needs allow_row_security => true."
            raise

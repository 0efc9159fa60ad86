"""Run the engine as a child process of a PostgreSQL backend. sql/shim.py is the other end."""

import json
import logging
import math
import os
import pickle
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

from pgdense.compute.progress import Progress
from pgdense.errors import PgdenseError
from pgdense.postgres.pipeline import Reply, Row
from pgdense.postgres.session import Session, as_json, refusal
from pgdense.registry import find
from pgdense.runners.outcome import failure, success
from pgdense.spec.request import Request
from pgdense.spec.units import parse_size
from pgdense.version import __version__


class BackendSession(Session):
    """Statements run through SPI: in the caller's transaction, with the caller's rights."""

    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        super().__init__()
        self._incoming, self._outgoing = incoming, outgoing
        self._lock = threading.Lock()  # a notice may come from a thread of the pool

    def receive(self) -> Any:
        return pickle.load(self._incoming)

    def send(self, *message: object) -> None:
        pickle.dump(message, self._outgoing, protocol=4)
        self._outgoing.flush()

    def request(self, *message: object) -> list[Row]:
        with self._lock:
            self.send(*message)
            reply = self.receive()
        if isinstance(reply, tuple):
            raise refusal(*reply)
        return reply

    def _send(self, batch: Sequence[Reply]) -> None:
        for each in batch:
            each.rows = self.request(each.verb, each.statement, each.parameters, each.depth)

    def _run_script(self, text: str) -> None:
        self.request("script", text)

    def commit(self) -> None:
        if not self.joins_transaction:
            self.request("commit")


class _Notices(logging.Handler):
    def __init__(self, session: BackendSession) -> None:
        super().__init__()
        self._session = session

    def emit(self, record: logging.LogRecord) -> None:
        self._session.request("notice", record.getMessage())


def _serve(
    session: Session, settings: Mapping[str, Any], name: str, given: str, part: str | None
) -> tuple[dict[str, Any], list[str]]:
    """Return the outcome, and the queries that give the rows of a result's `part`."""
    # Imported here so that the backend can already cancel, and sees why if one is missing.
    from pgdense.compute.pool import available_threads
    from pgdense.run.execute import execute
    from pgdense.runners.warm_up import warm_up

    if settings["version"] != __version__:
        raise PgdenseError(
            f"the database has pgdense {settings['version']}, but the server's Python now has"
            f" {__version__}",
            "Run `pgdense install` again.",
            "55000",
        )
    if name == "warm_up":
        warm_up()
        return {"settings": settings}, []
    request = Request.from_sql(find(name), json.loads(given))
    if not part:
        request.check_has_output()
    if request.declaration.has("threads"):
        most = settings["max_threads"] or available_threads()
        request = request.changed(threads=min(request.threads or most, most))
        if parse_size("memory", request.memory) > settings["max_memory"]:
            request = request.changed(memory=f"{settings['max_memory']} bytes")
    report = execute(session, request, Progress(), returned_part=part)
    queries = report.pop("queries", [])
    return success(request.declaration, report), queries


class _Watchdog(threading.Thread):
    """The watchdog ends this process when its backend has gone, or at the idle deadline."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.deadline, self._backend = math.inf, os.getppid()

    def run(self) -> None:
        while os.getppid() == self._backend and time.monotonic() < self.deadline:
            time.sleep(0.2)
        os._exit(0)


def main() -> None:
    # Whatever a library prints must go to the server's log, not into the conversation.
    outgoing = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    session = BackendSession(sys.stdin.buffer, outgoing)
    watchdog = _Watchdog()
    watchdog.start()
    logging.basicConfig(format="pgdense: %(message)s")
    logging.getLogger("pgdense.compute.kernel_cache").addHandler(_Notices(session))
    with suppress(EOFError, BrokenPipeError):
        while True:
            settings, operation, arguments, may_commit, part = session.receive()
            watchdog.deadline, session.joins_transaction = math.inf, not may_commit
            session.is_stable = part is not None
            try:
                outcome, queries = _serve(session, settings, operation, arguments, part)
            except Exception as error:
                outcome, queries = failure(error), []
            session.send("finish", as_json(outcome), *queries)
            del queries
            watchdog.deadline = time.monotonic() + settings["idle_seconds"]


if __name__ == "__main__":
    main()

"""The commands share a way to find the database, and to show progress."""

import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from pgdense.compute.progress import Progress

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_LIBPQ_TARGETS = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGUSER", "PGSERVICE")

db_option = click.option(
    "--db",
    metavar="URL",
    help="URL or libpq string. Default: PGDENSE_DB, then PGHOST and its kin, then the embedded"
    " server if it is running.",
)


def find_database(given: str | None) -> str:
    """An empty string leaves the choice to libpq."""
    if chosen := given or os.environ.get("PGDENSE_DB"):
        return chosen
    if any(os.environ.get(name) for name in _LIBPQ_TARGETS):
        return ""
    from pgdense.embedded.server import EmbeddedServer

    server = EmbeddedServer()
    return server.url() if server.is_running() else ""


class Interruptible(Progress):
    """Remembers Ctrl-C, as the exception can be lost in a callback of numba's compiler."""

    interrupted = False

    @classmethod
    def take_signals(cls) -> None:
        def interrupt(*_: object) -> None:
            cls.interrupted = True
            sys.unraisablehook = lambda lost: None
            raise KeyboardInterrupt

        for number in _STOP_SIGNALS:
            signal.signal(number, interrupt)

    def show(self, label: str, fraction: float | None) -> None:
        if self.interrupted:
            raise KeyboardInterrupt

    def finishing(self, report: Mapping[str, Any]) -> None:
        # From here on the result will stand, so it is too late to say that it was interrupted.
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        self.show("commit", None)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """On a terminal, one line on standard error that goes when the work is done."""
    if not sys.stderr.isatty():
        yield Interruptible()
        return
    from rich import console, progress

    display = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
    )
    task = display.add_task("connect", total=None)

    class Bar(Interruptible):
        def show(self, label: str, fraction: float | None) -> None:
            super().show(label, fraction)
            # Short of its total, so that the clock keeps running.
            display.update(task, description=label, total=1.001, completed=fraction or 0)

    with display:
        yield Bar()

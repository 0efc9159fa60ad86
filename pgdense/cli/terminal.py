"""What the commands share: finding the database, and showing progress."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from pgdense.progress import Progress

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


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """On a terminal, one line on standard error that goes when the work is done."""
    if not sys.stderr.isatty():
        yield Progress()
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

    class Bar(Progress):
        def show(self, label: str, fraction: float | None) -> None:
            # Short of its total, so that the clock keeps running.
            display.update(task, description=label, total=1.001, completed=fraction or 0)

    with display:
        yield Bar()

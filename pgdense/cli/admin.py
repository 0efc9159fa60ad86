"""These commands set up and serve CALL."""

import json
import logging
import signal
from typing import Any

import click

from pgdense.api import admin
from pgdense.cli.terminal import db_option, find_database, progress_bar
from pgdense.version import __version__


@click.command()
@db_option
@click.option(
    "--runner",
    type=click.Choice(["auto", "server", "worker"], case_sensitive=False),
    default="auto",
    help="Where calls will run. Default: in the server if it can be done, else by workers.",
)
@click.option("--python", metavar="PATH", help="The interpreter, on the server. Default: this one.")
@click.option("--max-memory", default="2 GB", help="Cap on memory in the server. Default: 2 GB.")
@click.option(
    "--max-threads", metavar="N", help="Cap on threads in the server. Default: its cores."
)
def install(db: str | None, **options: Any) -> None:
    """Create or upgrade the SQL procedures, in schema pgdense."""
    from pgdense.embedded.server import EmbeddedServer

    db, embedded = find_database(db), EmbeddedServer()
    if options["runner"] != "worker" and not options["python"] and embedded.serves(db):
        options["python"] = embedded.interpreter()
    with progress_bar() as progress, progress.step("install, and compile the kernels"):
        installation = admin.install(db, **options)
    click.echo(f"Installed pgdense {__version__}.")
    if installation.runner == "server":
        click.echo("Calls run in the server.")
        return
    click.echo("Calls run by workers: start `pgdense worker` as each role that will call.")
    if error := installation.why_not_in_server:
        click.echo(f"They cannot run in the server, as {error}")


@click.command()
@db_option
def uninstall(db: str | None) -> None:
    """Remove the SQL procedures and the job queue. Results stay."""
    click.echo("Uninstalled." if admin.uninstall(find_database(db)) else "It was not installed.")


@click.command()
@db_option
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def doctor(db: str | None, as_json: bool) -> int:
    """Show what is installed, how calls will run, and what to fix."""
    findings = admin.doctor(find_database(db))
    if as_json:
        click.echo(json.dumps([finding._asdict() for finding in findings], indent=2))
    else:
        for subject, state, remedy in findings:
            click.echo(f"{'FIX' if remedy else 'ok':4}{subject:12}{state}")
            if remedy:
                click.echo(f"{'':16}{remedy}")
    return int(any(finding.remedy for finding in findings))


@click.command()
@db_option
@click.option(
    "--scheduler", metavar="ADDRESS", help="A Dask scheduler for the jobs that can use one."
)
def worker(db: str | None, scheduler: str | None) -> None:
    """Carry out the queued calls of the role that logs in.

    Ctrl-C or SIGTERM stops it after the current job; a second one hands that job back.
    """
    from pgdense.runners.worker import Worker

    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("pgdense").setLevel(logging.INFO)
    serving = Worker(find_database(db), scheduler)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: serving.stop())
    serving.run()

"""These commands run the embedded server, and the demo on it."""

import shlex
import shutil
import sys
from typing import TYPE_CHECKING

import click

from pgdense.api.pictures import report as write_report
from pgdense.cli.operations import run_and_show_progress
from pgdense.errors import PgdenseError, ServerError
from pgdense.spec.reports import describe_run

if TYPE_CHECKING:
    from pgdense.embedded.server import EmbeddedServer


def _server() -> "EmbeddedServer":
    from pgdense.embedded.server import EmbeddedServer

    return EmbeddedServer()


@click.group()
def db() -> None:
    """Run a private PostgreSQL with PostGIS. Its files go in PGDENSE_HOME."""


@db.command()
def start() -> None:
    """Start the server, fetching it first if need be, and print its URL."""
    server = _server()
    server.start()
    click.echo(server.url())


@db.command()
def stop() -> None:
    """Stop the server. Its data stays."""
    click.echo("Stopped." if _server().stop() else "It was not running.")


@db.command()
def url() -> None:
    """Print the running server's URL."""
    server = _server()
    if not server.is_running():
        raise ServerError("the embedded server is not running", "Run `pgdense db start`.")
    click.echo(server.url())


@click.command()
def demo() -> None:
    """Cluster the world's towns on the embedded server."""
    from rich import box, console, table

    from pgdense.cli import demo

    server = _server()
    server.start()
    demo.load_places(server.url())
    report = run_and_show_progress("dbscan", server.url(), demo.ARGUMENTS)

    click.echo(f"Towns of 25,000 people or more (GeoNames, CC BY), at eps {demo.ARGUMENTS['eps']}:")
    click.echo("\n".join(describe_run(report)))
    clusters = demo.largest_clusters(server.url())
    largest = table.Table(box=box.SIMPLE_HEAD)
    for name in clusters[0]:
        largest.add_column(name, justify="left" if name == "around" else "right")
    for cluster in clusters:
        largest.add_row(*(v if isinstance(v, str) else f"{v:,}" for v in cluster.values()))
    console.Console(markup=False).print(largest)

    pgdense = "pgdense" if shutil.which("pgdense") == sys.argv[0] else shlex.quote(sys.argv[0])
    if sys.argv[0].endswith("__main__.py"):
        pgdense = f"{shlex.quote(sys.executable)} -m pgdense"
    psql = f"{shlex.quote(str(server.programs / 'bin/psql'))} {shlex.quote(server.url())}"
    click.echo(
        "Try next:\n"
        f"  export PGDENSE_DB={shlex.quote(server.url())}\n"
        f"  {pgdense} dbscan {demo.TABLE} --output metros --eps 30km"
        " --weight population --min-points 5000000\n"
        f"  {pgdense} dbscan {demo.TABLE} --output by_country --eps 50km"
        " --group-by country --outline concave\n"
        f"  {psql}\n"
        f"    CALL pgdense.dbscan('{demo.TABLE}', output => 'japan', eps => '15 km',"
        " filter => $$country = 'JP'$$);\n"
        "    SELECT cluster_id, size, area_m2 FROM japan_clusters;\n"
        f"  {pgdense} db stop"
    )
    try:
        page = write_report(server.url(), demo.OUTPUT, to=demo.REPORT)
        click.echo(f"\nOpen the report, with its map: {page.resolve().as_uri()}")
    except PgdenseError as error:
        click.echo(f"\nThere is no report, as {error}")

"""These commands draw a result."""

import click

from pgdense.api import pictures
from pgdense.api.pictures import KINDS
from pgdense.cli.terminal import db_option, find_database, progress_bar


@click.command()
@click.argument("result")
@click.option("--to", required=True, metavar="FILE", help="A .png, .svg or .pdf file.")
@click.option("--kind", metavar="|".join(KINDS), help="Default: the map, if the result has one.")
@db_option
def plot(result: str, to: str, kind: str | None, db: str | None) -> None:
    """Draw a figure of a result."""
    with progress_bar() as progress, progress.step("draw"):
        pictures.plot(find_database(db), result, kind=kind, to=to)
    click.echo(f"Wrote {to}.")


@click.command()
@click.argument("result")
@click.option("--to", required=True, metavar="FILE", help="An .html file.")
@db_option
def report(result: str, to: str, db: str | None) -> None:
    """Write one offline page with a result's map, figures and clusters."""
    with progress_bar() as progress, progress.step("draw"):
        pictures.report(find_database(db), result, to=to)
    click.echo(f"Wrote {to}.")

"""This command loads a file into a table."""

from typing import Any

import click

from pgdense.api.loading import load_file
from pgdense.cli.terminal import db_option, find_database, progress_bar


@click.command()
@click.argument("file")
@click.option("--table", required=True, metavar="NAME", help="The table to make.")
@click.option("--replace", is_flag=True, help="Replace the rows of a table that exists.")
@click.option("--layer", metavar="NAME", help="The layer of a GeoPackage or zip that has several.")
@click.option("--x", metavar="COLUMN", help="Longitudes or eastings. Default: by the usual names.")
@click.option("--y", metavar="COLUMN", help="Latitudes or northings.")
@click.option("--geometry", metavar="COLUMN", help="A column of WKT, instead of x and y.")
@click.option("--srid", metavar="N", help="The reference system. Default: the file's, or 4326.")
@click.option("--encoding", metavar="NAME", help="Default: Unicode, or else Windows-1252.")
@click.option("--decimal", metavar=".|,", help="The decimal mark. Default: as the numbers show.")
@click.option("--date-order", metavar="dmy|mdy", help="For 01/04/2024. Default: as the dates show.")
@db_option
def load(db: str | None, **options: Any) -> None:
    """Load a CSV file, GeoPackage, GeoJSON or shapefile into a table."""
    with progress_bar() as progress:
        loaded = load_file(find_database(db), progress=progress, **options)
    click.echo(str(loaded))

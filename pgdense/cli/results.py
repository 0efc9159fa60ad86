"""These commands list the stored results, and save one as a file."""

import json
from datetime import datetime
from typing import Any

import click

from pgdense.api.exporting import Export, write_file
from pgdense.api.results import ListedResult, list_results
from pgdense.cli.terminal import db_option, find_database, progress_bar
from pgdense.files.destination import Destination
from pgdense.spec.kinds import TEXT
from pgdense.spec.reports import counted

_LONGEST_SOURCE = 40

table_option = click.option(
    "--table",
    metavar="labels|clusters|...",
    help="The one table to save. Default: all in a GeoPackage, the clusters in GeoJSON, and the"
    " labels in CSV.",
)


@click.command()
@click.argument("result")
@click.option("--to", required=True, metavar="FILE", help="A .gpkg, .geojson or .csv file.")
@table_option
@click.option("--replace", is_flag=True, help="Overwrite the file if it exists.")
@db_option
@click.option("--json", "as_json", is_flag=True, help="Print what was written as JSON.")
def export(
    result: str, to: str, table: str | None, replace: bool, db: str | None, as_json: bool
) -> None:
    """Save a result as a GeoPackage, GeoJSON or CSV file."""
    name, destination = TEXT.check("result", result), Destination(to, table, replace)
    with progress_bar() as progress:
        exported = write_file(find_database(db), name, destination, progress)
    click.echo(json.dumps(for_json(exported), indent=2) if as_json else describe_export(exported))


def for_json(exported: Export) -> dict[str, Any]:
    return {"path": str(exported.path), "rows": exported.rows, "notes": exported.notes}


def describe_export(exported: Export) -> str:
    tables = (f"{part} ({counted(rows, 'row')})" for part, rows in exported.rows.items())
    lines = [f"Wrote {exported.path}: {', '.join(tables)}.", *exported.notes]
    if others := [part for part in exported.left_out if part != "run"]:
        lines.append(f"For another table, use --table {' or '.join(others)}.")
    return "\n".join(lines)


@click.command("list")
@db_option
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def list_command(db: str | None, as_json: bool) -> None:
    """List the results that you can read."""
    results = list_results(find_database(db))
    if as_json:
        click.echo(json.dumps([r._asdict() for r in results], indent=2, default=datetime.isoformat))
        return
    if not results:
        click.echo("There are no results that you can read.")
        return
    rows = [("name", "algorithm", "source", "clusters", "rows", "made"), *map(_cells, results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, "<<<>><", widths, strict=True)
        click.echo("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())


def _cells(result: ListedResult) -> tuple[str, ...]:
    source = " ".join((result.source or "").split())
    if len(source) > _LONGEST_SOURCE:
        source = f"{source[: _LONGEST_SOURCE - 3]}..."
    counts = ("" if count is None else f"{count:,}" for count in (result.clusters, result.rows))
    made = f"{result.created_at.astimezone():%Y-%m-%d %H:%M}" if result.created_at else ""
    # Another role's text must not be able to command the terminal.
    texts = (result.name, result.algorithm or "", source)
    return (
        *("".join(c if c.isprintable() else "?" for c in text) for text in texts),
        *counts,
        made,
    )

"""Each declared operation has a command."""

import json
from importlib import import_module
from typing import Any

import click

from pgdense.api.exporting import write_file
from pgdense.api.functions import perform
from pgdense.cli.results import describe_export, for_json, table_option
from pgdense.cli.sections import SectionedCommand
from pgdense.cli.terminal import Interruptible, db_option, find_database, progress_bar
from pgdense.compute.compiling import uncollected
from pgdense.errors import ParameterError
from pgdense.files.destination import Destination
from pgdense.spec.declarations import REQUIRED, Argument, Declaration
from pgdense.spec.kinds import FLAG
from pgdense.spec.reports import describe
from pgdense.spec.tables import CHANGES

_to_option = click.option(
    "--to",
    metavar="FILE",
    help="Save the result as a .gpkg, .geojson or .csv file, which --replace may overwrite.",
)


def command_for(operation: Declaration) -> click.Command:
    @click.command(
        operation.name,
        cls=SectionedCommand if operation.has("query") else click.Command,
        help=operation.summary,
        params=[_parameter(argument) for argument in operation.arguments],
    )
    @db_option
    @click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
    def command(
        db: str | None,
        as_json: bool,
        to: str | None = None,
        table: str | None = None,
        **arguments: Any,
    ) -> None:
        destination, db = _destination(operation, to, table, arguments), find_database(db)
        report = run_and_show_progress(operation.name, db, arguments)
        held = report.pop("held", None)
        _say(as_json, describe(operation, report))
        if destination and not arguments["dry_run"]:
            Interruptible.take_signals()  # which the run let go of for its commit
            with progress_bar() as progress:
                exported = write_file(db, held or report["output"], destination, progress)
            report["file"] = for_json(exported)
            _say(as_json, [describe_export(exported)])
        elif held:
            _say(as_json, ["Nothing was saved. Use --output for tables, or --to for a file."])
        if as_json:
            click.echo(json.dumps(report, indent=2))

    return table_option(_to_option(command)) if operation.is_algorithm else command


def _say(as_json: bool, lines: list[str]) -> None:
    if not as_json:
        click.echo("\n".join(lines))


def _destination(
    operation: Declaration, to: str | None, table: str | None, arguments: dict[str, Any]
) -> Destination | None:
    """Refuse a file that could not be written, before the work is done."""
    if to is None:
        if table is not None:
            raise ParameterError(
                "--table picks the table that --to saves",
                "Name the table to cluster first, and the result with --output.",
            )
        return None
    destination = Destination(to, table, arguments["replace"])
    tables = [*operation.tables, CHANGES] if arguments["keep_ids"] else operation.tables
    destination.choose([each.part for each in tables])
    return destination


def run_and_show_progress(name: str, db: str, arguments: dict[str, Any]) -> dict[str, Any]:
    with progress_bar() as progress:
        with uncollected():
            import_module("pgdense.run.execute")
        return perform(name, db, arguments, progress)


def _parameter(argument: Argument) -> click.Parameter:
    """Values stay text here, so that the operation's own checks give every interface one error."""
    if argument.parameter.positional:
        return click.Argument([argument.name], required=argument.default is REQUIRED)
    parameter, flag = argument.parameter, argument.name.replace("_", "-")
    if parameter.kind == FLAG:
        spelling = f"--{flag}/--no-{flag}" if argument.default else f"--{flag}"
        return click.Option([spelling], is_flag=True, default=argument.default, help=parameter.help)
    has_default = argument.default not in (REQUIRED, None)
    return click.Option(
        [f"--{flag}"],
        required=argument.default is REQUIRED,
        metavar="|".join(parameter.choices) or parameter.kind.metavar,
        help=f"{parameter.help} Default: {argument.default}." if has_default else parameter.help,
    )

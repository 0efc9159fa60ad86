"""Each declared operation has a command."""

import json
from importlib import import_module
from typing import Any

import click

from pgdense.api.functions import perform
from pgdense.cli.terminal import db_option, find_database, progress_bar
from pgdense.compute.compiling import uncollected
from pgdense.spec.declarations import REQUIRED, Argument, Declaration
from pgdense.spec.kinds import FLAG
from pgdense.spec.reports import describe


def command_for(operation: Declaration) -> click.Command:
    @click.command(
        operation.name,
        help=operation.summary,
        params=[_parameter(argument) for argument in operation.arguments],
    )
    @db_option
    @click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
    def command(db: str | None, as_json: bool, **arguments: Any) -> None:
        report = run_and_show_progress(operation.name, find_database(db), arguments)
        click.echo(
            json.dumps(report, indent=2) if as_json else "\n".join(describe(operation, report))
        )

    return command


def run_and_show_progress(name: str, db: str, arguments: dict[str, Any]) -> dict[str, Any]:
    with progress_bar() as progress:
        with uncollected():
            import_module("pgdense.run.execute")
        return perform(name, db, arguments, progress)


def _parameter(argument: Argument) -> click.Parameter:
    """Values stay text here, so that the operation's own checks give every interface one error."""
    if argument.parameter.positional:
        return click.Argument([argument.name])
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

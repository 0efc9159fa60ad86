"""The `pgdense` command. Heavy imports wait until a command runs, so that help is instant."""

import os
import sys
from contextlib import suppress

import click

import pgdense
from pgdense.cli import admin, operations, pictures, server
from pgdense.cli.terminal import Interruptible
from pgdense.errors import ParameterError, PgdenseError
from pgdense.parameters.operations import OPERATIONS


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(pgdense.__version__, prog_name="pgdense")
def cli() -> None:
    """Cluster PostGIS tables in place, by density. Start with `pgdense demo`."""


for operation in OPERATIONS.values():
    cli.add_command(operations.command_for(operation))
for command in (admin.install, admin.uninstall, admin.doctor, admin.worker, server.db, server.demo):
    cli.add_command(command)
cli.add_command(pictures.plot)
cli.add_command(pictures.report)


def main() -> None:
    Interruptible.take_signals()
    try:
        status = cli.main(prog_name="pgdense", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except PgdenseError as error:
        click.echo(f"Error: {error}", err=True)
        status = 2 if isinstance(error, ParameterError) else 1
    except (Exception, KeyboardInterrupt):
        if not Interruptible.interrupted:  # a library may have wrapped that in its own error
            raise
        click.echo("Interrupted.", err=True)
        status = 130
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    # Python would wait for a thread that is still compiling, and then take numba apart slowly.
    os._exit(status)

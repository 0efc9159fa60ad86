"""The `pgdense` command. Heavy imports wait until a command runs, so that help is instant."""

import os
import sys
from contextlib import suppress

import click

from pgdense.cli import admin, kernels, operations, pictures, results, server
from pgdense.cli.sections import write_commands
from pgdense.cli.terminal import Interruptible
from pgdense.compute.compiling import uncollected
from pgdense.errors import ParameterError, PgdenseError
from pgdense.registry import OPERATIONS, summary
from pgdense.version import __version__


class _Commands(click.Group):
    """An operation's module is imported only if its command is the one asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *OPERATIONS])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in OPERATIONS:
            with uncollected():
                return operations.command_for(OPERATIONS[cmd_name])
        return super().get_command(ctx, cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        summaries = {name: each.get_short_help_str(120) for name, each in self.commands.items()}
        write_commands(formatter, {name: summary(name) for name in OPERATIONS} | summaries)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="pgdense")
def cli() -> None:
    """Cluster PostGIS tables in place, by density. Start with `pgdense demo`."""


for command in (admin.install, admin.uninstall, admin.doctor, admin.worker, server.db, server.demo):
    cli.add_command(command)
cli.add_command(kernels.compile_kernels)
cli.add_command(pictures.plot)
cli.add_command(pictures.report)
cli.add_command(results.export)
cli.add_command(results.list_command)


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

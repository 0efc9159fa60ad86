"""This command compiles ahead of time."""

import logging
import os
import tempfile
from contextlib import ExitStack

import click

from pgdense.cli.terminal import progress_bar
from pgdense.errors import PgdenseError


@click.command("compile")
@click.option(
    "--shared",
    is_flag=True,
    help="Put them in the installed package, for every user and for other processors, as an image"
    " needs.",
)
@click.option(
    "--processes", type=click.IntRange(1), metavar="N", help="Default: one for each core, up to 8."
)
def compile_kernels(shared: bool, processes: int | None) -> None:
    """Compile every kernel now, so that no later run has to."""
    logging.getLogger("pgdense.compute.kernel_cache").disabled = True
    with ExitStack() as stack:
        if shared:
            from pgdense.compute.processors import portable_processors

            # numba reads these when it is imported, and the other processes inherit them.
            os.environ["NUMBA_CACHE_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
            os.environ.update(NUMBA_CPU_NAME=portable_processors()[0], NUMBA_CPU_FEATURES="")
        from pgdense.compute import cache_directory
        from pgdense.runners.warm_up import compile_everything

        if not (place := cache_directory.directory()):
            raise PgdenseError(
                "there is nowhere to keep the kernels",
                "Set NUMBA_CACHE_DIR to a directory that you can write, and no other user can.",
            )
        if shared:
            place = cache_directory.share()  # nothing yet, but a refusal need not wait
        with progress_bar() as progress:
            compile_everything(progress, processes)
        if shared:
            cache_directory.share()
    click.echo(f"The kernels are in {place}.")

"""Runs the real `pgdense` command."""

import os
import subprocess
import sys


def start(*arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    return subprocess.Popen(
        [sys.executable, "-m", "pgdense", *arguments],
        env=inherited | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run(*arguments, **variables):
    """The exit status, standard output and standard error."""
    process = start(*arguments, **variables)
    out, err = process.communicate(timeout=300)
    return process.returncode, out, err

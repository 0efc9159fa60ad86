"""This module creates, starts and stops the embedded server.

It listens only on a Unix socket in a directory that no other user can enter, which is why it needs
no password.
"""

import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import platformdirs

from pgdense.api import admin
from pgdense.errors import ServerError

# PostgreSQL refuses to run as root, so root's server gets a system account of its own.
_ACCOUNT = "pgdense"
_SOCKET_PATH_BYTES = 100
_SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "unix_socket_permissions": "0700",
    "shared_buffers": "512MB",
    "max_wal_size": "4GB",
}


def default_home() -> Path:
    if home := os.environ.get("PGDENSE_HOME"):
        return Path(home).expanduser().resolve()
    # The server's account could not enter root's home directory.
    return Path("/var/lib/pgdense") if _is_root() else platformdirs.user_data_path("pgdense")


def _is_root() -> bool:
    return os.name == "posix" and os.geteuid() == 0


class EmbeddedServer:
    """A server keeps its files under `home`. Several may share one directory of `programs`."""

    def __init__(self, home: Path | None = None, programs: Path | None = None) -> None:
        self.home = home or default_home()
        self.programs = programs or self.home / "server"
        self.data, self.sockets = self.home / "data", self.home / "run"
        self.log = self.sockets / "server.log"

    def url(self, database: str = "pgdense") -> str:
        return f"postgresql://postgres@/{database}?host={quote(str(self.sockets))}&port=5432"

    def serves(self, db: str) -> bool:
        return str(self.sockets) in unquote(db)

    def interpreter(self) -> str:
        """Return a Python with this pgdense that the server's user can run."""
        from pgdense.embedded.programs import copy_engine

        if not _is_root():
            return sys.executable
        probe = ("-I", "-c", "import pgdense.runners.child")
        with suppress(PermissionError):
            if not self._run(Path(sys.executable), *probe, check=False).returncode:
                return sys.executable
        return str(copy_engine(self.programs.parent))

    def is_running(self) -> bool:
        pid_file = self.data / "postmaster.pid"
        return os.access(pid_file, os.R_OK) and not self._pg_ctl("status", check=False).returncode

    def start(self) -> None:
        """Fetch, create and start whatever is not there yet."""
        if os.name != "posix":
            raise ServerError(
                "the embedded server needs Linux or macOS",
                "Use WSL, or your own PostGIS with --db.",
            )
        if len(os.fsencode(self.sockets / ".s.PGSQL.5432")) > _SOCKET_PATH_BYTES:
            raise ServerError(
                f"{self.home} is too long a path for a Unix socket",
                "Set PGDENSE_HOME to a shorter one.",
            )
        from pgdense.embedded.programs import POSTGRESQL, fetch

        with self._exclusively():
            fetch(POSTGRESQL, self.programs)
            self._private_directory(self.sockets)
            if not self.data.exists():
                self._create_cluster()
            if not self.is_running():
                self._pg_ctl("start", "--wait", "--log", str(self.log))
            self._create_database()

    def stop(self) -> bool:
        """Stop the server, keep its data, and return whether it was running."""
        running = self.is_running()
        if running:
            self._pg_ctl("stop", "--wait", "--mode", "fast")
        return running

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        """Keep two starts apart, and let the server's account read what root creates."""
        import fcntl

        umask = os.umask(0o022)
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            with (self.home / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise ServerError(
                f"cannot set up the embedded server in {self.home}: {error}",
                "Set PGDENSE_HOME to a directory of your own. For root it must be one that other"
                " accounts can enter, such as /var/lib/pgdense.",
            ) from None
        finally:
            os.umask(umask)

    def _private_directory(self, path: Path) -> None:
        """Make a directory that only the server's user can enter."""
        path.mkdir(mode=0o700, exist_ok=True)
        if account := self._account():
            os.chown(path, account["user"], account["group"])

    def _create_cluster(self) -> None:
        # It has another name until it is whole, so that an interrupted start can be repeated.
        unfinished = self.data.with_suffix(".new")
        shutil.rmtree(unfinished, ignore_errors=True)
        self._private_directory(unfinished)
        options = ["--username=postgres", "--encoding=UTF8", "--locale=C", "--auth-local=trust"]
        options += ["--auth-host=reject", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
        options += [f"--set={name}={value}" for name, value in _SETTINGS.items()]
        options.append(f'--set=unix_socket_directories="{self.sockets}"')
        self._run(self.programs / "bin/initdb", *options, str(unfinished))
        unfinished.rename(self.data)

    def _create_database(self) -> None:
        from pgdense.postgres.connect import open_session

        with open_session(self.url("postgres")) as session:
            if not session.query("SELECT 1 FROM pg_database WHERE datname = 'pgdense'"):
                session.query("CREATE DATABASE pgdense")
        with open_session(self.url()) as session:
            session.query("CREATE EXTENSION IF NOT EXISTS postgis")
        # The interpreter that was recorded may have gone with its virtual environment.
        python = self.interpreter()
        broken = [finding.subject for finding in admin.doctor(self.url()) if finding.remedy]
        if broken not in ([], ["workers"]):
            logging.getLogger(__name__).warning(
                "Installing pgdense in the server and compiling its kernels there, once."
            )
            admin.install(self.url(), python=python)

    def _pg_ctl(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self._run(
            self.programs / "bin/pg_ctl", "-D", str(self.data), *arguments, check=check
        )

    def _run(
        self, program: Path, *arguments: str, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run a program as the server's user, with none of the caller's environment."""
        environment = {
            "PATH": f"{self.programs / 'bin'}{os.pathsep}{os.defpath}",
            "PROJ_DATA": str(self.programs / "share/proj"),
            "HOME": str(self.sockets),
        }
        done = subprocess.run(
            [program, *arguments],
            env=environment,
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            **self._account(),
        )
        if check and done.returncode:
            raise ServerError(
                f"{program.name} failed: {' '.join(done.stderr.split())}",
                f"The server's log is {self.log}.",
            )
        return done

    def _account(self) -> dict[str, Any]:
        """Return the arguments with which subprocess gives up root for the server's account."""
        if not _is_root():
            return {}
        import pwd

        if _ACCOUNT not in (entry.pw_name for entry in pwd.getpwall()):
            options = ["--system", "--home-dir", "/nonexistent", "--shell", "/usr/sbin/nologin"]
            if subprocess.run(["/usr/sbin/useradd", *options, _ACCOUNT]).returncode:
                raise ServerError(
                    f"could not add the system account {_ACCOUNT}",
                    "Add it yourself, or run pgdense as another user than root.",
                )
        entry = pwd.getpwnam(_ACCOUNT)
        return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}

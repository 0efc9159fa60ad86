"""A private PostgreSQL with PostGIS and PL/Python, fetched from conda-forge. No Docker, no root.

It listens only on a Unix socket in a directory that no other user can enter, which is why it
needs no password.
"""

import asyncio
import logging
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import platformdirs

from pgdense.errors import ServerError

PACKAGES = ("postgresql 18.*", "postgis 3.6.*", "postgresql-plpython")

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
    """The server under `home`. Several may share one directory of `programs`."""

    def __init__(self, home: Path | None = None, programs: Path | None = None) -> None:
        self.home = home or default_home()
        self.programs = programs or self.home / "server"
        self.data, self.sockets = self.home / "data", self.home / "run"
        self.log = self.sockets / "server.log"

    def url(self, database: str = "pgdense") -> str:
        return f"postgresql://postgres@/{database}?host={quote(str(self.sockets))}&port=5432"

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
        with self.exclusively():
            self._fetch()
            self.private_directory(self.sockets)
            if not self.data.exists():
                self._create_cluster()
            if not self.is_running():
                self._pg_ctl("start", "--wait", "--log", str(self.log))
            self._create_database()

    def stop(self) -> bool:
        """Returns whether it was running. Its data stays."""
        running = self.is_running()
        if running:
            self._pg_ctl("stop", "--wait", "--mode", "fast")
        return running

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Keeps two starts apart, and lets the server's account read what root creates."""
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

    def _fetch(self) -> None:
        complete = self.programs / ".complete"
        if complete.exists():
            return
        import rattler

        async def install(cache: Path) -> None:
            virtual = rattler.VirtualPackage.detect()
            gateway = rattler.Gateway(cache_dir=cache)
            records = await rattler.solve(
                ["conda-forge"], PACKAGES, gateway=gateway, virtual_packages=virtual
            )
            await rattler.install(records, self.programs, cache_dir=cache, show_progress=False)

        logging.getLogger("pgdense").warning(
            "Fetching PostgreSQL and PostGIS from conda-forge into %s, once.", self.programs
        )
        cache = self.home / "downloads"
        try:
            asyncio.run(install(cache))
        except Exception as error:  # rattler's errors have no common root
            raise ServerError(
                f"could not fetch PostgreSQL from conda-forge: {error}",
                "Check the network and try again, or use your own PostGIS with --db.",
            ) from None
        shutil.rmtree(cache)
        complete.touch()

    def private_directory(self, path: Path) -> None:
        """Make a directory that only the server's user can enter."""
        path.mkdir(mode=0o700, exist_ok=True)
        if account := self._account():
            os.chown(path, account["user"], account["group"])

    def _create_cluster(self) -> None:
        # Under another name until it is whole, so that an interrupted start can be repeated.
        unfinished = self.data.with_suffix(".new")
        shutil.rmtree(unfinished, ignore_errors=True)
        self.private_directory(unfinished)
        options = ["--username=postgres", "--encoding=UTF8", "--locale=C", "--auth-local=trust"]
        options += ["--auth-host=reject", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
        options += [f"--set={name}={value}" for name, value in _SETTINGS.items()]
        options.append(f'--set=unix_socket_directories="{self.sockets}"')
        self.run(self.programs / "bin/initdb", *options, str(unfinished))
        unfinished.rename(self.data)

    def _create_database(self) -> None:
        from pgdense.db.connect import open_session

        with open_session(self.url("postgres")) as session:
            if not session.query("SELECT 1 FROM pg_database WHERE datname = 'pgdense'"):
                session.query("CREATE DATABASE pgdense")
        with open_session(self.url()) as session:
            session.query("CREATE EXTENSION IF NOT EXISTS postgis")

    def _pg_ctl(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.run(self.programs / "bin/pg_ctl", "-D", str(self.data), *arguments, check=check)

    def run(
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
        """Arguments for subprocess that leave root behind."""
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

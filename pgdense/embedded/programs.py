"""The programs that the embedded server runs are fetched from conda-forge."""

import asyncio
import compileall
import filecmp
import logging
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

from pgdense.errors import ServerError

POSTGRESQL = ("postgresql 18.*", "postgis 3.6.*", "postgresql-plpython", "pgvector")
_ENGINE_LIBRARIES = (
    "numba",
    "platformdirs",
    "psycopg",
    "psycopg-binary",
    "pyproj",
    "scipy",
    "shapely",
    "threadpoolctl",
)


def fetch(packages: Sequence[str], prefix: Path) -> None:
    """Install conda packages into `prefix`, unless that has been done."""
    complete = prefix / ".complete"
    if complete.exists():
        return
    import rattler

    async def install(cache: Path) -> None:
        virtual, gateway = rattler.VirtualPackage.detect(), rattler.Gateway(cache_dir=cache)
        records = await rattler.solve(
            ["conda-forge"], packages, gateway=gateway, virtual_packages=virtual
        )
        await rattler.install(records, prefix, cache_dir=cache, show_progress=False)

    names = ", ".join(package.split()[0] for package in packages)
    logging.getLogger(__name__).warning("Fetching %s from conda-forge into %s.", names, prefix)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=prefix.parent) as cache:
        try:
            asyncio.run(install(Path(cache)))
        except Exception as error:  # rattler's errors have no common root
            raise ServerError(
                f"could not fetch {names} from conda-forge: {error}",
                "Check the network and try again, or use your own PostGIS with --db.",
            ) from None
    complete.touch()


def copy_engine(directory: Path) -> Path:
    """Return a Python that any account can run, with copies of this pgdense and its libraries.

    Root's own is often under a home directory that the server's account cannot enter.
    """
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    prefix = directory / f"python-{version}"
    fetch([f"python {version}.*"], prefix)
    site = prefix / f"lib/python{version}/site-packages"
    libraries = _with_requirements(_ENGINE_LIBRARIES)
    listing = site / "libraries.txt"
    wanted = sorted(f"{n} {d.version}" for n, d in libraries.items())
    if not listing.exists() or listing.read_text().splitlines() != wanted:
        shutil.rmtree(site)
        for library in libraries.values():
            files = [file for file in library.files or () if file.parts[0] != ".."]
            # An installer lists only the bytecode that it has compiled itself.
            tag = sys.implementation.cache_tag
            files += [f.parent / f"__pycache__/{f.stem}.{tag}.pyc" for f in files]
            _copy((Path(str(library.locate_file(file))), site / file) for file in files)
        listing.write_text("\n".join(wanted))
    package = Path(__file__).parents[1]
    modules = {path: site / path.relative_to(package.parent) for path in package.rglob("*.py")}
    # A package of another release could hide a module of this one.
    for stale in set((site / package.name).rglob("*.py")) - set(modules.values()):
        stale.unlink()
    _copy(modules.items())
    # The server's account cannot write there, and would compile the modules at every start.
    compileall.compile_dir(site / package.name, quiet=2)
    return prefix / "bin/python"


def _with_requirements(names: Iterable[str]) -> dict[str, metadata.Distribution]:
    found, pending = {}, list(names)
    while pending:
        name = pending.pop()
        # A requirement for another platform is not installed, and is not missed.
        if name not in found and (library := next(iter(metadata.distributions(name=name)), None)):
            found[name] = library
            needed = (line for line in library.requires or () if "extra" not in line)
            pending += [re.split(r"[^\w.-]", line)[0] for line in needed]
    return found


def _copy(pairs: Iterable[tuple[Path, Path]]) -> None:
    for source, target in pairs:
        # A file that has not changed is left alone, as a running engine may be reading it.
        if source.is_file() and not (target.exists() and filecmp.cmp(source, target)):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target)  # caches of compiled code go by the time of their source
            target.chmod(0o755)

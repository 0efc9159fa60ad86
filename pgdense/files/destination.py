"""A destination is a file that is to appear whole, or not at all."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from pgdense.errors import OutputError, ParameterError
from pgdense.files import require_extra
from pgdense.spec.kinds import FLAG, TEXT
from pgdense.spec.layers import check_table

_FORMATS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".json": "GeoJSON", ".csv": "CSV"}


class Destination:
    """Making one checks all that can be checked before there is anything to write."""

    def __init__(self, to: str | PathLike[str], table: str | None, replace: bool) -> None:
        self.path = Path(TEXT.check("to", os.fspath(to) if isinstance(to, PathLike) else to))
        self.path = Path(os.path.expanduser(self.path))  # noqa: PTH111, as Path's can raise
        self._table = None if table is None else TEXT.check("table", table).lower()
        self._replace = FLAG.check("replace", replace)
        if self.path.suffix.lower() not in _FORMATS:
            raise ParameterError(
                f"cannot tell a format from {self.path}", "End the name in .gpkg, .geojson or .csv."
            )
        self.format = _FORMATS[self.path.suffix.lower()]
        require_extra()
        with self._beside():
            self._check_is_free()

    def choose(self, parts: Collection[str]) -> list[str]:
        """Return those of a result's tables that go in the file."""
        if self._table:
            check_table(self._table, parts)
            return [self._table]
        if self.format == "GPKG":
            return list(parts)
        return ["clusters" if self.format == "GeoJSON" and "clusters" in parts else "labels"]

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a path to write, which then takes the destination's place."""
        with self._beside() as directory:
            draft = directory / f"draft{self.path.suffix.lower()}"
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            self._check_is_free()
            if self.path.exists() and self._replace:
                shutil.copymode(self.path, draft)
            else:
                self._target.touch(exist_ok=self._replace)  # another program may be just as far
            draft.replace(self._target)

    @property
    def _target(self) -> Path:
        return Path(os.path.realpath(self.path))

    @contextmanager
    def _beside(self) -> Iterator[Path]:
        try:
            with tempfile.TemporaryDirectory(prefix=".pgdense-", dir=self._target.parent) as name:
                yield Path(name)
        except OSError as error:
            raise OutputError(
                f"cannot write {self.path}: {error.strerror or error}",
                "Check that its folder is there, is yours to write and has room.",
            ) from None

    def _check_is_free(self) -> None:
        if self.path.exists() and not self.path.is_file():
            raise OutputError(f"{self.path} is not a file", "Choose another name.")
        if self.path.exists() and not self._replace:
            raise OutputError(
                f"{self.path} already exists", "Choose another name, or overwrite it with replace."
            )
        # SQLite would apply the old file's log to the new one.
        for log in (Path(f"{self._target}-wal"), Path(f"{self._target}-journal")):
            if self.format == "GPKG" and log.exists():
                raise OutputError(
                    f"{self.path} is open in another program",
                    f"Close it there, or choose another name. If it is not, delete {log.name}.",
                )

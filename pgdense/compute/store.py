"""Large arrays and lists are kept in memory, or in nameless temporary files."""

import errno
import math
import os
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pgdense.compute.kernels import Floats
from pgdense.compute.pool import chunks
from pgdense.errors import PgdenseError

Item = TypeVar("Item")
Columns = dict[str, NDArray[Any]]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ZEROS_AT_ONCE = 2**20


@contextmanager
def temporary_file() -> Iterator[IO[bytes]]:
    """Open a nameless file, and raise our own error if the disk fills while it is open."""
    try:
        directory = tempfile.gettempdir()
    except FileNotFoundError:
        raise _no_room("no directory for temporary files can be written") from None
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise _no_room(f"there is no room for temporary files in {directory}") from None


def _no_room(message: str) -> PgdenseError:
    return PgdenseError(
        message,
        "Make room, point TMPDIR at a disk that has some, or raise memory until the source fits.",
        "53100",
    )


class Stacker:
    """A stacker makes one array from blocks of rows. Given a file, it keeps none in memory."""

    def __init__(self, file: IO[bytes] | None) -> None:
        self._file = file
        self._blocks: list[Floats] = []
        self._shape = (0, 0)

    def add(self, block: Floats) -> None:
        self._shape = (self._shape[0] + len(block), block.shape[1])
        if self._file:
            self._file.write(block.ravel().data)
        else:
            self._blocks.append(block)

    def array(self) -> Floats:
        if self._file:
            return _mapped(self._file, self._shape)
        return self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks)


@dataclass(frozen=True)
class Store:
    """A store allocates arrays. On disk each maps a file, which the system pages in and out."""

    on_disk: bool = False

    def empty(self, *shape: int) -> Floats:
        if not self.on_disk:
            return np.empty(shape)
        with temporary_file() as file:
            # A hole in a mapped file gets its room when first written, or kills the process.
            for start, stop in chunks(8 * math.prod(shape), _ZEROS_AT_ONCE):
                file.write(bytes(stop - start))
            return _mapped(file, shape)

    @contextmanager
    def stacker(self) -> Iterator[Stacker]:
        with temporary_file() if self.on_disk else nullcontext() as file:
            yield Stacker(file)


def _mapped(file: IO[bytes], shape: tuple[int, ...]) -> Floats:
    file.flush()
    if 0 in shape:  # an empty file cannot be mapped
        return np.empty(shape)
    return np.asarray(np.memmap(file, np.float64, "r+", shape=shape))


class SpooledList(Sequence[Item]):
    """This list keeps its items in a file, if it is given one, and not in memory."""

    def __init__(self, file: IO[bytes] | None) -> None:
        self._file = file
        self._items: list[Any] = []  # or their offsets

    def append(self, item: Item) -> None:
        if self._file:
            self._items.append(self._file.seek(0, os.SEEK_END))
            pickle.dump(item, self._file, protocol=5)
        else:
            self._items.append(item)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        if not self._file:
            return self._items[index]
        self._file.seek(self._items[index])
        return pickle.load(self._file)


class SortedRuns:
    """This merges tables that are each sorted by a column `key`, and yields them in batches.

    Runs are stored in pages, so a batch needs only itself and one page from each run in memory.
    """

    def __init__(self, file: IO[bytes] | None, batch_rows: int, runs: int) -> None:
        self._pages: SpooledList[Columns] = SpooledList(file)
        self._first_keys: list[int] = []
        self._batch_rows = batch_rows
        self._page_rows = max(batch_rows // runs, 1024) if file else 2**62

    def add(self, run: Columns) -> None:
        for start, stop in chunks(len(run["key"]), self._page_rows):
            self._pages.append({name: column[start:stop] for name, column in run.items()})
            self._first_keys.append(int(run["key"][start]))

    def __iter__(self) -> Iterator[Columns]:
        pages = sorted(range(len(self._pages)), key=self._first_keys.__getitem__)
        if len(pages) == 1:
            yield self._pages[0]
            return
        held: list[Columns] = []
        for start, stop in chunks(len(pages), self._batch_rows // self._page_rows + 1):
            held += [self._pages[page] for page in pages[start:stop]]
            # No unread page has a key below the next one's first.
            limit = self._first_keys[pages[stop]] if stop < len(pages) else None
            ready, later = zip(*(_split(page, limit) for page in held), strict=True)
            held = [page for page in later if len(page["key"])]
            batch = {
                name: np.concatenate([p[name] for p in ready if len(p["key"])] or [ready[0][name]])
                for name in ready[0]
            }
            if len(batch["key"]):
                yield _rows(batch, np.argsort(batch["key"], kind="stable"))


def _split(page: Columns, limit: int | None) -> tuple[Columns, Columns]:
    """Return the rows whose keys are below the limit, if there is one, and the rest."""
    end = len(page["key"]) if limit is None else page["key"].searchsorted(limit)
    return _rows(page, slice(end)), _rows(page, slice(end, None))


def _rows(columns: Columns, chosen: Any) -> Columns:
    return {name: column[chosen] for name, column in columns.items()}

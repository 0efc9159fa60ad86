"""Where the bulky arrays of complex objects live: in memory, or in temporary files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import IO

import numpy as np

from pgdense.kernels import Floats


class Stacker:
    """Makes one array from blocks of rows. With a file, it holds on to none of them."""

    def __init__(self, file: IO[bytes] | None) -> None:
        self._file = file
        self._blocks: list[Floats] = []
        self._shape = (0, 0)

    def add(self, block: Floats) -> None:
        self._shape = (self._shape[0] + len(block), block.shape[1])
        if self._file:
            block.tofile(self._file)
        else:
            self._blocks.append(block)

    def array(self) -> Floats:
        if self._file:
            return _mapped(self._file, self._shape)
        return self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks)


@dataclass(frozen=True)
class Store:
    """On disk, an array is a mapping of a nameless file, which the system pages in and out."""

    on_disk: bool = False

    def empty(self, *shape: int) -> Floats:
        if not self.on_disk:
            return np.empty(shape)
        with tempfile.TemporaryFile() as file:
            return _mapped(file, shape)

    @contextmanager
    def stacker(self) -> Iterator[Stacker]:
        with tempfile.TemporaryFile() if self.on_disk else nullcontext() as file:
            yield Stacker(file)


def _mapped(file: IO[bytes], shape: tuple[int, ...]) -> Floats:
    return (
        np.empty(shape)
        if 0 in shape
        else np.asarray(np.memmap(file, np.float64, "r+", shape=shape))
    )

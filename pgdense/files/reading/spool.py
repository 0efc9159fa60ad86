"""A file is parsed once, into a temporary file from which any column can be read again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from pgdense.errors import OutputError, SourceError


class Spool:
    """The first column of each batch has the line, or the feature, that a row came from."""

    def __init__(
        self,
        folder: Path,
        unit: str,
        types: Sequence[pa.DataType],
        batches: Iterable[Sequence[pa.Array]],
        check_in: Callable[[], None],
    ) -> None:
        self._path, self._check_in = str(folder / "rows.arrow"), check_in
        self.unit, self.types, self.rows = unit, types, 0
        schema = pa.schema((str(n), each) for n, each in enumerate([pa.int64(), *types]))
        try:
            with pa.OSFile(self._path, "wb") as file, pa.ipc.new_file(file, schema) as writer:
                for arrays in batches:
                    writer.write_batch(pa.record_batch(list(arrays), schema=schema))
                    self.rows += len(arrays[0])
        except OSError as error:
            raise OutputError(
                f"cannot keep a copy of the rows in {folder.parent}: {error}",
                "Make room there, or set TMPDIR to another folder.",
            ) from None
        if not self.rows:  # as a failed export leaves, and which must not empty a table
            raise SourceError("it has no rows", "Check that it was saved whole.")

    def read(self, *positions: int) -> Iterator[list[pa.Array]]:
        """Yield the lines and some columns, a batch at a time."""
        wanted = [0, *(position + 1 for position in positions)]
        options = pa.ipc.IpcReadOptions(included_fields=sorted(set(wanted)), use_threads=False)
        with pa.OSFile(self._path) as file:
            reader = pa.ipc.open_file(file, options=options)
            for index in range(reader.num_record_batches):
                self._check_in()
                batch = reader.get_batch(index)
                yield [batch[str(each)] for each in wanted]

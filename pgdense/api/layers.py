"""Read a result's layers, wherever the result is."""

from collections.abc import Callable
from typing import TypeVar

from pgdense.postgres.connect import Database, open_session
from pgdense.postgres.locks import retry_transaction
from pgdense.postgres.results.layers import READING_SETTINGS, HeldLayers, Layers, StoredLayers
from pgdense.postgres.results.stored import StoredResult
from pgdense.run.call import find_result

Answer = TypeVar("Answer")


def with_stored(
    db: Database, name: str, read: Callable[[StoredResult], Answer], **settings: str
) -> Answer:
    """Call `read` with a stored result, all of which it sees on one snapshot."""

    def attempt() -> Answer:
        with session.pinned(READING_SETTINGS | settings):
            return read(StoredResult(find_result(session, name, False)))

    with open_session(db) as session:
        return retry_transaction(session, "REPEATABLE READ", attempt)


def with_layers(
    db: Database, result: str | HeldLayers, read: Callable[[Layers], Answer], **settings: str
) -> Answer:
    if isinstance(result, HeldLayers):
        result.notes = []
        return read(result)

    def read_stored(stored: StoredResult) -> Answer:
        layers = StoredLayers(stored)
        layers.hold()
        with layers.settings():
            return read(layers)

    return with_stored(db, result, read_stored, **settings)

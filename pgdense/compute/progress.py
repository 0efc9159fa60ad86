"""A run reports how far it is, and how long each step took."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter
from typing import Any


class Progress:
    """This times the steps of a run. Subclasses override `show`, and may raise there to cancel."""

    def __init__(self) -> None:
        self.timings: dict[str, float] = {}
        self._label, self._started = "", perf_counter()
        self._fraction: float | None = None

    @property
    def elapsed(self) -> float:
        return perf_counter() - self._started

    @contextmanager
    def step(self, name: str, detail: str = "") -> Iterator[None]:
        self._label, self._fraction = f"{name} {detail}".strip(), None
        self.repeat()
        started = perf_counter()
        yield
        self.timings[name] = self.timings.get(name, 0.0) + perf_counter() - started

    def advance(self, done: int, total: int) -> None:
        self._fraction = done / total
        self.repeat()

    def repeat(self) -> None:
        """Show where the run is, which is also its chance to be cancelled."""
        self.show(self._label, self._fraction)

    def show(self, label: str, fraction: float | None) -> None:
        """Report a step as it starts, with no fraction, and several times a second after that."""

    def finishing(self, report: Mapping[str, Any]) -> None:
        """Receive the report at the end of the run's transaction, the last chance to cancel."""

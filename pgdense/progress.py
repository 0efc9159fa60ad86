"""Where a run reports how far it is, and how long each step took."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter
from typing import Any


class Progress:
    """Times the steps of one run. Subclasses override `show`, and may raise in it to cancel."""

    def __init__(self) -> None:
        self.timings: dict[str, float] = {}
        self._label, self._started = "", perf_counter()

    @property
    def elapsed(self) -> float:
        return perf_counter() - self._started

    @contextmanager
    def step(self, name: str, detail: str = "") -> Iterator[None]:
        self._label = f"{name} {detail}".strip()
        self.show(self._label, None)
        started = perf_counter()
        yield
        self.timings[name] = self.timings.get(name, 0.0) + perf_counter() - started

    def advance(self, done: int, total: int) -> None:
        self.show(self._label, done / total)

    def show(self, label: str, fraction: float | None) -> None:
        """Called as a step starts, with no fraction, and between its chunks of work."""

    def finishing(self, report: Mapping[str, Any]) -> None:
        """Called last inside the run's transaction, so this is the last chance to cancel."""

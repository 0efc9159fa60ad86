"""Every algorithm by its name, and what the rest of pgdense needs to know of one."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Protocol

from pgdense.algorithms.crisp.dbscan import Dbscan
from pgdense.algorithms.crisp.st_dbscan import StDbscan
from pgdense.algorithms.fuzzy.fdbscan import Fdbscan
from pgdense.algorithms.fuzzy.fn_dbscan import FnDbscan
from pgdense.algorithms.fuzzy.soft_dbscan import SoftDbscan
from pgdense.algorithms.fuzzy.trio import FuzzyBorder, FuzzyCore, FuzzyDbscan
from pgdense.algorithms.labels import Components
from pgdense.algorithms.nested.ao_dbscan import AoDbscan
from pgdense.algorithms.nested.hdbscan import Hierarchy
from pgdense.algorithms.nested.optics import Optics
from pgdense.algorithms.nested.suggest import Suggest
from pgdense.algorithms.population import Population
from pgdense.algorithms.varied.dvbscan import Dvbscan
from pgdense.algorithms.varied.vdbscan import Dmdbscan, Vdbscan
from pgdense.algorithms.varied.vibration import Vddbscan, Vmdbscan


class PopulationMethod(Protocol):
    """A frozen dataclass, whose fields are named after the operation's parameters."""

    def on_population(self, population: Population) -> Components: ...


Method = Dbscan | PopulationMethod

_METHODS: dict[str, Any] = {
    "dbscan": Dbscan,
    "gdbscan": Dbscan,
    "st_dbscan": StDbscan,
    "optics": Optics,
    "hdbscan": Hierarchy,
    "eps_hdbscan": Hierarchy,
    "ao_dbscan": AoDbscan,
    "suggest": Suggest,
    "fuzzy_core_dbscan": FuzzyCore,
    "fuzzy_border_dbscan": FuzzyBorder,
    "fuzzy_dbscan": FuzzyDbscan,
    "fn_dbscan": FnDbscan,
    "soft_dbscan": SoftDbscan,
    "fdbscan": Fdbscan,
    "dvbscan": Dvbscan,
    "vdbscan": Vdbscan,
    "dmdbscan": Dmdbscan,
    "vmdbscan": Vmdbscan,
    "vddbscan": Vddbscan,
}


def method_for(algorithm: str, arguments: Mapping[str, Any]) -> Method:
    method, given = _METHODS[algorithm], {"min_points": arguments.get("min_weight"), **arguments}
    return method(**{field.name: given.get(field.name) for field in fields(method)})


def halo_in_eps(method: Method) -> float:
    """How far from a row the rows lie that can change its label within a block.

    It is infinite for a method that needs all the rows at once.
    """
    return getattr(method, "halo_in_eps", math.inf)


def bytes_per_row(method: Method) -> int:
    """The peak of reading and clustering, with room to spare."""
    return getattr(method, "bytes_per_row", 500)

"""Lists the operations. Each is imported when it is first asked for, so that help is quick."""

import ast
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path

from pgdense.errors import ParameterError
from pgdense.spec.declarations import Declaration, operation_name

# A new one goes last, as pgdense.submit takes the parameters in this order.
_CLASSES = (
    "algorithms.dbscan.Dbscan",
    "algorithms.gdbscan.Gdbscan",
    "algorithms.st_dbscan.StDbscan",
    "algorithms.fuzzy_dbscan.FuzzyCoreDbscan",
    "algorithms.fuzzy_dbscan.FuzzyBorderDbscan",
    "algorithms.fuzzy_dbscan.FuzzyDbscan",
    "algorithms.fn_dbscan.FnDbscan",
    "algorithms.soft_dbscan.SoftDbscan",
    "algorithms.fdbscan.Fdbscan",
    "algorithms.optics.Optics",
    "algorithms.hdbscan.Hdbscan",
    "algorithms.hdbscan.EpsHdbscan",
    "algorithms.ao_dbscan.AoDbscan",
    "operations.suggest.Suggest",
    "operations.recut.Recut",
    "operations.assign.Assign",
    "operations.refresh.Refresh",
    "operations.drop.Drop",
    "algorithms.dvbscan.Dvbscan",
    "algorithms.vdbscan.Vdbscan",
    "algorithms.vdbscan.Dmdbscan",
    "algorithms.vmdbscan.Vmdbscan",
    "algorithms.vmdbscan.Vddbscan",
)

_PLACES = {operation_name(path.rpartition(".")[2]): path.rsplit(".", 1) for path in _CLASSES}


class _Declarations(Mapping[str, Declaration]):
    def __getitem__(self, name: str) -> Declaration:
        module, class_name = _PLACES[name]
        return getattr(import_module(f"pgdense.{module}"), class_name).declaration

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)

    def __contains__(self, name: object) -> bool:
        return name in _PLACES


OPERATIONS = _Declarations()


def find(name: str) -> Declaration:
    if name.strip().lower() not in _PLACES:
        raise ParameterError(f"there is no operation {name!r}", f"Use {', '.join(_PLACES)}.")
    return OPERATIONS[name.strip().lower()]


def summary(name: str) -> str:
    """Read an operation's summary from its source, which spares the import of NumPy."""
    module, class_name = _PLACES[name]
    source = Path(__file__).parent.joinpath(*module.split(".")).with_suffix(".py").read_bytes()
    classes = {node.name: node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)}
    return (ast.get_docstring(classes[class_name]) or "").partition("\n")[0]

"""The Reflexion method as a LangGraph. `__init__.pyi` lists the public names."""

import ast as _ast
from importlib import import_module as _import_module
from pathlib import Path as _Path

_MODULES = {
    alias.name: f".{statement.module}"
    for statement in _ast.parse(_Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, _ast.ImportFrom)
    for alias in statement.names
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    """Import each name at its first use, so that `reflexion --help` does not wait for LangGraph."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return list(__all__)

"""Identify an experiment's models, roles and other parts by what they declare.

Data counts by its values, a model by its parameters, and one of our roles by its factory's arguments. The
user's functions, classes and graphs count by their names and their source files.
"""

import hashlib
import inspect
import json
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from datetime import date, timedelta
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import Path, PurePath
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

from reflexion_graph.engine.loop.declaration import declaration_of
from reflexion_graph.engine.runtime.driver import BuiltinRole, MadeBy
from reflexion_graph.engine.user_code import is_users_file
from reflexion_graph.experiments.runner.sources import file_of_module, with_imports
from reflexion_graph.memory.playbook import Playbook

_MAX_DEPTH = 30
# The arguments with which a built-in role reads files or runs a program.
_READING_ARGUMENTS = ("documents", "tests", "folder")


def digest(values: Iterable[Any]) -> str:
    """A hash of JSON values, whatever the order of their keys."""
    hashed = hashlib.sha256()
    for value in values:
        hashed.update(json.dumps(value, sort_keys=True).encode())
    return hashed.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(value: Any) -> str:
    """A hash of what a value declares, which is the same in another process."""
    return Identity(value).hash


@dataclass(frozen=True)
class Named:
    """Stands for the object that the user named as `FILE.py:NAME` or `package.module:NAME`."""

    spelling: str


class Identity:
    """What a value declares about itself.

    Attributes:
        hash: Covers all of that, and the `sources`.
        files: The user's files that define it, and those that they import.
        sources: Their names by their hashes.
        reads_unknown: It has code that is not ours, or names files, so it may read anything as it runs.
        lacks_source: Some of its code is in no file, as in a notebook.
        closures: The functions in it that were made with values which they do not show.
        graphs: The graphs in it, which do not show what they were built with either.
    """

    def __init__(self, value: Any) -> None:
        self._files: set[Path] = set()
        self.closures: list[FunctionType] = []
        self.graphs: list[object] = []
        self.reads_unknown = self.lacks_source = False
        self._seen: dict[int, tuple[int, Any]] = {}  # Each object is held, so that no other gets its id.
        described = self._describe(value, 0)
        self.files = with_imports(self._files)
        self.sources = {file_digest(file)[:16]: file.name for file in sorted(self.files)}
        self.hash = digest([described, sorted(self.sources)])

    def _describe(self, value: Any, depth: int) -> Any:
        """The value as JSON."""
        if isinstance(value, str | bytes | Number | None | date | timedelta | Enum):
            return repr(value)
        if depth > _MAX_DEPTH:
            self._note_hidden_values()
            return None
        if isinstance(value, Mapping):
            return [self._describe(item, depth + 1) for item in value.items()]
        if isinstance(value, list | tuple):
            return [self._describe(each, depth + 1) for each in value]
        if isinstance(value, set | frozenset):
            return [self._describe(each, depth + 1) for each in sorted(value, key=_stable_repr)]
        if id(value) in self._seen:
            return {"same as": self._seen[id(value)][0]}
        self._seen[id(value)] = len(self._seen), value
        return self._describe(self._declared(value), depth + 1)

    def _declared(self, value: Any) -> Any:
        """The values that an object was made from, as far as it shows them."""
        if isinstance(value, BuiltinRole) and value.made_by:
            return self._built_in_role(value.made_by)
        if isinstance(value, BaseChatModel):
            self._note_file(file_of_module(type(value).__module__))
            return value.asdict()
        if isinstance(value, Playbook):
            return value.hash, value.examples and value.examples.searched_with
        if isinstance(value, Named):
            place, _, name = value.spelling.rpartition(":")
            self._note_file(Path(place) if Path(place).is_file() else file_of_module(place))
            return name
        if isinstance(value, PurePath):
            self.reads_unknown = True
            return str(value)
        if isinstance(value, re.Pattern):
            return value.pattern, value.flags
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, BuiltinFunctionType) and inspect.ismodule(value.__self__):
            return value.__qualname__
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, CompiledStateGraph):
            return self._graph(value)
        return self._instance(value)

    def _built_in_role(self, made_by: MadeBy) -> Any:
        factory, given = made_by
        defaults = {name: each.default for name, each in inspect.signature(factory).parameters.items()}
        arguments = defaults | given
        self.reads_unknown |= any(arguments.get(name) is not None for name in _READING_ARGUMENTS)
        # Without the defaults, so that a factory can gain an argument.
        changed = {name: value for name, value in arguments.items() if value is not defaults.get(name)}
        return factory.__name__, changed

    def _function(self, function: FunctionType) -> Any:
        code = function.__code__
        if _is_ours(function) and not code.co_freevars:
            return function.__qualname__
        self.reads_unknown = True
        self._note_file(Path(code.co_filename))
        decorated = getattr(function, "__wrapped__", None)
        if code.co_freevars:
            self._note_hidden_values()
            if decorated is None:
                self.closures.append(function)
        # Lambdas have one name, so their place in the file tells them apart.
        place = list(code.co_positions()) if code.co_name == "<lambda>" else code.co_firstlineno
        return function.__qualname__, place, function.__defaults__, function.__kwdefaults__, decorated

    def _class(self, kind: type) -> Any:
        if kind.__module__ == "builtins" or _is_ours(kind):
            return kind.__qualname__
        self.reads_unknown = True
        file = file_of_module(kind.__module__)
        self._note_file(file)
        self.lacks_source |= kind.__module__ == "__main__" and file is None
        if "<locals>" in kind.__qualname__:  # Like a closure, it may hold its maker's arguments.
            self._note_hidden_values()
        return kind.__qualname__, _stable_repr(kind.model_fields) if issubclass(kind, BaseModel) else None

    def _graph(self, graph: CompiledStateGraph[Any, Any, Any, Any]) -> Any:
        self.graphs.append(graph)
        declaration = declaration_of(graph)
        arguments = declaration and {**declaration.loop.arguments, "log": None}
        self._note_hidden_values()
        return self._variables(graph), graph.name, list(graph.nodes), graph.builder.edges, arguments

    def _variables(self, value: Any) -> set[str]:
        """A graph has no qualified name of its own. These are its names in the user's modules."""
        found = set()
        for module in list(sys.modules):
            if file := file_of_module(module):
                names = {name for name, each in vars(sys.modules[module]).copy().items() if each is value}
                if names and is_users_file(file):
                    self._note_file(file)
                    found |= names
        return found

    def _instance(self, value: Any) -> Any:
        kind = type(value)
        if is_dataclass(value):
            return kind, {each.name: getattr(value, each.name, None) for each in fields(value)}
        if isinstance(value, BaseModel):
            return kind, dict(value)
        file = file_of_module(kind.__module__)
        is_users = kind.__module__ == "__main__" or (file and is_users_file(file))
        attributes = getattr(value, "__dict__", None) if is_users else None
        self._note_hidden_values()
        return kind, attributes, getattr(value, "__wrapped__", None)

    def _note_hidden_values(self) -> None:
        """What an object does not show may have been set by the script that is running."""
        self.reads_unknown = True
        self._note_file(file_of_module("__main__"))

    def _note_file(self, file: Path | None) -> None:
        if file is None or not is_users_file(file) or str(file).startswith("<frozen"):
            return
        self.reads_unknown = True
        if file.is_file():
            self._files.add(file.resolve())
        else:
            self.lacks_source = True


def _is_ours(value: Any) -> bool:
    return str(value.__module__).startswith("reflexion_graph.")


def _stable_repr(value: Any) -> str:
    return re.sub(r" at 0x\w+", "", repr(value))

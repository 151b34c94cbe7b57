"""Hashes that tell whether a benchmark's tasks, prompts or roles have changed."""

import dis
import hashlib
import inspect
import json
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, timedelta
from enum import Enum
from functools import partial
from importlib.util import find_spec
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

MAX_DEPTH = 40

_VALUES = str | bytes | Number | None | PurePath | date | timedelta | Enum
_LIBRARIES = (
    str(Path(__file__).parents[2]),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)


def digest(values: Iterable[Any]) -> str:
    """Of JSON values."""
    hashed = hashlib.sha256()
    for value in values:
        hashed.update(json.dumps(value, sort_keys=True).encode())
    return hashed.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(value: Any) -> str:
    """Of a role or any other object: the user's code in it, and all the code and values that this names.

    It is the same in another process, and after an edit of comments or of unrelated code. Of libraries
    it covers only the arguments that they were given.
    """
    return digest(_describe(value, {}, 0))[:16]


def _describe(value: Any, seen: dict[int, Any], depth: int) -> Iterator[str]:
    if isinstance(value, _VALUES):
        yield repr(value)
        return
    yield type(value).__name__
    if (id(value) in seen and not isinstance(value, tuple)) or depth > MAX_DEPTH:
        return
    seen[id(value)] = value  # Held, so that no other object gets its id.
    for part in _parts(value):
        yield from _describe(part, seen, depth + 1)


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, re.Pattern):
        return value.pattern, value.flags
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, BaseChatModel):
        return value._llm_type, dict(value._identifying_params)
    if isinstance(value, BaseMessage):  # Its id is random.
        return [value.content]
    if isinstance(value, CompiledStateGraph):
        return [(name, node.runnable) for name, node in value.builder.nodes.items()]
    if isinstance(value, staticmethod | classmethod) or hasattr(type(value), "cache_info"):
        return [value.__wrapped__]
    if isinstance(value, property):
        return [value.fget]
    return _object_parts(value)


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield function.__qualname__, function.__defaults__, function.__kwdefaults__
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is still empty.
            yield cell.cell_contents
    if not _is_users_file(function.__code__.co_filename):
        return
    yield function.__code__
    instructions = list(_instructions(function.__code__))
    names = dict.fromkeys(each.argval for each in instructions if each.opcode in dis.hasname)
    for each in instructions:
        if each.opname == "LOAD_GLOBAL" and each.argval in function.__globals__:
            yield from _used(function.__globals__[each.argval], names)
        elif each.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError, OSError):
                if (spec := find_spec(each.argval)) and spec.origin and _is_users_file(spec.origin):
                    yield file_digest(Path(spec.origin))


def _used(value: Any, names: Mapping[str, None]) -> Iterator[Any]:
    """A global. Of one of the user's modules, the members that the function names."""
    if not isinstance(value, ModuleType):
        yield value
    elif _is_users_file(getattr(value, "__file__", None) or next(iter(getattr(value, "__path__", [])), None)):
        for name in names:
            if name in vars(value):
                yield from _used(vars(value)[name], {each: None for each in names if each != name})


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _class_parts(kind: type) -> Iterator[Any]:
    yield kind.__qualname__
    if not _is_users_class(kind):
        return
    yield kind.__bases__, re.sub(r" at 0x\w+", "", repr(inspect.get_annotations(kind)))
    yield {
        name: member
        for name, member in vars(kind).items()
        if not name.startswith(("__", "_abc")) or name in ("__call__", "__init__", "__post_init__")
    }


def _object_parts(value: Any) -> Iterator[Any]:
    """A library's object counts only if it is made of settings, unlike a client or a connection."""
    own = _is_users_class(type(value))
    attributes = getattr(value, "__dict__", {})
    if is_dataclass(value):
        attributes = {each.name: getattr(value, each.name, None) for each in fields(value)}
    yield type(value)
    known = type(value).__module__.startswith(("reflexion_graph.", "langchain.agents."))
    if own or known or is_dataclass(value) or isinstance(value, Runnable | BaseModel):
        yield {name: each for name, each in attributes.items() if own or not name.startswith("_")}


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return kind.__module__ == "__main__" or _is_users_file(getattr(module, "__file__", None))


def _is_users_file(path: str | None) -> bool:
    if not path or path.startswith((*_LIBRARIES, "<frozen")) or path in ("built-in", "frozen"):
        return False
    return not {"site-packages", "dist-packages"} & set(Path(path).parts)

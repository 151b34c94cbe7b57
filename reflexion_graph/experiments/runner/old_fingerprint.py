"""Fingerprints as version 0.1.0 made them, so that its folders still resume.

They also covered the names of our own roles' inner functions, and the variables that those hold. A role
that is rewritten must therefore be described here as it was. A test has the fingerprints of them all.
"""

import inspect
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

from reflexion_graph.experiments.runner.fingerprint import digest
from reflexion_graph.experiments.runner.inspection import (
    VALUES,
    code_and_globals,
    is_users_class,
    is_users_file,
    members_of,
)

MAX_DEPTH = 40


def old_fingerprint(value: Any) -> str:
    return digest(_describe(value, {}, 0))[:16]


def _describe(value: Any, seen: dict[int, Any], depth: int) -> Iterator[str]:
    if isinstance(value, VALUES):
        yield repr(value)
        return
    yield type(value).__name__
    if (id(value) in seen and not isinstance(value, tuple)) or depth > MAX_DEPTH:
        return
    seen[id(value)] = value
    for part in _parts(value):
        yield from _describe(part, seen, depth + 1)


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(old_fingerprint, value))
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
    if isinstance(value, BaseMessage):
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
        with suppress(ValueError):
            yield cell.cell_contents
    if is_users_file(function.__code__.co_filename):
        yield from code_and_globals(function)


def _class_parts(kind: type) -> Iterator[Any]:
    yield kind.__qualname__
    if is_users_class(kind):
        yield kind.__bases__, re.sub(r" at 0x\w+", "", repr(inspect.get_annotations(kind)))
        yield members_of(kind)


def _object_parts(value: Any) -> Iterator[Any]:
    own = is_users_class(type(value))
    attributes = getattr(value, "__dict__", {})
    if is_dataclass(value):
        attributes = {each.name: getattr(value, each.name, None) for each in fields(value)}
    yield type(value)
    known = type(value).__module__.startswith(("reflexion_graph.", "langchain.agents."))
    if own or known or is_dataclass(value) or isinstance(value, Runnable | BaseModel):
        yield {name: each for name, each in attributes.items() if own or not name.startswith("_")}

"""Fingerprints as version 0.1.0 made them, so that its folders still resume. This must never change.

They covered the inner functions of our own roles, and the variables that those held. So a role that has
been rewritten since is described here as it was then, from the arguments of its factory.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

from reflexion_graph.evaluators.criteria import read_criteria
from reflexion_graph.experiments.runner.fingerprint import digest
from reflexion_graph.experiments.runner.inspection import (
    VALUES,
    code_and_globals,
    is_users_class,
    is_users_file,
    members_of,
)
from reflexion_graph.runtime.driver import BuiltinRole
from reflexion_graph.validation.adapters import as_evaluator

MAX_DEPTH = 40


@dataclass(eq=False)
class Former:
    """An object of ours, as it was."""

    kind: str
    parts: list[Any]


def old_fingerprint(value: Any) -> str:
    return digest(_describe(value, {}, 0))[:16]


def _describe(value: Any, seen: dict[int, Any], depth: int) -> Iterator[str]:
    if isinstance(value, VALUES):
        yield repr(value)
        return
    yield value.kind if isinstance(value, Former) else type(value).__name__
    if (id(value) in seen and not isinstance(value, tuple)) or depth > MAX_DEPTH:
        return
    seen[id(value)] = value
    for part in _parts(value):
        yield from _describe(part, seen, depth + 1)


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, Former):
        return value.parts
    if isinstance(value, BuiltinRole):
        return _role_parts(value)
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


def _role_parts(role: BuiltinRole[Any, Any]) -> list[Any]:
    attributes = {
        name: vars(role)[name] for name in ("work", "prepare", "foreign", "graph") if name in vars(role)
    }
    factory, arguments = role.made_by or (None, {})
    if factory and factory.__name__ in _FORMER_ROLES:
        with suppress(TypeError):  # It has an argument that is newer, and so it has changed anyway.
            attributes |= _FORMER_ROLES[factory.__name__](**arguments)
    return [type(role), attributes]


def _function(name: str, *held: Any) -> Former:
    """A function with the variables that it held, which Python sorts by their names."""
    return Former("function", [(name.replace(".", ".<locals>."), None, None), *held])


_MODEL_CACHE = Former("type", ["ModelCache"])


def _with_model(role: dict[str, Any], model: Any) -> dict[str, Any]:
    if model is None:
        return role
    inner = Former("BuiltinRole", [BuiltinRole, {**role, "foreign": False}])
    redirected = _function("with_model.redirected", model, Former("ModelCache", [_MODEL_CACHE, {}]))
    return {
        "work": _function("with_model.evaluate", inner, redirected),
        "prepare": _function("with_model.prepare", inner, redirected),
    }


def _judge(rubric: Any = None, model: Any = None) -> dict[str, Any]:
    criteria_for = _function("judge.criteria_for", None if rubric is None else read_criteria(rubric))
    prepare = _function("judge.prepare", criteria_for) if rubric is None else None
    return _with_model({"work": _function("judge.evaluate", criteria_for), "prepare": prepare}, model)


def _all_of(evaluators: tuple[Any, ...]) -> dict[str, Any]:
    members = [as_evaluator(each) for each in evaluators]
    return {
        "work": _function("all_of.evaluate", evaluators, members),
        "prepare": _function("all_of.prepare", members),
    }


_FORMER_ROLES: dict[str, Callable[..., dict[str, Any]]] = {"judge": _judge, "all_of": _all_of}

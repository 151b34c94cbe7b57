"""Look into a user's role or agent: the code in it, and all the code and values that this names.

Of a library it follows only what the library was given, and of our own roles only the factory's arguments.
"""

import copyreg
import dis
import hashlib
import inspect
import logging
import re
import sys
import sysconfig
import threading
import typing
import weakref
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, fields, is_dataclass, replace
from datetime import date, timedelta
from enum import Enum
from functools import cached_property, partial
from importlib.util import find_spec
from numbers import Number
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeVar

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.store.base import BaseStore
from pydantic import BaseModel, TypeAdapter

from reflexion_graph.engine.runtime.driver import BuiltinRole
from reflexion_graph.engine.runtime.wiring import Node
from reflexion_graph.middleware import ReflexionMiddleware

T = TypeVar("T")

VALUES = str | bytes | Number | None | PurePath | date | timedelta | Enum
# These hold no setting that decides a result, or only what was put there while running.
_MACHINERY = (
    *(logging.Logger, ContextVar, weakref.ref, threading.local, threading.Event, threading.Thread),
    *(BaseCallbackHandler, BaseCheckpointSaver, BaseStore),
)
_LIBRARIES = (
    str(Path(__file__).parents[2]),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)
_READS_REFERENCE = {"reference", "reference_outputs", "show_reference", "exact_match", "f1"}


class Opaque(NamedTuple):
    """Stands for an object that does not tell what it holds."""

    kind: str


@dataclass(frozen=True)
class Factory:
    """Stands for one of our public factories, which is known by its name alone."""

    name: str
    module: str


def walk(root: Any) -> Iterator[tuple[Any, list[Any] | int]]:
    """Every object that `root` is made of, the nearest first.

    Each comes with its parts or, if it has come before, with its position among those that have parts.
    """
    seen: dict[int, tuple[int, Any]] = {}  # Each object is held, so that no other gets its id.
    queue = deque([root])
    while queue:
        value = queue.popleft()
        if isinstance(value, VALUES):
            yield value, []
        elif id(value) in seen:
            yield value, seen[id(value)][0]
        else:
            if not isinstance(value, tuple):  # Python may or may not share equal ones.
                seen[id(value)] = len(seen), value
            parts = list(_parts(value))
            queue.extend(parts)
            yield value, parts


def find_all(root: Any, kind: type[T] | tuple[type[T], ...], *, first: str | None = None) -> list[T]:
    """The objects of this kind that `root` is made of, the nearest first, or those in the node `first`."""
    graph = getattr(root, "graph", root) if isinstance(root, BuiltinRole) else root
    node = graph.builder.nodes.get(first or "") if isinstance(graph, CompiledStateGraph) else None
    found = [
        value
        for start in (node and node.runnable, root)
        for value, _ in walk(start)
        if isinstance(value, kind)
    ]
    return list({id(value): value for value in found}.values())


def prompt_folders_of(root: Any) -> set[str]:
    """The folders of built-in prompts that our roles in `root` use, besides the loop's."""
    folders = set()
    for factory in find_all(root, Factory):
        _, package, *inside = factory.module.split(".")
        if package == "tasks":
            folders.add(inside[0])
        if package == "evaluators" or inside[:1] in (["writing"], ["games"]):
            folders.add("judge")
    return folders


def reads_reference(evaluator: Any) -> bool:
    """Whether an evaluator's code or prompt names the task's right answer."""
    for value, _ in walk(evaluator):
        if isinstance(value, FunctionType) and not is_ours(value):
            names = {*value.__code__.co_names, *inspect.signature(value).parameters}
            if names & {"reference", "reference_outputs"}:
                return True
        elif isinstance(value, str) and (value in _READS_REFERENCE or "{reference" in value):
            return True
    return False


def attributes_read(root: Any) -> set[str]:
    """The names of the attributes that the user's code in `root` reads."""
    return {
        instruction.argval
        for function in find_all(root, FunctionType)
        if is_users_file(function.__code__.co_filename) or function is root
        for instruction in _instructions(function.__code__)
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD")
    }


def is_ours(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).startswith("reflexion_graph.")


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, set | frozenset):
        return sorted(value, key=lambda each: re.sub(r" at 0x\w+", "", repr(each)))
    if isinstance(value, re.Pattern):
        return value.pattern, value.flags
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, BuiltinFunctionType):
        return value.__qualname__, value.__self__
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, type):
        return _class_parts(value)
    if typing.get_origin(value):
        return typing.get_origin(value), typing.get_args(value)
    if isinstance(value, staticmethod | classmethod) or hasattr(type(value), "cache_info"):
        return [value.__wrapped__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, cached_property):
        return [value.func]
    return _agent_parts(value) or _object_parts(value)


def _agent_parts(value: Any) -> list[Any] | None:
    """The parts of the things that agents and evaluators are built from. `None` for any other object."""
    if isinstance(value, Factory):
        return [value.name]
    if isinstance(value, BaseChatModel):
        return [value._llm_type, dict(value._identifying_params)]
    if isinstance(value, TypeAdapter):
        return [value._type, value._config]
    if type(value).__module__ == "jsonschema.validators":
        return [getattr(value, "schema", None)]
    if isinstance(value, BaseMessage):  # Its id is random.
        return [value.content]
    if isinstance(value, CompiledStateGraph):
        builder = value.builder
        nodes = [(name, node.runnable) for name, node in builder.nodes.items()]
        routes = [branch.path for branches in builder.branches.values() for branch in branches.values()]
        return [*nodes, builder.edges, routes]
    if isinstance(value, ToolNode):
        return [value.tools_by_name, value._wrap_tool_call, value._awrap_tool_call]
    if isinstance(value, ReflexionMiddleware):
        return [_without_defaults(ReflexionMiddleware, {**value.options.loop.arguments, "log": None})]
    if isinstance(value, Node) and value.loop:
        return [replace(value.loop.config, log=None)]
    if isinstance(value, BuiltinRole) and (made_by := value.made_by):
        factory, arguments = made_by
        named = Factory(factory.__name__, factory.__module__)
        return [named, _without_defaults(factory, _with_files_read(arguments))]
    return None


def _without_defaults(factory: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """So that a factory can gain an argument."""
    parameters = inspect.signature(factory).parameters
    return {
        name: value
        for name, value in arguments.items()
        if not (isinstance(value, VALUES) and name in parameters and value == parameters[name].default)
    }


def _with_files_read(arguments: Mapping[str, Any]) -> dict[str, Any]:
    read = dict(arguments)
    with suppress(OSError, TypeError, KeyError):
        read["playbook"] = Path(read["playbook"]).read_bytes()
    return read


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield function.__qualname__, function.__defaults__, function.__kwdefaults__
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is still empty.
            yield cell.cell_contents
    if is_users_file(function.__code__.co_filename):
        yield from code_and_globals(function)


def code_and_globals(function: FunctionType) -> Iterator[Any]:
    """A function's code, the globals that it names, and the user's files that it imports as it runs."""
    yield function.__code__
    instructions = list(_instructions(function.__code__))
    names = dict.fromkeys(each.argval for each in instructions if each.opcode in dis.hasname)
    for each in instructions:
        if each.opname == "LOAD_GLOBAL" and each.argval in function.__globals__:
            yield from _used(function.__globals__[each.argval], names)
        elif each.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError, OSError):
                if (spec := find_spec(each.argval)) and spec.origin and is_users_file(spec.origin):
                    yield hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest()


def _used(value: Any, names: Mapping[str, None]) -> Iterator[Any]:
    """A global. Of one of the user's modules, the members that the function names."""
    if not isinstance(value, ModuleType):
        yield value
    elif is_users_file(getattr(value, "__file__", None) or next(iter(getattr(value, "__path__", [])), None)):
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
    if issubclass(kind, BaseModel) and not kind.__module__.startswith(("langchain.", "langgraph")):
        yield {name: dict(field.__repr_args__()) for name, field in kind.model_fields.items()}
        yield kind.model_config
    if not is_users_class(kind):
        return
    try:
        yield typing.get_type_hints(kind, include_extras=True)
    except (NameError, TypeError):  # It names something that is local to a function.
        yield inspect.get_annotations(kind)
    yield kind.__bases__, members_of(kind)
    if is_dataclass(kind):
        yield [(each.default, each.default_factory) for each in fields(kind)]


def members_of(kind: type) -> dict[str, Any]:
    return {
        name: member
        for name, member in vars(kind).items()
        if not name.startswith(("__", "_abc")) or name in ("__call__", "__init__", "__post_init__")
    }


def _object_parts(value: Any) -> Iterator[Any]:
    kind = type(value)
    yield kind
    is_settings = is_dataclass(value) or isinstance(value, Runnable | BaseModel)
    if is_users_class(kind):
        yield _attributes(value)
    elif is_settings or kind.__module__.startswith(("reflexion_graph.", "langchain.agents.")):
        public = {name: each for name, each in _attributes(value).items() if not name.startswith("_")}
        # Without the empty ones, so that a class of ours can gain a field.
        yield {name: each for name, each in public.items() if each is not None}
    elif not _is_service(value):
        yield from _as_pickled(value)


def _attributes(value: Any) -> dict[str, Any]:
    if is_dataclass(value):
        return {each.name: getattr(value, each.name, None) for each in fields(value)}
    slots = {name: getattr(value, name, None) for name in copyreg._slotnames(type(value))}  # type: ignore[attr-defined]
    slots.pop("__pydantic_fields_set__", None)
    return {**getattr(value, "__dict__", {}), **slots}


def _is_service(value: Any) -> bool:
    """A client, a connection, a file or a lock. What a role reads through one is not part of the role."""
    if isinstance(value, Generator):
        return False
    ends = ("close", "aclose", "dispose", "__exit__", "__aexit__")
    return isinstance(value, _MACHINERY) or any(hasattr(type(value), name) for name in ends)


def _as_pickled(value: Any) -> Iterator[Any]:
    """What `pickle` would store of a library's object, such as an array's shape and bytes."""
    if isinstance(value, Mapping):
        yield dict(value)
        return
    if inspect.isgetsetdescriptor(value) or inspect.ismemberdescriptor(value):
        return
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:
        yield Opaque(type(value).__name__)
        return
    if isinstance(reduced, str):  # It is stored by its name.
        yield reduced
    else:
        yield from reduced[:3]
        yield from (list(items) for items in reduced[3:5] if items)


def is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return kind.__module__ == "__main__" or is_users_file(getattr(module, "__file__", None))


def is_users_file(path: str | None) -> bool:
    if not path or path.startswith((*_LIBRARIES, "<frozen")) or path in ("built-in", "frozen"):
        return False
    return not {"site-packages", "dist-packages"} & set(Path(path).parts)

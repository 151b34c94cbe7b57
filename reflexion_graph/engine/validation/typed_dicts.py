"""Rewrite a TypedDict so that Pydantic reads it as its author meant it.

Before Python 3.12, Pydantic refuses `typing.TypedDict`. It also ignores LangChain's way to describe a key,
`Annotated[type, default, "description"]`. LangChain's own converter is of no use here: it only writes a
schema, and makes every key without a default required.
"""

import types
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin

import typing_extensions
from pydantic import Field

_KEPT_ATTRIBUTES = ("__doc__", "__module__", "__pydantic_config__", "__closed__", "__extra_items__")
_DEFAULTS = (types.EllipsisType, types.NoneType, str, int, float, list, dict)


def for_pydantic(kind: Any, rewritten: dict[Any, Any] | None = None) -> Any:
    """The type, with each TypedDict in it rewritten. `rewritten` lets one refer to itself."""
    rewritten = {} if rewritten is None else rewritten
    if typing_extensions.is_typeddict(kind):
        return rewritten.get(kind) or _rewrite(kind, rewritten)
    arguments = get_args(kind)
    converted = tuple(for_pydantic(each, rewritten) for each in arguments)
    if converted == arguments:
        return kind
    origin: Any = Union if get_origin(kind) is types.UnionType else get_origin(kind)
    return origin[converted[0] if len(converted) == 1 else converted]


def _rewrite(kind: Any, rewritten: dict[Any, Any]) -> Any:
    hints = typing_extensions.get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
    make: Any = typing_extensions.TypedDict
    rewritten[kind] = made = make(kind.__name__, dict.fromkeys(hints, Any), total=False)
    for name in _KEPT_ATTRIBUTES:
        if hasattr(kind, name):
            setattr(made, name, getattr(kind, name))
    made.__annotations__ = {
        key: _key_type(hint, key in kind.__required_keys__, rewritten) for key, hint in hints.items()
    }
    return made


def _key_type(hint: Any, is_required: bool, rewritten: dict[Any, Any]) -> Any:
    metadata: list[Any] = []
    while get_origin(hint) in (Annotated, Required, NotRequired):
        if get_origin(hint) is not Annotated:
            is_required = get_origin(hint) is Required
        hint, *more = get_args(hint)
        metadata += more
    match metadata:
        case [str(description)]:
            metadata = [Field(description=description)]
        case [default, str(description)] if isinstance(default, _DEFAULTS):
            is_required = is_required and default is ...
            # As in LangChain, the default is shown to the model and never filled in.
            shown: Any = None if default in (..., None) else {"default": default}
            metadata = [Field(description=description, json_schema_extra=shown)]
        case [None]:
            is_required = False
    hint = for_pydantic(hint, rewritten)
    qualifier: Any = Required if is_required else NotRequired
    return qualifier[Annotated[hint, *metadata] if metadata else hint]

"""Check a user's JSON schema, and the values that should fit it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from reflexion_graph.engine.text import clip

MAX_PROBLEMS = 20
PROBLEM_LIMIT = 500  # Characters. A message may quote the whole value.

Location: TypeAlias = tuple[str | int, ...]  # The keys and positions that lead to a part of a value.
Problem: TypeAlias = tuple[Location, str]

_EXAMPLE = '{"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}'


def validator_for(schema: Mapping[str, Any], name: str) -> Any:
    """jsonschema's validator, which fetches no `$ref`.

    Raises `ValueError`, starting with `name`, for a schema that would fail later or check nothing.
    """
    from jsonschema import SchemaError, validators
    from referencing import Registry

    schema = dict(schema)
    try:
        json.dumps(schema)
        kind = validators.validator_for(schema)
        kind.check_schema(schema)
        _check_keywords(schema, kind.VALIDATORS.keys() - {"format"})
        SchemaTree(schema).check_references()
    except (SchemaError, AttributeError, TypeError, ValueError) as error:
        reason = error.message if isinstance(error, SchemaError) else error
        raise ValueError(f"{name} is not a valid JSON schema: {reason}. Write it as {_EXAMPLE}.") from None
    return kind(schema, registry=Registry())


class SchemaTree:
    """Follows a schema's references, for the checks that JSON Schema itself does not make."""

    def __init__(self, schema: dict[str, Any]) -> None:
        from referencing import Registry, Resource
        from referencing.jsonschema import DRAFT202012

        self._root = Resource.from_contents(schema, DRAFT202012)
        self._resolver = Registry().resolver_with_root(self._root)

    def check_references(self) -> None:
        """Raise `ValueError` for a `$ref` that points nowhere, or in a circle."""
        self._check_references(self._root, self._resolver)

    def misnamed_keys(self, value: Any, *, are_dropped: bool) -> list[Problem]:
        """The keys that the schema allows only by its silence, where they stand in place of its own.

        Args:
            value: A value that is otherwise valid, such as `{"Contact": {...}}` if all keys are optional.
            are_dropped: Unknown keys will be lost, so they count as soon as any known key is missing.
                Otherwise they count only if all are.
        """
        return list(self._misnamed([self._root.contents], value, (), are_dropped))

    def _check_references(self, resource: Any, resolver: Any) -> None:
        reference = resource.contents.get("$ref") if isinstance(resource.contents, dict) else None
        if reference and "//json-schema.org/" not in reference:  # jsonschema brings those with it.
            target = _target(reference, resolver)
            if not isinstance(target, dict | bool):
                raise ValueError(f"its $ref {reference!r} points to nothing in the schema")
            if any(each is resource.contents for each in self._options([target])):
                raise ValueError(f"its $ref {reference!r} leads back to itself")
        for part in resource.subresources():
            self._check_references(part, resolver.in_subresource(part))

    def _misnamed(self, schemas: list[Any], value: Any, at: Location, are_dropped: bool) -> Iterator[Problem]:
        if not (schemas and isinstance(value, dict | list)):
            return
        options = self._options(schemas)
        if isinstance(value, list):
            items = [each["items"] for each in options if "items" in each]
            for position, item in enumerate(value):
                yield from self._misnamed(items, item, (*at, position), are_dropped)
            return
        declared = [each["properties"] for each in options if each.get("properties")]
        others = [each["additionalProperties"] for each in options if each.get("additionalProperties")]
        known = dict.fromkeys(key for keys in declared for key in keys)
        if are_dropped:
            lacks_keys = all(keys.keys() - value.keys() for keys in declared)
        else:
            lacks_keys = known.keys().isdisjoint(value)
        is_open = not declared or others or any("patternProperties" in each for each in options)
        for key, part in value.items():
            if key not in known and lacks_keys and not is_open:
                yield (*at, key), f"This key is not in the schema. Use these: {', '.join(known)}"
            inner = [keys[key] for keys in declared if key in keys] or others
            yield from self._misnamed(inner, part, (*at, key), are_dropped)

    def _options(self, schemas: list[Any]) -> list[dict[str, Any]]:
        """These schemas, and all that they refer to or combine."""
        options: dict[int, dict[str, Any]] = {}
        waiting = list(schemas)
        while waiting:
            schema = waiting.pop()
            if isinstance(schema, dict) and id(schema) not in options:
                options[id(schema)] = schema
                waiting += [each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, [])]
                waiting += [schema.get("then"), schema.get("else")]
                if "$ref" in schema:
                    waiting.append(_target(schema["$ref"], self._resolver))
        return list(options.values())


def problems_of(validator: Any, value: Any) -> list[Problem]:
    """Where a value does not fit a validator's schema."""
    try:
        return [(tuple(each.absolute_path), each.message) for each in validator.iter_errors(value)]
    except RecursionError:
        return [((), "It is nested too deeply.")]


def listed_problems(problems: list[Problem]) -> str:
    """A line of feedback for each of the first problems."""
    return "\n".join(
        f"- {'.'.join(map(str, location)) or 'the reply'}: {clip(problem, PROBLEM_LIMIT)}"
        for location, problem in problems[:MAX_PROBLEMS]
    )


def _check_keywords(schema: dict[str, Any], checking: set[str]) -> None:
    """JSON Schema ignores a keyword that it does not know, so `{"name": "string"}` would allow anything."""
    used = checking & schema.keys()
    if schema and not used:
        raise ValueError(f"none of its keys ({', '.join(schema)}) checks anything")
    for key, value in schema.items():
        is_stray = isinstance(value, dict) and not key.startswith(("$", "x-", "definitions", "default"))
        if is_stray and used == {"type"}:
            raise ValueError(f"{key!r} is not a keyword")


def _target(reference: str, resolver: Any) -> Any:
    from referencing.exceptions import Unresolvable

    try:
        return resolver.lookup(reference).contents
    except Unresolvable:
        return None

"""`response_format`: find the JSON in a reply, and validate it."""

import json
import re
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import typing_extensions
from langgraph.channels import LastValue
from pydantic import PydanticUserError, TypeAdapter, ValidationError

MAX_PROBLEMS = 20

_OPENERS = {"object": r'\{\s*["}]', "array": r'\[\s*[-\d"\[\]{tfn]'}


class InvalidOutput(ValueError):
    """The reply does not validate. The message names the fields."""


class ResponseFormat:
    """A Pydantic model, a dataclass, a TypedDict or a JSON schema."""

    def __init__(self, given: Any) -> None:
        self.given = given
        self._adapter: TypeAdapter[Any] | None = None
        if isinstance(given, Mapping):
            from jsonschema import SchemaError, validators
            from referencing import Registry

            self.schema, kind = dict(given), validators.validator_for(given)
            try:
                kind.check_schema(self.schema)
            except SchemaError as error:
                raise ValueError(f"response_format is not a valid JSON schema: {error.message}") from None
            self._validator = kind(self.schema, registry=Registry())  # With this, no `$ref` is fetched.
            return
        try:
            self._adapter = TypeAdapter(_for_pydantic(given))
            self.schema = self._adapter.json_schema()
        except (PydanticUserError, TypeError) as error:
            raise ValueError(
                f"response_format must be a Pydantic model, dataclass, TypedDict or JSON schema, "
                f"not {given!r:.100}."
            ) from error

    def parse(self, reply: str) -> Any:
        return self._validate(self.find(reply))

    def find(self, reply: str) -> str:
        """The last JSON value in the reply that validates, so that prose or a code fence does no harm."""
        problem = None
        for text in reversed(list(self._candidates(reply))[-MAX_PROBLEMS:] or [reply]):
            try:
                self._validate(text)
                return text
            except InvalidOutput as error:
                problem = problem or error
        raise problem or InvalidOutput()

    def _candidates(self, reply: str) -> Iterator[str]:
        kind, at = str(self.schema.get("type")), 0
        if kind in ("string", "number", "integer", "boolean"):
            return
        opener = re.compile(_OPENERS.get(kind) or "|".join(_OPENERS.values()))
        while start := opener.search(reply, at):
            try:
                at = json.JSONDecoder().raw_decode(reply, start.start())[1]
            except (ValueError, RecursionError):  # What is nested in broken JSON is not the answer.
                at = len(reply)
            yield reply[start.start() : at]

    def _validate(self, text: str) -> Any:
        try:
            if self._adapter:
                return self._adapter.validate_json(text)
            value = json.loads(text)
            problems = [
                (tuple(each.absolute_path), each.message) for each in self._validator.iter_errors(value)
            ]
        except ValidationError as error:
            problems = [(each["loc"], each["msg"]) for each in error.errors()]
        except (ValueError, RecursionError) as error:
            problems = [((), f"Invalid JSON: {error}")]
        if not problems:
            return value
        lines = [f"- {'.'.join(map(str, path)) or 'the reply'}: {problem}" for path, problem in problems]
        raise InvalidOutput("\n".join(lines[:MAX_PROBLEMS]))

    def state_schema(self) -> type[Any]:
        """The key `structured_response`. A checkpoint holds its JSON text, and a reader gets the object."""
        validate = self._validate

        class Validated(LastValue[Any]):
            def get(self) -> Any:
                return validate(value) if isinstance(value := super().get(), str) else value

        make: Any = typing_extensions.TypedDict
        return make("Structured", {"structured_response": Annotated[Any, Validated]})  # type: ignore[no-any-return]


def _for_pydantic(kind: Any) -> Any:
    """Before Python 3.12, Pydantic takes only the TypedDict of typing_extensions."""
    if typing.is_typeddict(kind):
        keys = {
            key: _for_pydantic(each) for key, each in typing.get_type_hints(kind, include_extras=True).items()
        }
        make: Any = typing_extensions.TypedDict
        return make(kind.__name__, keys, total=kind.__total__)
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if (converted := tuple(map(_for_pydantic, arguments))) == arguments:
        return kind
    return (typing.Union if origin is types.UnionType else origin)[
        converted[0] if len(converted) == 1 else converted
    ]

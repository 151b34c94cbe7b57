"""`response_format`: validate the JSON of a reply, once, and keep what was accepted."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, get_origin

import typing_extensions
from langgraph.channels import LastValue
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from reflexion_graph.engine.storage.upgrades import last_valid_json
from reflexion_graph.engine.validation.json_reply import UnreadableReply, all_json, find_json
from reflexion_graph.engine.validation.schemas import (
    Problem,
    SchemaTree,
    listed_problems,
    problems_of,
    validator_for,
)
from reflexion_graph.engine.validation.snapshots import Snapshots
from reflexion_graph.engine.validation.typed_dicts import for_pydantic

_NOT_A_NUMBER = re.compile(r'"\s*+[-+]?(?:nan|inf|infinity)\s*+"', re.I)  # Pydantic turns these into floats.


class InvalidOutput(ValueError):
    """The reply does not validate. The message names the fields."""


class _AcceptedText(str):
    """The JSON text that a node writes to `structured_response`. The channel also keeps its `snapshot`."""

    snapshot: Any = None


class ResponseFormat:
    """A Pydantic model, a dataclass, a TypedDict or a JSON schema."""

    def __init__(self, given: Any) -> None:
        self.given = given
        self._adapter = None if isinstance(given, Mapping) else _adapter_for(given)
        self._snapshots = Snapshots(self._adapter) if self._adapter else None
        self._validator = None if self._adapter else validator_for(given, "response_format")
        self.schema: dict[str, Any] = self._adapter.json_schema() if self._adapter else dict(given)
        self._tree = SchemaTree(self.schema)

    def parse(self, reply: str) -> Any:
        """The object in a reply. Raises `InvalidOutput`."""
        try:
            text = find_json(reply, self.schema.get("type"))
        except UnreadableReply as error:
            raise _invalid([((), str(error))]) from None
        if self._adapter:
            return self._as_object(self._adapter, text)
        value = json.loads(text)
        problems = problems_of(self._validator, value) or self._tree.misnamed_keys(value, are_dropped=False)
        if problems:
            raise _invalid(problems)
        return value

    def accept(self, reply: str) -> Any:
        """Validate a reply, and return the snapshot that its attempt keeps as `accepted`, or `None`."""
        value = self.parse(reply)
        return self._snapshots.take(value) if self._snapshots else None

    def output_of(self, attempt: Mapping[str, Any]) -> Any:
        """The object of an attempt or a trial that has no error, as it was accepted."""
        return self._restore(self._accepted_text(attempt["answer"]), attempt.get("accepted"))

    def response_of(self, trial: Mapping[str, Any]) -> str:
        """What to write to `structured_response` for a trial that has no error."""
        text = _AcceptedText(self._accepted_text(trial["answer"]))
        text.snapshot = trial.get("accepted")
        return text

    def state_schema(self) -> type[Any]:
        """The key `structured_response`. A checkpoint holds plain JSON, and a reader gets the object."""
        restore = self._restore

        class Validated(LastValue[Any]):
            def update(self, values: Sequence[Any]) -> bool:
                return super().update([_for_checkpoint(each) for each in values])

            def get(self) -> Any:
                stored = super().get()
                if isinstance(stored, dict) and stored.keys() == {"accepted_text", "snapshot"}:
                    return restore(stored["accepted_text"], stored["snapshot"])
                return restore(stored, None) if isinstance(stored, str) else stored

        make: Any = typing_extensions.TypedDict
        return make("Structured", {"structured_response": Annotated[Any, Validated]})  # type: ignore[no-any-return]

    def _as_object(self, adapter: TypeAdapter[Any], text: str) -> Any:
        try:
            value = adapter.validate_json(text)
        except ValidationError as error:
            raise _invalid([(each["loc"], each["msg"]) for each in error.errors()]) from None
        if misnamed := self._tree.misnamed_keys(json.loads(text), are_dropped=True):
            try:  # Pydantic may have read them after all, under an alias.
                adapter.validate_json(text, extra="forbid")
            except ValidationError:
                raise _invalid(misnamed) from None
        if _NOT_A_NUMBER.search(text):
            try:
                json.dumps(adapter.dump_python(value), allow_nan=False, default=str, skipkeys=True)
            except ValueError:
                raise _invalid([((), "Write each number in digits, and not as NaN or Infinity.")]) from None
        return value

    def _accepted_text(self, answer: str) -> str:
        try:
            return find_json(answer, self.schema.get("type"))
        except UnreadableReply:
            return last_valid_json(all_json(answer, self.schema.get("type")), self._is_valid)

    def _is_valid(self, text: str) -> bool:
        try:
            self.parse(text)
        except InvalidOutput:
            return False
        return True

    def _restore(self, text: str, snapshot: Any) -> Any:
        """What was accepted stays readable: from its snapshot, else validated again, else as plain JSON."""
        if self._snapshots and snapshot is not None:
            with suppress(KeyError, ValidationError):
                return self._snapshots.restore(snapshot)
        if self._adapter:
            with suppress(ValidationError):
                return self._adapter.validate_json(text)
        return json.loads(text)


def _for_checkpoint(value: Any) -> Any:
    if not isinstance(value, _AcceptedText):
        return value
    return str(value) if value.snapshot is None else {"accepted_text": str(value), "snapshot": value.snapshot}


def _adapter_for(given: Any) -> TypeAdapter[Any]:
    expected = "response_format must be a Pydantic model, dataclass, TypedDict or JSON schema"
    is_alias = hasattr(given, "__supertype__") or type(given).__name__ == "TypeAliasType"
    if not (isinstance(given, type) or get_origin(given) or is_alias):
        is_strategy = type(given).__name__.endswith("Strategy")
        advice = " Pass the schema itself, without LangChain's strategy around it." if is_strategy else ""
        raise ValueError(f"{expected}, not {given!r:.100}.{advice}")
    try:
        adapter = TypeAdapter(for_pydantic(given))
        adapter.json_schema()
    except (PydanticUserError, TypeError, NameError) as error:
        raise ValueError(f"{expected}, and {given!r:.100} cannot be used: {error}") from error
    return adapter


def _invalid(problems: list[Problem]) -> InvalidOutput:
    return InvalidOutput(listed_problems(problems))

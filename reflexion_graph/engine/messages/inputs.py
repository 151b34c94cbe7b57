"""What a request is laid out from. `roles.py` has the classes, and builds on this package."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from reflexion_graph.engine.records import Example, Move, Task, Trial


@dataclass(frozen=True, kw_only=True)
class RoleInput(Protocol):
    """The fields of a `Request` that reach a model."""

    task: Task
    prompts: Mapping[str, str]
    shared_instructions: str


@dataclass(frozen=True, kw_only=True)
class ActorInput(RoleInput, Protocol):
    """The fields of a `Brief` that reach a model."""

    playbook: str
    lessons: list[str]
    examples: list[Example]
    response_schema: dict[str, Any] | None
    move: Move | None
    previous: Trial | None
    reflections: list[str]
    repeated: bool
    rejected_answers: list[str]

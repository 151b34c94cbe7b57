"""What actors, evaluators and reflectors take and return.

Each role is a plain callable, sync or async, that takes one frozen object.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypeAlias

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

# Pydantic, which describes the graph to Studio, refuses typing.TypedDict before Python 3.12.
from typing_extensions import TypedDict


class Turn(TypedDict):
    """One earlier message of a conversation."""

    role: str
    content: str


class Task(TypedDict):
    """The task as a role sees it, without the reference answer."""

    prompt: str
    history: list[Turn]
    data: dict[str, Any]


class Step(TypedDict):
    """One step of a trajectory."""

    thought: str
    action: str
    observation: str


class Usage(TypedDict):
    """What some work cost. A token count is `None` if a provider did not report its share."""

    calls: int
    input_tokens: int | None
    output_tokens: int | None
    seconds: float


class Trial(TypedDict):
    """The record of one attempt, its evaluation and the reflection on it."""

    number: int
    answer: str
    steps: list[Step]
    details: dict[str, Any]
    error: str | None
    passed: bool | None
    score: float | None
    feedback: str
    basis: str
    by_model: NotRequired[bool]
    reflection: str | None
    usage: dict[str, Usage]
    best: int
    parent: NotRequired[int]


@dataclass(frozen=True, kw_only=True)
class Request:
    """What every role is given."""

    task: Task
    model: BaseChatModel
    context: Any = None
    prompts: Mapping[str, str] = field(default_factory=dict, repr=False)
    state: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Brief(Request):
    """What an actor is given. `repeated` says that its previous attempt copied an earlier one.

    In a tree search, an actor that works in steps replays `prefix`, takes at most `max_steps` more,
    and sets `details["ended"]` to `False` if there is more to do.
    """

    reflections: list[str] = field(default_factory=list)
    lessons: list[str] = field(default_factory=list)
    previous: Trial | None = None
    trial: int = 1
    repeated: bool = False
    example: str | None = None
    prefix: list[Step] = field(default_factory=list)
    max_steps: int | None = None


@dataclass(frozen=True, kw_only=True)
class Submission(Request):
    """What an evaluator is given. `notes` is what it last returned as `Evaluation.notes`."""

    answer: str
    steps: list[Step] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    reference: Any = None
    trials: list[Trial] = field(default_factory=list)
    notes: Any = None


@dataclass(frozen=True, kw_only=True)
class Review(Request):
    """What a reflector is given: the failed trial, and the reflections now in memory."""

    trial: Trial
    reflections: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Attempt:
    """An actor's result. An `error` fails the trial without an evaluation and is its feedback."""

    answer: str = ""
    steps: list[Step] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


@dataclass(frozen=True)
class Evaluation:
    """An evaluator's verdict.

    `passed=None` ends the run as `unverified`. `score`, from 0 to 1, follows `passed` if left out.
    `rescored` has a new score for each earlier trial, in order. `notes` is JSON that is
    checkpointed and handed back to the evaluator alone; `None` keeps the earlier notes.
    """

    passed: bool | None
    score: float | None = None
    feedback: str = ""
    basis: str = ""
    rescored: Sequence[float] | None = None
    notes: Any = None
    by_model: bool = False


Acted: TypeAlias = str | Attempt | BaseMessage
Verdict: TypeAlias = bool | float | Evaluation | Mapping[str, Any]
Reflected: TypeAlias = str | BaseMessage | None

Actor: TypeAlias = Callable[[Brief], Acted | Awaitable[Acted]]
Evaluator: TypeAlias = Callable[[Submission], Verdict | Awaitable[Verdict]]
Reflector: TypeAlias = Callable[[Review], Reflected | Awaitable[Reflected]]

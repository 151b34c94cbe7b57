"""What actors, evaluators and reflectors take and return.

Each role is a plain callable, sync or async, that takes one frozen object.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypeAlias

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

# Pydantic, which describes the graph to Studio, refuses typing.TypedDict before Python 3.12.
from typing_extensions import TypedDict

from reflexion_graph.messages.caching import with_cache_mark
from reflexion_graph.messages.layout import actor_messages

Move: TypeAlias = Literal["reflect", "rethink", "revise", "retry", "escalate"]


class Turn(TypedDict):
    """One earlier message of a conversation."""

    role: str
    content: str


class Content(TypedDict):
    """A task with all that plain text cannot hold: images, files, tool calls and cache marks."""

    prompt: str | list[Any]  # LangChain's content blocks.
    history: list[dict[str, Any]]  # LangChain's messages, as dictionaries.


class Task(TypedDict):
    """The task as a role sees it, without the reference answer."""

    prompt: str  # What to do, as text.
    history: list[Turn]  # What was said before it, as text.
    data: dict[str, Any]  # Values of your own.
    content: NotRequired[Content]  # Only if the task holds more than text.


class Step(TypedDict):
    """One step of a trajectory."""

    thought: str
    action: str
    observation: str
    tool: NotRequired[str]  # If the action is a tool call: the tool's name.
    args: NotRequired[dict[str, Any]]  # The arguments of that call.


class Usage(TypedDict):
    """What some work cost. A figure is `None` if it is unknown for any one call."""

    calls: int  # Model calls.
    input_tokens: int | None  # The cached ones included.
    output_tokens: int | None  # Those spent on reasoning included.
    cached_tokens: NotRequired[int | None]  # Input tokens that the provider read from its cache.
    cost: NotRequired[float | None]  # US dollars.
    seconds: float  # Working time, tests included.


class Trial(TypedDict):
    """The record of one attempt, its evaluation and the reflection on it."""

    number: int  # From 1.
    move: NotRequired[Move | None]  # What led to this trial. `None` in the first.
    model: NotRequired[str | None]  # The name of the actor's model.
    answer: str  # This and the next three are the `Attempt`'s.
    steps: list[Step]
    details: dict[str, Any]
    error: str | None
    passed: bool | None  # This and the next four are the `Evaluation`'s.
    score: float | None
    feedback: str
    basis: str
    by_model: NotRequired[bool]
    reflection: str | None  # `None` if none was written, or it was not worth keeping.
    usage: dict[str, Usage]  # By role.
    best: int  # The number of the best trial when this one ended.
    state: NotRequired[dict[str, Any]]  # If the actor is an agent: the values of its own state keys.
    parent: NotRequired[int]  # In a search: the trial that this one builds on, or 0.


@dataclass(frozen=True, kw_only=True)
class Request:
    """What every role is given.

    Args:
        task: Its `prompt`, `history` and `data`.
        model: The role's chat model. Calls to it, and to any other, are counted.
        context: The run's context.
        prompts: The prompts by name, with the run's replacements.
        state: The keys of `state_schema`, to read.
    """

    task: Task
    model: BaseChatModel
    context: Any = None
    prompts: Mapping[str, str] = field(default_factory=dict, repr=False)
    state: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Brief(Request):
    """What an actor is given, besides `task`, `model`, `context`, `prompts` and `state`.

    Args:
        reflections: The latest reflections, oldest first.
        playbook: The text of the agent's playbook, or an empty string.
        lessons: Advice from earlier tasks.
        previous: The failed trial to improve on, if the move shows one.
        trial: This trial's number, from 1.
        move: The move that led here, or `None` in the first trial.
        repeated: Whether the previous attempt copied an earlier one.
        example: A solved task of the same kind, from the lessons.
        response_schema: The JSON schema of `response_format`.
        prefix: In a search: steps to replay before taking new ones.
        max_steps: In a search: how many new steps to take. Set `details["ended"]` to `False` if more remain.
    """

    reflections: list[str] = field(default_factory=list)
    playbook: str = ""
    lessons: list[str] = field(default_factory=list)
    previous: Trial | None = None
    trial: int = 1
    move: Move | None = None
    repeated: bool = False
    example: str | None = None
    response_schema: dict[str, Any] | None = None
    prefix: list[Step] = field(default_factory=list)
    max_steps: int | None = None

    @property
    def messages(self) -> list[BaseMessage]:
        """The request that the default actor would send: `brief.model.invoke(brief.messages)`."""
        return with_cache_mark(self.model, actor_messages(self))


@dataclass(frozen=True, kw_only=True)
class Submission(Request):
    """What an evaluator is given, besides `task`, `model`, `context`, `prompts` and `state`.

    Args:
        answer: The attempt's answer.
        output: With `response_format`: the answer as a validated object.
        steps: The attempt's trajectory.
        details: Anything else that the actor returned.
        evidence: What the actor worked from, such as retrieved passages.
        reference: The task's right answer, if it has one.
        trials: The earlier trials.
        notes: What this evaluator last returned as `Evaluation.notes`.
        pass_score: The score from which a bare score passes.
        instructions: Under the middleware: the agent's system prompt.
    """

    answer: str
    output: Any = None
    steps: list[Step] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    evidence: str = ""
    reference: Any = None
    trials: list[Trial] = field(default_factory=list)
    notes: Any = None
    pass_score: float = 1
    instructions: str = ""


@dataclass(frozen=True, kw_only=True)
class Review(Request):
    """What a reflector is given, besides `task`, `model`, `context`, `prompts` and `state`.

    Args:
        trial: The failed trial.
        reflections: The reflections so far.
    """

    trial: Trial
    reflections: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Attempt:
    """An actor's result.

    Args:
        answer: The answer, as text.
        steps: The trajectory: dictionaries of `thought`, `action` and `observation`.
        details: Any further JSON. The best trial's is in the run's output.
        error: Fails the trial without an evaluation, and is its feedback.
        evidence: What the actor worked from, for a judge to check against. The trial does not keep it.
        state: New values for the keys of `state_schema`. The best trial's are the run's.
    """

    answer: str = ""
    steps: list[Step] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    evidence: str = ""
    state: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    """An evaluator's verdict.

    Args:
        passed: `None` means that it cannot be told, and ends the run as `unverified`.
        score: From 0 to 1, to choose the best trial. If left out, it follows `passed`.
        feedback: What is wrong. The actor and the reflector read it.
        basis: What the verdict rests on, for people to read.
        rescored: A new score for each earlier trial, in order.
        notes: JSON that is checkpointed and handed back to this evaluator. `None` keeps the earlier notes.
        by_model: Whether a model decided the verdict. `reflexion export` does not count that as verified.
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

"""The plain JSON that roles read and the state holds: a task, a step, a trial, and what it cost."""

from typing import Any, Literal, NotRequired, TypeAlias

# Pydantic, which describes the graph to Studio, refuses typing.TypedDict before Python 3.12.
from typing_extensions import TypedDict

Move: TypeAlias = Literal["reflect", "rethink", "revise", "retry", "escalate"]

STORED_OBSERVATION_LIMIT = 8_000  # Characters of a tool's result that a step keeps.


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
    parallel: NotRequired[bool]  # The model asked for that call in the same reply as the one before.


class OnceResult(TypedDict):
    """What a call of a tool that `run_once` covers gave."""

    tool: str
    key: NotRequired[str]  # A hash of the tool and its arguments.
    args: NotRequired[Any]  # In place of `key`, where an earlier version made the call.
    id: NotRequired[str | None]  # The id of the call.
    trial: int | str  # The attempt that made it: its number, or the id of its step.
    message: dict[str, Any]  # The `content` and `status` of its `ToolMessage`, and its `artifact` or `value`.


class Example(TypedDict):
    """A solved task, as an actor or a judge is shown it."""

    id: str
    prompt: str
    answer: str
    steps: NotRequired[list[Step]]  # How the answer was reached, such as an agent's tool calls.
    note: NotRequired[str]  # On a mistake that was once made there.


class Side(TypedDict):
    """One of the playbooks that share the traffic."""

    name: str | None  # Of its file.
    hash: str | None  # `None` stands for no playbook.
    share: float


class Assignment(TypedDict):
    """Which playbook a thread was given at random, and what the chances were."""

    playbooks: list[Side]
    chosen: int  # Its place in `playbooks`, from 0.
    draw: str  # The same for all the runs of a thread.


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
    model: NotRequired[str | None]  # The name of the model that answered.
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
    accepted: NotRequired[Any]  # With `response_format`: a snapshot of the validated object. It is internal.
    parent: NotRequired[int]  # In a search: the trial that this one builds on, or 0.

"""What actors, evaluators and reflectors take and return.

Each role is a plain callable, sync or async, that takes one frozen object.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from reflexion_graph.engine.messages.caching import with_cache_mark
from reflexion_graph.engine.messages.layout import actor_messages
from reflexion_graph.engine.records import Content as Content
from reflexion_graph.engine.records import Example as Example
from reflexion_graph.engine.records import Move as Move
from reflexion_graph.engine.records import Step as Step
from reflexion_graph.engine.records import Task as Task
from reflexion_graph.engine.records import Trial as Trial
from reflexion_graph.engine.records import Turn as Turn
from reflexion_graph.engine.records import Usage as Usage


@dataclass(frozen=True, kw_only=True)
class Request:
    """What every role is given.

    Args:
        task: Its `prompt`, `history` and `data`.
        model: The role's chat model. Calls to it, and to any other, are counted.
        context: The run's context.
        prompts: The prompts by name, with the run's replacements.
        state: The keys of `state_schema`, to read.
        shared_instructions: With `share_instructions`: the agent's system prompt, for a judge or a reflector.
    """

    task: Task
    model: BaseChatModel
    context: Any = None
    prompts: Mapping[str, str] = field(default_factory=dict, repr=False)
    state: Mapping[str, Any] = field(default_factory=dict)
    shared_instructions: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        # A test of a role may leave the task out, or give only its prompt.
        given = {"prompt": self.task} if isinstance(self.task, str) else self.task or {}
        object.__setattr__(self, "task", {"prompt": "", "history": [], "data": {}, **given})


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
        examples: The solved tasks that were retrieved for this one, the nearest first.
        example: The same as one text, or `None`.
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
    examples: list[Example] = field(default_factory=list)
    example: str | None = None
    response_schema: dict[str, Any] | None = None
    prefix: list[Step] = field(default_factory=list)
    max_steps: int | None = None
    rejected_answers: list[str] = field(default_factory=list, repr=False)  # For the built-in actors.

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

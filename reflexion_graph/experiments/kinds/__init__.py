"""The built-in roles for each kind of task, and how its answers are scored.

A kind's module is imported only when a task needs it, so it can be deleted with its folder in `tasks/`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

from reflexion_graph.experiments.datasets.optional import needs_folder
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.roles import Trial

CODE = ("python", "rust")
JUDGE_CALLS = 2  # An unclear judge is asked once more.

# Each is also the name of a folder in `tasks/` and in `prompts/`.
_MODULES = {**dict.fromkeys(CODE, "code"), "answer": "questions", "rubric": "writing", "game": "games"}


@dataclass(frozen=True, kw_only=True)
class TaskOptions:
    """How the built-in roles go about a task. The fields are flags of the experiments."""

    oracle: bool = True
    react: bool = False
    hide_rubric: bool = False
    timeout: float = 10
    unconfined: bool = False


class Calls(NamedTuple):
    """The most model calls that an actor and an evaluator make."""

    a_trial: int
    once: int = 0


class Variant(NamedTuple):
    """What decides which built-in roles a run gets, besides the `TaskOptions`."""

    kind: str
    game: str | None = None
    self_tests: bool = True


class Kind(Protocol):
    """What each module of this package defines."""

    def roles(self, variant: Variant, options: TaskOptions, judge_model: Any) -> dict[str, Any]:
        """The factory's `actor` and `evaluator`."""

    def calls(self, task: BenchTask, options: TaskOptions) -> Calls: ...

    async def is_right(self, task: BenchTask, trial: Trial, options: TaskOptions) -> bool | None:
        """The truth about a finished trial, or `None` if there is nothing to score it by."""


def module_for(kind: str) -> Any:
    with needs_folder(_MODULES[kind]):
        return import_module(f"{__name__}.{_MODULES[kind]}")


def kind_named(kind: str) -> Kind:
    return cast(Kind, module_for(kind))


def prompt_folders(kinds: Iterable[str], options: TaskOptions) -> set[str]:
    """The folders of built-in prompts that the roles for these kinds of task use."""
    folders = {_MODULES[kind] for kind in kinds if kind in _MODULES}
    if "writing" in folders or ("questions" in folders and not options.oracle):
        folders.add("judge")
    return folders

"""What a playbook is learnt for, and the two things that learning pays for: runs, and the reflector."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from reflexion_graph.engine.models.meter import ends_the_request
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.experiments.learn.candidates import Candidate
from reflexion_graph.experiments.learn.earlier import as_candidate
from reflexion_graph.experiments.learn.options import Options
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.experiments.runner.experiment import Experiment
from reflexion_graph.experiments.runner.fingerprint import digest
from reflexion_graph.memory.examples.rows import texts_of
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.memory.privacy import can_be_quoted, is_private
from reflexion_graph.prompts import DEFAULTS
from reflexion_graph.roles import Example

# Takes playbooks, the ids of some tasks and a name for the progress display. Returns each playbook's runs.
RunTasks: TypeAlias = Callable[[Sequence[Playbook], Sequence[str], str], Awaitable[list[list[TaskRun]]]]

COST_MARGIN = 1.5  # Later runs have longer playbooks than those that the estimate comes from.


@dataclass
class Effort:
    """What a method used to make its candidate."""

    runs: int = 0
    reflections: int = 0


@dataclass
class AgentUnderTest:
    """An agent or a judge that can be run with any playbook. All its work is remembered in `experiment`.

    Args:
        experiment: The open folder.
        run: Runs tasks with playbooks, as arms of `experiment` that take turns.
        reflector: The model that writes the rules.
        own: The playbook that every candidate starts from.
        options: How to search.
        prompts: All the prompts, with the user's replacements.
    """

    experiment: Experiment
    run: RunTasks
    reflector: BaseChatModel
    own: Playbook = field(default_factory=Playbook)
    options: Options = field(default_factory=Options)
    prompts: Mapping[str, str] = field(default_factory=lambda: DEFAULTS)
    unchanged: Candidate = field(init=False)  # `own` in its parts.
    corrected: Candidate = field(init=False)  # The same with its examples brought up to date.
    cut_short: bool = field(default=False, init=False)  # Whether the budget ended a method's search.
    private: set[str] = field(default_factory=set, init=False)  # The tasks that `may_quote` has refused.
    left_out: list[dict[str, str | None]] = field(default_factory=list, init=False)  # See `leave_out`.
    unusable_replies: int = field(default=0, init=False)  # Of the reflector: refused, empty or cut off.
    _done: set[tuple[str, str]] = field(default_factory=set, init=False)  # Playbooks and tasks.
    _reflections: int = field(default=0, init=False)
    _reserved_runs: int = field(default=0, init=False)
    _decisions: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self.unchanged = self.corrected = as_candidate(self.own, self.prompts)

    def candidate(self, method: str) -> Candidate:
        """The playbook for a method to add to."""
        return replace(self.corrected, method=method)

    def has_room_for(self, candidate: Candidate) -> bool:
        """A playbook that starts above the limit may stay as long as it is."""
        return len(candidate.text) <= max(self.options.playbook_limit, len(self.unchanged.text))

    def leave_out(self, rule: str | None, reason: str) -> None:
        """Note a rule that was written and cannot be kept. The text of a private one is `None`."""
        if (entry := {"text": rule, "reason": reason}) not in self.left_out or rule is None:
            self.left_out.append(entry)

    def playbook_of(self, candidate: Candidate) -> Playbook:
        return (candidate.retrieval or self.own).with_text(candidate.text)

    async def attempt(self, candidate: Candidate, ids: Sequence[str], stage: str) -> list[TaskRun]:
        """Run these tasks with the candidate. A task is run only once with the same playbook."""
        return (await self.attempt_in_turns([candidate], ids, stage))[0]

    async def attempt_in_turns(
        self, candidates: Sequence[Candidate], ids: Sequence[str], stage: str
    ) -> list[list[TaskRun]]:
        """Run each task with all the candidates before the next, so that an outage hits them alike."""
        if not ids:
            return [[] for _ in candidates]
        playbooks = [self.playbook_of(each) for each in candidates]
        self._done.update((playbook.hash, each) for playbook in playbooks for each in ids)
        return await self.run(playbooks, ids, stage)

    def may_quote(self, example: Example, *, from_production: bool) -> bool:
        """Whether a solved task may be shown to other users."""
        if from_production and not self.options.quote_runs:
            return False
        is_safe = can_be_quoted(example) if from_production else not any(map(is_private, texts_of(example)))
        if not is_safe:
            self.private.add(example["id"])
        return is_safe

    async def ask(self, messages: Sequence[BaseMessage]) -> str:
        """The reflector's reply, which is empty if it was refused or cut off."""

        async def work() -> str:
            try:
                reply = await ask(self.reflector, messages)
            except Exception as error:
                if not ends_the_request(error):
                    raise
                return ""
            return "" if reply["problem"] else reply["text"]

        name = f"reflection {digest(message.content for message in messages)}"
        text: str = await self.experiment.remember(name, work)
        self._reflections += 1
        if not text:
            self.unusable_replies += 1
        return text

    def reserve(self, runs: int) -> None:
        """Keep enough of the budget for so many runs after the search."""
        self._reserved_runs = runs

    async def can_afford(self, runs: int) -> bool:
        """Whether the budget seems to cover these runs, and still the reserved ones.

        The answer is remembered. Otherwise a resume with another budget could try another playbook on test
        tasks that have been used.
        """

        async def estimate() -> bool:
            budget = self.experiment.budget
            dollars_a_run = COST_MARGIN * budget.spent / max(len(self._done), 1)
            return budget.spent + (runs + self._reserved_runs) * dollars_a_run <= budget.limit

        self._decisions += 1
        affordable: bool = await self.experiment.remember(f"decision {self._decisions}", estimate)
        self.cut_short = self.cut_short or not affordable
        return affordable

    @contextmanager
    def counting(self) -> Iterator[Effort]:
        """What the block uses. The figures are there once it has ended."""
        effort, runs, reflections = Effort(), len(self._done), self._reflections
        yield effort
        effort.runs, effort.reflections = len(self._done) - runs, self._reflections - reflections

    def progress(self, stage: str, done: int, count: int) -> None:
        self.experiment.execution.progress(stage, done, count)

"""The method `retrieval`: solved tasks become examples, and each task is shown the nearest few."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from statistics import fmean
from typing import Any

from langgraph.config import get_config

from reflexion_graph.engine.runtime.driver import blocking
from reflexion_graph.engine.text.words import words
from reflexion_graph.experiments.datasets.splitting import normalised
from reflexion_graph.experiments.datasets.task import BenchTask, media_of
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.earlier import listed_examples
from reflexion_graph.experiments.learn.plan import Plan
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.memory.examples.rows import EXAMPLE_LIMIT, examples_from, size_of
from reflexion_graph.memory.examples.search import ListedExamples
from reflexion_graph.memory.playbook import COUNT, Playbook
from reflexion_graph.roles import Example

logger = logging.getLogger("reflexion_graph")

COUNTS = (1, 2, 4, 8)
PROBES = 300  # How many of the examples are searched for, to choose the kind of search and the count.
WORTH_AN_EXTRA = 0.02  # The search by meaning needs a model in production, so it must be this much better.
WORTH_TWICE_THE_TOKENS = 0.03


@dataclass(frozen=True)
class Retrieval:
    """Makes the examples of a playbook from the rows that the plan allows.

    Args:
        tasks: By their ids.
        plan: Says which of them may be examples, and which are related.
        own: The playbook to start from. Its examples stay, unless they were corrected.
        room: About how many characters a task's examples may have.
        text_of: Gives all that the actor is shown of a task.
    """

    tasks: Mapping[str, BenchTask]
    plan: Plan
    own: Playbook
    room: int
    text_of: Callable[[BenchTask], str]

    @property
    def needs_runs(self) -> bool:
        """Whether some rows have no answer, so that only the agent's own successes can be their examples."""
        return any(self.tasks[each].answer is None for each in self.plan.runs.train)

    async def playbook(self, under_test: AgentUnderTest, training: Sequence[TaskRun]) -> Playbook | None:
        """The examples with the search that suits them, or `None` if there is none to add."""
        own = listed_examples(under_test.playbook_of(under_test.corrected))
        new = self._new_examples(under_test, training, own)
        if not new:
            return None
        rows, experiment = examples_from([*own, *new]), under_test.experiment
        experiment.execution.progress("Indexing the examples", 0, 1)
        embeddings, count = await experiment.remember("search", lambda: blocking(lambda: self._choose(rows)))
        experiment.execution.progress("Indexing the examples", 1, 1)
        return self.unrelated(Playbook(examples=rows, count=count, embeddings=embeddings))

    def unrelated(self, playbook: Playbook) -> Playbook:
        """The same playbook, from which no task retrieves itself or a row that is related to it."""
        if not isinstance(listed := playbook.examples, ListedExamples):
            return playbook
        return playbook.with_examples(self._unrelated(listed.rows, listed.searched_with))

    def _unrelated(self, rows: Sequence[Example], embeddings: Any) -> "Unrelated":
        by_prompt = {
            normalised(text): self.plan.groups[task.id]
            for task in self.tasks.values()
            for text in (task.text, self.text_of(task))
        }
        return Unrelated(rows, embeddings, by_prompt, self.plan.groups)

    def _new_examples(
        self, under_test: AgentUnderTest, training: Sequence[TaskRun], own: Sequence[Example]
    ) -> list[Example]:
        solved = {run.id: run.example for run in training if run.example}
        allowed, taken_ids = set(self.plan.for_examples), {each["id"] for each in own}
        # The user's own example of a task stands, since they may have corrected it.
        in_own = {normalised(each["prompt"]) for each in own}
        examples: dict[tuple[str, str], Example] = {}
        for task in self.tasks.values():
            if task.id not in allowed or media_of(task.given):  # An example cannot show an image.
                continue
            example = _example_of(task, self.text_of(task), solved.get(task.id))
            if example is None or size_of(example) > min(self.room, EXAMPLE_LIMIT):
                continue
            prompt = normalised(example["prompt"])
            if prompt not in in_own and under_test.may_quote(example, from_production=task.from_production):
                while example["id"] in taken_ids:
                    example["id"] += "+"
                taken_ids.add(example["id"])
                examples.setdefault((prompt, example["answer"]), example)
        return list(examples.values())

    def _choose(self, rows: Sequence[Example]) -> tuple[str | None, int]:
        """Search for some of the examples among the others, and see how like theirs the answers found are."""
        probes = random.Random(0).sample(rows, min(PROBES, len(rows)))

        def likeness_by_count(embeddings: str | None) -> dict[int, float]:
            examples = self._unrelated(rows, embeddings)
            found = [
                [likeness(probe, each) for each in examples.search_beside(probe, max(COUNTS))]
                for probe in probes
            ]
            return {count: fmean(max(each[:count], default=0) for each in found) for count in COUNTS}

        chosen = self.own.examples.searched_with if self.own.examples else None
        scores = likeness_by_count(chosen)
        if chosen is None and find_spec("fastembed") and fmean(scores.values()) < 1 - WORTH_AN_EXTRA:
            try:
                by_meaning = likeness_by_count("local")
            except (OSError, ValueError) as error:
                logger.warning(
                    "The embedding model cannot be loaded, so examples are searched by words: %s", error
                )
            else:
                if fmean(by_meaning.values()) >= fmean(scores.values()) + WORTH_AN_EXTRA:
                    chosen, scores = "local", by_meaning

        wanted = 2 * COUNT if scores[2 * COUNT] >= scores[COUNT] + WORTH_TWICE_THE_TOKENS else COUNT
        fitting = self.room / fmean(map(size_of, rows))
        return chosen, max(count for count in COUNTS if count <= max(1, min(wanted, fitting)))


class Unrelated(ListedExamples):
    """Examples that leave out the rows which are related to the task of the run under way.

    No test task is related to one that was learnt, so a test task retrieves just what it would in production.
    """

    def __init__(
        self,
        rows: Sequence[Example],
        embeddings: Any,
        by_prompt: Mapping[str, str],
        groups: Mapping[str, str],
    ) -> None:
        """`by_prompt` has the group of each normalised prompt, and `groups` that of each task's id."""
        super().__init__(rows, embeddings)
        self._task_groups = groups
        self._groups = {
            row["id"]: by_prompt.get(normalised(row["prompt"]), f"example {row['id']}") for row in rows
        }
        self._sizes = Counter(self._groups.values())

    async def nearest(self, query: str, count: int) -> list[Example]:
        group = self._task_groups[get_config()["metadata"]["task_id"]]
        return await blocking(lambda: self._search_outside(group, query, count))

    def search_beside(self, example: Example, count: int) -> list[Example]:
        return self._search_outside(self._groups[example["id"]], example["prompt"], count)

    def _search_outside(self, group: str, query: str, count: int) -> list[Example]:
        found = self.search(query, count + self._sizes[group])
        return [each for each in found if self._groups[each["id"]] != group][:count]


def likeness(task: Example, example: Example) -> float:
    """1 if the two have one answer, but for what each takes from its own prompt. Otherwise at most 0.5."""
    if task["answer"] == example["answer"]:
        return 1
    ours, theirs = (_pattern(each) for each in (task, example))
    if ours and ours == theirs:
        return 1
    return len({*ours} & {*theirs}) / len({*ours, *theirs, ""}) / 2


def _pattern(example: Example) -> list[str]:
    """The words of an answer that are not its prompt's. One word alone is a label, and so has no pattern."""
    asked, answer = set(words(example["prompt"])), example["answer"]
    return [word for word in words(answer) if word not in asked] if len(answer.split()) > 1 else []


def _example_of(task: BenchTask, prompt: str, solved: Example | None) -> Example | None:
    """The agent's own success is the better example only if the row has no answer, or it took steps."""
    answer = task.answer_text
    if solved and (not answer or solved.get("steps")):
        return solved.copy()
    return (
        Example(id=task.id, prompt=prompt, answer=answer)
        if answer and answer.strip() and prompt.strip()
        else None
    )

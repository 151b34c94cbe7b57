"""The method: propose on the training tasks, choose on the validation tasks, and prove on the test tasks."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from reflexion_graph.experiments.datasets.splitting import Split
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest, Effort
from reflexion_graph.experiments.learn.candidates import Candidate
from reflexion_graph.experiments.learn.examples import with_examples
from reflexion_graph.experiments.learn.proof import Proof
from reflexion_graph.experiments.learn.rules import RuleSearch
from reflexion_graph.experiments.learn.task_runs import TaskRun, merit


@dataclass(frozen=True)
class Entry:
    """A candidate in the competition, with what it took to make and how the validation tasks went."""

    candidate: Candidate
    effort: Effort
    validation: Sequence[TaskRun]


@dataclass(frozen=True)
class Learnt:
    """All that was found. `chosen` is `None` if no method had anything to propose."""

    training: Sequence[TaskRun]  # Before any learning.
    entries: Sequence[Entry]  # The first is the agent as it was.
    chosen: Candidate | None
    proof: Proof

    @property
    def adopted(self) -> bool:
        return self.proof.gain is not None


def split_ids(split: Split[Any]) -> Split[str]:
    """The ids of a split's tasks or rows."""
    return Split(*([each.id for each in side] for side in (split.train, split.validation, split.test)))


async def learn(under_test: AgentUnderTest, tasks: Split[str]) -> Learnt:
    """Learn a playbook on the tasks with these ids. The test tasks are not run until one is chosen."""
    unchanged = Candidate("none", under_test.own_playbook)
    under_test.reserve(
        runs=(under_test.options.most_candidates + 1) * len(tasks.validation) + 2 * len(tasks.test)
    )
    training = await under_test.attempt(unchanged, tasks.train, "Finding failures")

    proposed = [(unchanged, Effort())]
    async for candidate, effort in _proposals(under_test, training):
        if candidate.text not in [each.text for each, _ in proposed]:
            proposed.append((candidate, effort))
    if len(proposed) == 1:
        return Learnt(training, [], None, Proof([], []))

    entries = []
    for candidate, effort in proposed:
        outcomes = await under_test.attempt(candidate, tasks.validation, f"Validating: {candidate.method}")
        entries.append(Entry(candidate, effort, outcomes))
    # The best is tested even if it gained nothing here, since these tasks are too few to rule it out.
    chosen = max(
        entries[1:], key=lambda entry: (merit(entry.validation), -len(entry.candidate.text))
    ).candidate

    before = await under_test.attempt(unchanged, tasks.test, "Testing without the playbook")
    after = await under_test.attempt(chosen, tasks.test, "Testing with the playbook")
    return Learnt(training, entries, chosen, Proof(before, after))


async def _proposals(
    under_test: AgentUnderTest, training: Sequence[TaskRun]
) -> AsyncIterator[tuple[Candidate, Effort]]:
    methods, limit = under_test.options.methods, under_test.options.playbook_limit
    if not any(outcome.failed for outcome in training):
        return
    if "examples" in methods:
        yield with_examples(Candidate("examples", under_test.own_playbook), [training], limit), Effort()
    if "rules" in methods:
        search = RuleSearch(under_test, training)
        with under_test.counting() as effort:
            await search.run()
        yield search.best, effort
        if "examples" in methods:  # What the rules still get wrong makes the best examples.
            both = replace(search.best, method="rules+examples")
            yield with_examples(both, [search.outcomes, training], limit), effort
    if "gepa" in methods:
        from reflexion_graph.experiments.learn.gepa_adapter import search_with_gepa

        with under_test.counting() as effort:
            found = await search_with_gepa(under_test, training)
        yield found, effort

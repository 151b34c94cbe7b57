"""The method: propose on the training tasks, choose on the validation tasks, and prove on the test tasks."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace

from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest, Effort
from reflexion_graph.experiments.learn.candidates import Candidate
from reflexion_graph.experiments.learn.examples import with_examples
from reflexion_graph.experiments.learn.plan import Plan
from reflexion_graph.experiments.learn.proof import Proof
from reflexion_graph.experiments.learn.retrieval import Retrieval
from reflexion_graph.experiments.learn.rules import RuleSearch
from reflexion_graph.experiments.learn.task_runs import TaskRun, merit
from reflexion_graph.experiments.runner.watching import NoEffect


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


async def learn(under_test: AgentUnderTest, plan: Plan, retrieval: Retrieval | None = None) -> Learnt:
    """Learn a playbook on the plan's tasks. The test tasks are not run until one is chosen."""
    tasks, methods = plan.runs, set(under_test.options.methods)
    unchanged = under_test.candidate("none")
    under_test.reserve(
        runs=(under_test.options.most_candidates + 1) * len(tasks.validation) + 2 * len(tasks.test)
    )
    # Rows with answers are examples as they are, and with one candidate there is nothing to choose.
    is_free = retrieval is not None and methods == {"retrieval"} and not retrieval.needs_runs
    training = [] if is_free else await under_test.attempt(unchanged, tasks.train, "Finding failures")

    proposed = {under_test.own.hash: (unchanged, Effort())}
    if is_free or any(outcome.failed for outcome in training):
        async for candidate, effort in _proposals(under_test, training, retrieval):
            proposed.setdefault(under_test.playbook_of(candidate).hash, (candidate, effort))
    candidates = [candidate for candidate, _ in proposed.values()]
    if len(candidates) == 1:
        return Learnt(training, [], None, Proof([], []))

    validation = [] if methods == {"retrieval"} else tasks.validation
    outcomes = await under_test.attempt_in_turns(candidates, validation, "Validating")
    entries = [Entry(*each, runs) for each, runs in zip(proposed.values(), outcomes, strict=True)]
    # The best is tested even if it gained nothing here, since these tasks are too few to rule it out.
    chosen = max(entries[1:], key=lambda entry: (merit(entry.validation), -entry.candidate.size)).candidate

    async def test(ids: Sequence[str]) -> Proof:
        return Proof(*await under_test.attempt_in_turns([unchanged, chosen], ids, "Testing"))

    proof = await test(tasks.test[: plan.first_look])
    if plan.first_look and not proof.is_decisive:
        proof = await test(tasks.test)
    return Learnt(training, entries, chosen, proof)


async def _proposals(
    under_test: AgentUnderTest, training: Sequence[TaskRun], retrieval: Retrieval | None
) -> AsyncIterator[tuple[Candidate, Effort]]:
    methods = under_test.options.methods
    if "examples" in methods:
        yield with_examples(under_test, under_test.candidate("examples"), [training]), Effort()
    if "rules" in methods:
        search = RuleSearch(under_test, under_test.candidate("rules"), training)
        with under_test.counting() as effort:
            await search.run()
        yield search.best, effort
        if "examples" in methods:  # What the rules still get wrong makes the best examples.
            both = replace(search.best, method="rules+examples")
            yield with_examples(under_test, both, [search.outcomes, training]), effort
    if retrieval and "retrieval" in methods and (examples := await retrieval.playbook(under_test, training)):
        retrieving = replace(under_test.candidate("retrieval"), retrieval=examples)
        async for proposal in _with_retrieval(under_test, retrieving, training):
            yield proposal
    may_quote = under_test.options.quote_runs or not any(each.from_production for each in training)
    if "gepa" in methods and may_quote:
        from reflexion_graph.experiments.learn.gepa_adapter import search_with_gepa

        with under_test.counting() as effort:
            found = await search_with_gepa(under_test, training)
        yield found, effort


async def _with_retrieval(
    under_test: AgentUnderTest, retrieving: Candidate, training: Sequence[TaskRun]
) -> AsyncIterator[tuple[Candidate, Effort]]:
    """The examples alone, and with rules for what the agent still gets wrong with them."""
    methods, ids = under_test.options.methods, [each.id for each in training]
    if len(methods) == 1:
        yield retrieving, Effort()
        return
    with under_test.counting() as effort:
        try:  # Without rules to write, one task is enough to see that the actor reads its examples.
            outcomes = await under_test.attempt(
                retrieving, ids if "rules" in methods else ids[:1], "Trying retrieval"
            )
        except NoEffect as problem:
            under_test.experiment.execution.say(f"The method retrieval is left out. {problem}")
            return
        search = RuleSearch(under_test, replace(retrieving, method="rules+retrieval"), outcomes)
        if "rules" in methods and any(each.failed for each in outcomes):
            await search.run()
    yield retrieving, Effort()
    yield search.best, effort

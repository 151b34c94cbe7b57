"""The method: propose on the training tasks, choose on the validation tasks, and prove on the test tasks."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace

from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest, Effort
from reflexion_graph.experiments.learn.candidates import Candidate
from reflexion_graph.experiments.learn.examples import with_examples
from reflexion_graph.experiments.learn.plan import Plan
from reflexion_graph.experiments.learn.proof import Proof
from reflexion_graph.experiments.learn.recorded_runs import with_recorded_rules
from reflexion_graph.experiments.learn.retrieval import Retrieval
from reflexion_graph.experiments.learn.rules import RuleSearch
from reflexion_graph.experiments.learn.task_runs import TaskRun, merit
from reflexion_graph.experiments.runner.watching import NoEffect
from reflexion_graph.memory.playbook import Playbook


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


async def learn(
    under_test: AgentUnderTest,
    plan: Plan,
    retrieval: Retrieval | None = None,
    recorded: Sequence[TaskRun] | None = None,
) -> Learnt:
    """Learn a playbook on the plan's tasks. The test tasks are not run until one is chosen.

    With `recorded` training runs, the training tasks are not run. A plan without test tasks proves nothing.
    """
    tasks, methods, unchanged = plan.runs, set(under_test.options.methods), under_test.unchanged
    under_test.reserve(
        runs=(under_test.options.most_candidates + 1) * len(tasks.validation) + 2 * len(tasks.test)
    )
    # Rows with answers are examples as they are, and with one candidate there is nothing to choose.
    is_free = retrieval is not None and methods == {"retrieval"} and not retrieval.needs_runs
    training = recorded or []
    if recorded is None and not is_free:
        training = await under_test.attempt(unchanged, tasks.train, "Finding failures")

    proposed = {under_test.playbook_of(unchanged).hash: (unchanged, Effort())}
    if is_free or any(outcome.failed for outcome in training):
        proposer = _Proposer(under_test, plan, retrieval, training, is_recorded=recorded is not None)
        async for candidate, effort in proposer.proposals():
            proposed.setdefault(under_test.playbook_of(candidate).hash, (candidate, effort))
    candidates = [candidate for candidate, _ in proposed.values()]
    efforts = [effort for _, effort in proposed.values()]
    if len(candidates) == 1 and under_test.corrected.corrections:
        candidates, efforts = [unchanged, under_test.candidate("corrections")], [Effort(), Effort()]
    if len(candidates) == 1:
        return Learnt(training, [], None, Proof([], []))

    validation = [] if methods == {"retrieval"} else tasks.validation
    outcomes = await under_test.attempt_in_turns(candidates, validation, "Validating")
    entries = [Entry(*each) for each in zip(candidates, efforts, outcomes, strict=True)]
    # The best is tested even if it gained nothing here, since these tasks are too few to rule it out.
    chosen = max(entries[1:], key=_rank).candidate

    async def test(ids: Sequence[str]) -> Proof:
        return Proof(*await under_test.attempt_in_turns([unchanged, chosen], ids, "Testing"))

    proof = await test(tasks.test[: plan.first_look])
    if plan.first_look and not proof.is_decisive:
        proof = await test(tasks.test)
    return Learnt(training, entries, chosen, proof)


def _rank(entry: Entry) -> tuple[float, ...]:
    """The better and then the shorter. With nothing to choose by, the one with more of the methods."""
    candidate = entry.candidate
    if entry.validation:
        return merit(entry.validation), -candidate.size
    return bool(candidate.new_rules), bool(candidate.retrieval), bool(candidate.examples)


@dataclass(frozen=True)
class _Proposer:
    under_test: AgentUnderTest
    plan: Plan
    retrieval: Retrieval | None
    training: Sequence[TaskRun]
    is_recorded: bool

    async def proposals(self) -> AsyncIterator[tuple[Candidate, Effort]]:
        under_test, training, methods = self.under_test, self.training, self.under_test.options.methods
        rules, effort = None, Effort()
        if "examples" in methods:
            yield with_examples(under_test, under_test.candidate("examples"), [training]), Effort()
        if "rules" in methods:
            with under_test.counting() as effort:
                rules, outcomes = await self._with_rules(under_test.candidate("rules"), training)
            yield rules, effort
            if "examples" in methods:  # What the rules still get wrong makes the best examples.
                both = replace(rules, method="rules+examples")
                yield with_examples(under_test, both, [outcomes, training]), effort
        if self.retrieval and "retrieval" in methods:
            examples = await self.retrieval.playbook(under_test, training)
            async for proposal in self._with_retrieval(examples, rules, effort):
                yield proposal
        may_quote = under_test.options.quote_runs or not any(each.from_production for each in training)
        if "gepa" in methods and may_quote:
            from reflexion_graph.experiments.learn.gepa_adapter import search_with_gepa

            with under_test.counting() as effort:  # It compares runs, so it cannot start from recorded ones.
                baseline = await under_test.attempt(under_test.unchanged, self.plan.runs.train, "gepa")
                found = await search_with_gepa(under_test, baseline)
            yield found, effort

    async def _with_rules(
        self, candidate: Candidate, outcomes: Sequence[TaskRun]
    ) -> tuple[Candidate, Sequence[TaskRun]]:
        """The candidate with rules, and the latest runs of the training tasks."""
        if self.is_recorded:
            return await with_recorded_rules(self.under_test, candidate, outcomes), outcomes
        search = RuleSearch(self.under_test, candidate, outcomes)
        if any(each.failed for each in outcomes):
            await search.run()
        return search.best, search.outcomes

    async def _with_retrieval(
        self, examples: Playbook | None, rules: Candidate | None, rules_effort: Effort
    ) -> AsyncIterator[tuple[Candidate, Effort]]:
        """The examples alone, and with rules: the recorded ones, or new ones for what still goes wrong."""
        if examples is None:
            return
        under_test, tasks = self.under_test, self.plan.runs
        retrieving = replace(under_test.candidate("retrieval"), retrieval=examples)
        if len(under_test.options.methods) == 1:
            yield retrieving, Effort()
            return
        # Without rules to write, one task is enough to see that the actor reads its examples.
        ids = tasks.train if rules and not self.is_recorded else tasks.train[: bool(tasks.test)]
        both = None
        with under_test.counting() as effort:
            try:
                outcomes = await under_test.attempt(retrieving, ids, "Trying retrieval")
            except NoEffect as problem:
                under_test.experiment.execution.say(f"The method retrieval is left out. {problem}")
                return
            if rules and not self.is_recorded:
                both, _ = await self._with_rules(retrieving, outcomes)
        yield retrieving, Effort()
        if rules:
            with_both = replace(both or rules, method="rules+retrieval", retrieval=examples)
            yield with_both, effort if both else rules_effort

"""The method `rules`: write a rule for each cause of failure, then go round again on what still fails.

A change stays only if the training tasks then go better. The validation and test tasks are never run here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.candidates import Candidate, Rule
from reflexion_graph.experiments.learn.failures import grouped_failures, persists
from reflexion_graph.experiments.learn.rule_round import suspects, with_new_rules
from reflexion_graph.experiments.learn.rule_writer import RuleWriter
from reflexion_graph.experiments.learn.task_runs import TaskRun, by_id, merit

PROBE_SIZE = 4  # How many failed tasks are run without a rule, to see whether that rule is the cause.


@dataclass
class RuleSearch:
    """`best` is the best playbook so far, and `outcomes` is how the training tasks went with it."""

    under_test: AgentUnderTest
    best: Candidate  # At first, the playbook that the rules are to be added to.
    baseline: Sequence[TaskRun]  # The training tasks with that playbook.
    outcomes: Sequence[TaskRun] = field(init=False)

    def __post_init__(self) -> None:
        self.outcomes = self.baseline
        self._writer = RuleWriter.of(self.under_test, self.baseline)
        self._runs_left = self.under_test.options.rounds * len(self.baseline)
        self._round = 0

    async def run(self) -> None:
        gained = True
        # First rules that gain nothing get a second round, in which they are reworded.
        while (gained or self._round == 1) and await self._can_run(len(self.baseline)):
            self._round += 1
            written = await with_new_rules(
                self._writer,
                self.best,
                grouped_failures(self.outcomes),
                f"Round {self._round}: writing rules",
                is_weak=lambda rule: self._share_prevented(rule) < 0.5,
            )
            gained = await self._keep_if_better(written)
            gained = await self._repair_what_broke() or gained
            gained = await self._retire_an_earlier_rule() or gained
        idle = [rule for rule in self.best.new_rules if self._share_prevented(rule) == 0]
        if len(idle) < len(self.best.new_rules) or self.best.retired:
            await self._keep_if_better(self.best.without(idle))

    async def _repair_what_broke(self) -> bool:
        """Bring back an earlier rule that is still needed, and take out a new one that does harm."""
        gained = False
        for rule in self.best.new_rules:
            if rule.replaces and self._broken():
                gained = await self._keep_if_better(self.best.keeping_both(rule)) or gained
        rules = self.best.new_rules
        if len(rules) > 1 and (harmful := await self._cause_of(self._broken()[:PROBE_SIZE], rules)):
            gained = await self._keep_if_better(self.best.without([harmful])) or gained
        return gained

    async def _retire_an_earlier_rule(self) -> bool:
        for group in grouped_failures(self.outcomes)[:1]:
            probe = group.failures[:PROBE_SIZE]
            if outdated := await self._cause_of(probe, suspects(self.best.earlier_rules, probe)):
                return await self._keep_if_better(self.best.retiring(outdated, probe))
        return False

    def _broken(self) -> list[TaskRun]:
        now = by_id(self.outcomes)
        return [each for each in self.baseline if each.first_solved and now[each.id].failed]

    async def _cause_of(self, failed: Sequence[TaskRun], rules: Sequence[Rule]) -> Rule | None:
        """The rule without which most of these tasks are right."""
        probe, cost = [each.id for each in failed], len(failed) * len(rules)
        # One failed task may well be chance.
        if len(probe) < 2 or not rules or not await self._can_run(cost + len(self.baseline)):
            return None
        self._runs_left -= cost
        fixed = []
        for number, rule in enumerate(rules, 1):
            stage = f"Round {self._round}: without rule {number} of {len(rules)}"
            outcomes = await self.under_test.attempt(self.best.without([rule]), probe, stage)
            fixed.append(len([each for each in outcomes if each.first_solved]))
        most, second = sorted([*fixed, 0], reverse=True)[:2]
        # If leaving out another rule fixes as many, the tasks owe it to chance.
        return rules[fixed.index(most)] if most > len(probe) / 2 and most > second else None

    async def _keep_if_better(self, candidate: Candidate) -> bool:
        """Run the training tasks with it. Of two playbooks that do equally well, the shorter is better."""
        ids = [each.id for each in self.baseline]
        if candidate.text == self.best.text or not await self._can_run(len(ids)):
            return False
        self._runs_left -= len(ids)
        outcomes = await self.under_test.attempt(candidate, ids, f"Round {self._round}: trying the rules")
        gain = merit(outcomes) - merit(self.outcomes)
        is_shorter = len(candidate.text) < len(self.best.text)
        better = gain > 0 or (gain == 0 and (is_shorter or self._got_further(outcomes)))
        # The first rules stay even if they gain nothing here, since they may need only one taken out.
        if better or not self._has_changes:
            self.best, self.outcomes = candidate, outcomes
        return better

    @property
    def _has_changes(self) -> bool:
        return bool(self.best.new_rules or self.best.retired)

    def _got_further(self, outcomes: Sequence[TaskRun]) -> bool:
        """Whether most failures now have another cause, as when an API names only the first mistake."""
        pairs = [(old, new) for old, new in zip(self.outcomes, outcomes, strict=True) if old.failed]
        return 2 * len([new for old, new in pairs if new.failed and not persists(old, new)]) > len(pairs)

    def _share_prevented(self, rule: Rule) -> float:
        """How many of the failures that the rule was written from no longer happen."""
        now = by_id(self.outcomes)
        return len([each for each in rule.sources if not persists(each, now[each.id])]) / len(rule.sources)

    async def _can_run(self, runs: int) -> bool:
        """Until there are rules, no money is kept for testing them."""
        return runs <= self._runs_left and (not self._has_changes or await self.under_test.can_afford(runs))

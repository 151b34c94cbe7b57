"""The method `rules`: write a rule for each cause of failure, then go round again on what still fails.

A change stays only if the training tasks then go better. The validation and test tasks are never run here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from reflexion_graph.engine.text.words import words
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.candidates import Candidate, Rule
from reflexion_graph.experiments.learn.failures import Group, grouped_failures, in_turn, persists
from reflexion_graph.experiments.learn.rule_writer import RuleWriter
from reflexion_graph.experiments.learn.task_runs import TaskRun, by_id, merit

FAILURES_IN_A_REQUEST = 4
REQUESTS_IN_A_ROUND = 16
FAILURES_FOR_ANOTHER_RULE = 8  # A large group may hide several causes, so it gets a request for so many.
MOST_REQUESTS_FOR_A_GROUP = 4
PROBE_SIZE = 4  # How many broken tasks are run without a rule, to see whether that rule broke them.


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
            gained = await self._keep_if_better(await self._with_new_rules())
            if harmful := await self._harmful_rule():
                gained = await self._keep_if_better(self.best.without([harmful])) or gained
        idle = [rule for rule in self.best.rules if self._share_prevented(rule) == 0]
        if len(idle) < len(self.best.rules):
            await self._keep_if_better(self.best.without(idle))

    async def _with_new_rules(self) -> Candidate:
        """Reword each rule whose own failures persist, and add a rule for every other cause."""
        candidate = self.best
        requests = in_turn(_batches(group) for group in grouped_failures(self.outcomes))[:REQUESTS_IN_A_ROUND]
        for done, (whole, shown) in enumerate(requests, 1):
            related = [rule for rule in candidate.rules if _is_about(rule, whole)]
            weak = [rule for rule in related if rule in self.best.rules and self._share_prevented(rule) < 0.5]
            replaced = weak[:1]
            staying = [rule for rule in related if rule not in replaced]
            written = await self._writer.write(shown, replacing=replaced, beside=staying)
            changed = _with_rules(candidate, written, replaced)
            if len(changed.text) <= self.under_test.options.playbook_limit:
                candidate = changed
            self.under_test.progress(f"Round {self._round}: writing rules", done, len(requests))
        return candidate

    async def _harmful_rule(self) -> Rule | None:
        """The rule without which most of the tasks that the playbook broke are right again."""
        now = by_id(self.outcomes)
        broken = [each.id for each in self.baseline if each.first_solved and now[each.id].failed]
        probe = broken[:PROBE_SIZE]
        cost = len(probe) * len(self.best.rules)
        # One broken task may well be chance.
        if len(probe) < 2 or len(self.best.rules) < 2 or not await self._can_run(cost + len(self.baseline)):
            return None
        self._runs_left -= cost
        fixed = []
        for number, rule in enumerate(self.best.rules, 1):
            stage = f"Round {self._round}: without rule {number} of {len(self.best.rules)}"
            outcomes = await self.under_test.attempt(self.best.without([rule]), probe, stage)
            fixed.append(len([each for each in outcomes if each.first_solved]))
        most, second = sorted(fixed, reverse=True)[:2]
        # If leaving out another rule fixes as many, the tasks owe it to chance.
        return self.best.rules[fixed.index(most)] if most > len(probe) / 2 and most > second else None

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
        if better or not self.best.rules:
            self.best, self.outcomes = candidate, outcomes
        return better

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
        return runs <= self._runs_left and (not self.best.rules or await self.under_test.can_afford(runs))


def _batches(group: Group) -> list[tuple[Group, Group]]:
    """The group, with the few failures to show in each request about it."""
    count = min(1 + len(group.failures) // FAILURES_FOR_ANOTHER_RULE, MOST_REQUESTS_FOR_A_GROUP)
    starts = range(0, count * FAILURES_IN_A_REQUEST, FAILURES_IN_A_REQUEST)
    return [
        (group, group._replace(failures=group.failures[at : at + FAILURES_IN_A_REQUEST])) for at in starts
    ]


def _is_about(rule: Rule, group: Group) -> bool:
    if group.label:
        return rule.sources[0].right_answer == group.label
    return bool({each.id for each in rule.sources} & {each.id for each in group.failures})


def _with_rules(candidate: Candidate, written: Sequence[Rule], replaced: Sequence[Rule]) -> Candidate:
    """Put the written rules in place of the replaced one, or else at the end. Copies are left out."""
    known = [words(line) for line in candidate.text.splitlines()]
    new = []
    for rule in written:
        if words(rule.text) not in known:
            known.append(words(rule.text))
            new.append(rule)
    if not (new and replaced):
        return replace(candidate, rules=(*candidate.rules, *new))
    at = candidate.rules.index(replaced[0])
    sources = tuple(by_id([*replaced[0].sources, *new[0].sources]).values())
    new[0] = Rule(new[0].text, sources)
    return replace(candidate, rules=(*candidate.rules[:at], *new, *candidate.rules[at + 1 :]))

"""One round of rules: a request for each cause of failure, and a place in the playbook for each new rule."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from langchain_core.messages import HumanMessage

from reflexion_graph.engine.messages.layout import numbered
from reflexion_graph.engine.text.words import overlap, words
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.candidates import Candidate, Rule
from reflexion_graph.experiments.learn.failures import Group, in_turn, words_in
from reflexion_graph.experiments.learn.rule_writer import RuleWriter
from reflexion_graph.experiments.learn.task_runs import TaskRun, by_id
from reflexion_graph.prompts import fill

FAILURES_IN_A_REQUEST = 4
REQUESTS_IN_A_ROUND = 16
FAILURES_FOR_ANOTHER_RULE = 8  # A large group may hide several causes, so it gets a request for so many.
MOST_REQUESTS_FOR_A_GROUP = 4
MOST_SUSPECTS = 6  # How many earlier rules are checked against a new rule, or against what still fails.
SAME_SUBJECT = 0.4  # The fraction of their words from which two rules are taken to be about one thing.

_IN_ANY_RULE = words_in("When you are asked, always. Answer when the writer.")
_NUMBERS = re.compile(r"\W*(?:(?:old )?rules?\W*)?(\d+(?:(?:\W+and)?[ ,]+\d+)*)\b", re.IGNORECASE)


async def with_new_rules(
    writer: RuleWriter,
    candidate: Candidate,
    groups: Sequence[Group],
    stage: str,
    is_weak: Callable[[Rule], bool] = lambda rule: False,
) -> Candidate:
    """Reword each weak rule on a cause, add a rule for every other cause, and drop what these outdate."""
    under_test, tried = writer.under_test, candidate.new_rules
    requests = in_turn(_batches(group) for group in groups)[:REQUESTS_IN_A_ROUND]
    for done, (whole, shown) in enumerate(requests, 1):
        related = [rule for rule in candidate.new_rules if _is_about(rule, whole)]
        weak = next((rule for rule in related if rule in tried and is_weak(rule)), None)
        staying = [rule for rule in related if rule != weak]
        for rule in await writer.write(shown, replacing=[weak] if weak else [], beside=staying):
            if words(rule.text) in map(words, candidate.text.splitlines()):
                continue
            changed = _with_rule(candidate, rule, weak, await _outdated_by(under_test, rule, candidate))
            if under_test.has_room_for(changed):
                candidate, weak = changed, None
            else:
                under_test.leave_out(rule.text, "The playbook is full. Raise --playbook-limit.")
        under_test.progress(stage, done, len(requests))
    return candidate


def most_requests(failures: int, *, has_earlier_rules: bool) -> int:
    """In one round. A rule may be asked for twice, and each of three is checked against the earlier ones."""
    return min(failures, REQUESTS_IN_A_ROUND) * (2 + 3 * has_earlier_rules)


def suspects(rules: Sequence[Rule], failures: Sequence[TaskRun], new: str = "") -> list[Rule]:
    """The rules that have most words in common with the new rule, and then with the failures."""
    written = words_in(new) - _IN_ANY_RULE
    seen = {word for each in failures for word in words_in(f"{each.task} {each.attempt} {each.feedback}")}

    def nearness(rule: Rule) -> tuple[float, int]:
        own = words_in(rule.text) - _IN_ANY_RULE
        return overlap(own, written), len(own & seen)

    related = [rule for rule in rules if not new or nearness(rule) > (0, 1)]
    return sorted(related, key=nearness, reverse=True)[:MOST_SUSPECTS]


async def _outdated_by(under_test: AgentUnderTest, new: Rule, candidate: Candidate) -> list[Rule]:
    """The earlier rules that the new one replaces, as the reflector says or else as their words show."""
    if not (offered := suspects(candidate.earlier_rules, new.sources, new.text)):
        return []
    listed = numbered(rule.text for rule in offered)
    request = fill(under_test.prompts["learn_outdated"], rules=listed, rule=new.text)
    reply = await under_test.ask([HumanMessage(request)])
    if numbers := _NUMBERS.match(reply):
        return [rule for number, rule in enumerate(offered, 1) if str(number) in words(numbers[1])]
    if "none" in words(reply)[:8]:
        return []
    shared = overlap(*(words_in(rule.text) - _IN_ANY_RULE for rule in (new, offered[0])))
    return offered[:1] if shared >= SAME_SUBJECT else []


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


def _with_rule(candidate: Candidate, new: Rule, weak: Rule | None, outdated: Sequence[Rule]) -> Candidate:
    """The new rule takes the place of the first one that it replaces, or else goes to the end."""
    new, gone = replace(new, replaces=tuple(outdated)), list(outdated)
    if weak:
        sources = tuple(by_id([*weak.sources, *new.sources]).values())
        new, gone = Rule(new.text, sources, replaces=weak.replaces + new.replaces), [weak, *gone]
    at = min(map(candidate.rules.index, gone), default=len(candidate.rules))
    later = (rule for rule in candidate.rules[at:] if rule not in gone)
    return replace(candidate, rules=(*candidate.rules[:at], new, *later))

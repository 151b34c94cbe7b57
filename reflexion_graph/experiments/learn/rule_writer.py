"""Have the reflector write a rule from a few failures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import shorten

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from reflexion_graph.engine.messages.layout import bullets, paragraphs
from reflexion_graph.engine.text import clip
from reflexion_graph.engine.text.words import words
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.candidates import Rule
from reflexion_graph.experiments.learn.failures import LABEL_LIMIT, Group
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.memory.copying import CopyFinder, Source
from reflexion_graph.memory.privacy import leaks, public_contacts
from reflexion_graph.prompts import DEFAULTS, fill

RULE_LIMIT = 400  # Characters.
MOST_RULES_IN_A_REPLY = 3
SHOWN_LIMIT = 1500  # Characters of one task, attempt or feedback in a request.

_BULLET = re.compile(r"\s*(?:[-*\u2022]|\d+[.)])\s+")
_INTRODUCTION = re.compile(r"\brules?\b", re.IGNORECASE)
_LEAD_IN = re.compile(r"[\s*#>]*(?:new )?rule(?: \d+)?[\s*]*:[\s*]*", re.IGNORECASE)


@dataclass(frozen=True)
class RuleWriter:
    under_test: AgentUnderTest
    copies: CopyFinder
    labels: set[str]
    contacts: set[str]  # The addresses that a rule may give, such as the help desk's.

    async def write(self, group: Group, *, replacing: Sequence[Rule], beside: Sequence[Rule]) -> list[Rule]:
        """Rules for the group's failures. The reflector gets one chance to fix a rule that cannot be kept.

        Args:
            group: The failures to show.
            replacing: Rules that were meant to prevent them, and did not.
            beside: Rules on the same cause that will stay.
        """
        request = self._request(group, replacing, beside)
        texts = await self._ask(request, group)
        if objection := self._objection(texts, group):
            request = [*request, AIMessage("\n".join(texts)), HumanMessage(objection)]
            texts = await self._ask(request, group)
        self.under_test.private_rules += sum(self._leaks(text, group) for text in texts)
        return [Rule(text, tuple(group.failures)) for text in texts if not self._objection([text], group)]

    def _leaks(self, text: str, group: Group) -> bool:
        return leaks(text, texts_in(group.failures), self.contacts)

    def _objection(self, texts: Sequence[str], group: Group) -> str | None:
        """Why these rules cannot be kept, in words for the reflector."""
        if any(self._leaks(text, group) for text in texts):
            return DEFAULTS["learn_private"]
        if copied := self.copies.copied("\n".join(texts), map(_as_source, group.failures)):
            return fill(DEFAULTS["learn_copied"], copied=", ".join(f'"{part}"' for part in copied[:5]))
        if any(len(text) > RULE_LIMIT for text in texts):
            return fill(DEFAULTS["learn_too_long"], limit=RULE_LIMIT)
        return None

    async def _ask(self, request: list[BaseMessage], group: Group) -> list[str]:
        texts = rules_in(await self.under_test.ask(request))
        if not self._needs_a_definition(group):
            return texts
        # The request ends with the sentence's start, and a model may reply with only the rest.
        start = self._request_for_a_definition(group).splitlines()[-1]
        return [
            f"{start} {text}" if text[0].islower() and str(group.label) not in text else text
            for text in texts
        ]

    def _needs_a_definition(self, group: Group) -> bool:
        """Among many labels, each needs a definition. A wrong yes or no needs the reason why it was wrong."""
        return group.label is not None and len(self.labels) > 2

    def _request(self, group: Group, replacing: Sequence[Rule], beside: Sequence[Rule]) -> list[BaseMessage]:
        defines_a_label = self._needs_a_definition(group)
        instructions = [DEFAULTS["learn_label" if defines_a_label else "learn"]]
        if self.under_test.own_playbook:
            instructions.append(fill(DEFAULTS["learn_own_playbook"], playbook=self.under_test.own_playbook))
        parts = []
        if replacing:
            parts.append(fill(DEFAULTS["learn_reword"], rules=bullets(rule.text for rule in replacing)))
        if beside:
            parts.append(fill(DEFAULTS["learn_known_rules"], rules=bullets(rule.text for rule in beside)))
        if defines_a_label:
            parts += [_labelled(group.failures), self._request_for_a_definition(group)]
        else:
            parts += [*(_described(failure) for failure in group.failures), DEFAULTS["learn_rule"]]
        return [SystemMessage(paragraphs(*instructions)), HumanMessage(paragraphs(*parts))]

    def _request_for_a_definition(self, group: Group) -> str:
        given = [failure.attempt.strip() for failure in group.failures]
        wrong = [each for each in given if each in self.labels] or given[:1]
        named = " or ".join(dict.fromkeys(shorten(each, LABEL_LIMIT) for each in wrong))
        return fill(DEFAULTS["learn_label_rule"], label=group.label, wrong=named)


def _described(failure: TaskRun) -> str:
    attempt = fill(DEFAULTS["learn_attempt"], attempt=clip(failure.attempt, SHOWN_LIMIT))
    return "\n".join([_task(failure), attempt, *corrections(failure)])


def _labelled(failures: Sequence[TaskRun]) -> str:
    """Tasks that have one label. A small model that reads the wrong label under each describes that one."""
    lines = []
    for failure in failures:
        lines.append(_task(failure))
        if failure.feedback and _feedback(failure) not in lines:
            lines.append(_feedback(failure))
    return "\n".join(lines)


def _task(failure: TaskRun) -> str:
    return fill(DEFAULTS["learn_task"], task=clip(failure.task, SHOWN_LIMIT))


def _feedback(failure: TaskRun) -> str:
    return fill(DEFAULTS["learn_feedback"], feedback=clip(failure.feedback, SHOWN_LIMIT))


def corrections(failure: TaskRun) -> list[str]:
    """All that is known about what would have been right."""
    lines = [_feedback(failure)] if failure.feedback else []
    if failure.solution:
        lines.append(fill(DEFAULTS["learn_solution"], answer=clip(failure.solution, SHOWN_LIMIT)))
    return lines


def policy_contacts(runs: Sequence[TaskRun]) -> set[str]:
    return public_contacts(Source(each.task, (), each.attempt, each.feedback) for each in runs)


def texts_in(runs: Sequence[TaskRun]) -> list[str]:
    """What a reflector may be shown of these runs."""
    return [text for each in runs for text in (each.task, each.attempt, each.feedback, each.solution or "")]


def _as_source(failure: TaskRun) -> Source:
    answers = [failure.right_answer] if failure.right_answer else []
    return Source(failure.task, answers, f"{failure.solution or ''}\n{failure.attempt}", failure.feedback)


def rules_in(reply: str) -> list[str]:
    """The items of a reply that is a list, or else its first paragraph. Each is one line of plain text."""
    blocks: list[list[str]] = [[]]
    items: list[list[str]] = []
    for line in reply.splitlines():
        if bullet := _BULLET.match(line):
            blocks.append([line[bullet.end() :]])
            items.append(blocks[-1])
        elif not line.strip() or line.lstrip().startswith(("```", "#")):
            blocks.append([])
        elif line.rstrip("* ").endswith(":") and not blocks[-1] and _INTRODUCTION.search(line):
            continue
        else:
            blocks[-1].append(line)
    texts = [_one_line(block) for block in items or blocks]
    texts = [text for text in texts if words(text) and not text.rstrip("*").endswith(":")]
    wanted = texts[: MOST_RULES_IN_A_REPLY if items else 1]
    return [text for text in wanted if not text.lstrip("*").startswith("NONE")]


def _one_line(lines: Sequence[str]) -> str:
    text = " ".join(" ".join(lines).split())
    lead_in = _LEAD_IN.match(text)
    return text[lead_in.end() :] if lead_in else text

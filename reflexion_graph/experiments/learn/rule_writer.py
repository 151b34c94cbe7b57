"""Have the reflector write a rule from a few failures."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import NamedTuple, Self

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from reflexion_graph.engine.messages.conversation import joined
from reflexion_graph.engine.messages.layout import bullets, paragraphs
from reflexion_graph.engine.text import clip
from reflexion_graph.engine.text.words import words
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.candidates import Rule
from reflexion_graph.experiments.learn.failures import LABEL_LIMIT, Group, labels_of
from reflexion_graph.experiments.learn.replies import rules_in, says_what_to_do
from reflexion_graph.experiments.learn.showing import Display
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.experiments.report.transcripts import room_for
from reflexion_graph.memory.copying import PASSAGE, CopyFinder, Source
from reflexion_graph.memory.privacy import leaks, public_contacts
from reflexion_graph.prompts import fill

RULE_LIMIT = 400  # Characters.
# The fractions of a request that the system prompt, the playbook and any one list of rules may take.
INSTRUCTIONS, PLAYBOOK, RULES = 1 / 4, 1 / 8, 1 / 10

_ABOUT_THE_WRITER = re.compile(r"(?:when )?the (?:writer|user|customer)\b\s*", re.IGNORECASE)


class _Objection(NamedTuple):
    """Why a rule cannot be kept."""

    for_the_reflector: str
    for_the_user: str


@dataclass(frozen=True)
class RuleWriter:
    under_test: AgentUnderTest
    copies: CopyFinder
    comments: Sequence[str]  # What people wrote about runs in production.
    labels: set[str]
    contacts: set[str]  # The addresses that a rule may give, such as the help desk's.

    @classmethod
    def of(cls, under_test: AgentUnderTest, training: Sequence[TaskRun]) -> Self:
        labels = labels_of(training)
        copies = CopyFinder((f"{_given(each)} {each.solution or ''}" for each in training), labels)
        comments = [each.view.comment for each in training if each.from_production and each.view.comment]
        return cls(under_test, copies, comments, labels, policy_contacts(training))

    async def write(self, group: Group, *, replacing: Sequence[Rule], beside: Sequence[Rule]) -> list[Rule]:
        """Rules for the group's failures. The reflector gets one chance to fix a rule that cannot be kept.

        Args:
            group: The failures to show, as far as they fit.
            replacing: Rules that were meant to prevent them, and did not.
            beside: Rules on the same cause that will stay.
        """
        request, group = self._request(group, replacing, beside)
        texts = await self._ask(request, group)
        if objection := next(filter(None, (self._objection(text, group) for text in texts)), None):
            request = [*request, AIMessage("\n".join(texts)), HumanMessage(objection.for_the_reflector)]
            texts = await self._ask(request, group)
        rules = []
        for text in texts:
            if objection := self._objection(text, group):
                self.under_test.leave_out(None if self._leaks(text, group) else text, objection.for_the_user)
            else:
                rules.append(Rule(text, tuple(group.failures)))
        return rules

    def _prompt(self, name: str, **fields: object) -> str:
        return fill(self.under_test.prompts[name], **fields)

    def _leaks(self, text: str, group: Group) -> bool:
        return leaks(text, texts_in(group.failures), self.contacts)

    def _copied(self, text: str, failures: Sequence[TaskRun]) -> list[str]:
        """A comment may teach a word or a number. A passage that only one has may be a customer's own."""
        said = Counter(part for each in self.comments for part in CopyFinder().copied(text, [Source(each)]))
        passages = [part for part, count in said.items() if count == 1 and len(words(part)) >= PASSAGE]
        return self.copies.copied(text, map(_as_source, failures)) + passages

    def _objection(self, text: str, group: Group) -> _Objection | None:
        if self._leaks(text, group):
            return _Objection(self._prompt("learn_private"), "It holds personal data or a secret.")
        if copied := self._copied(text, group.failures):
            quoted = ", ".join(f'"{part}"' for part in copied[:5])
            return _Objection(self._prompt("learn_copied", copied=quoted), f"It copies {quoted} from a task.")
        if len(text) > RULE_LIMIT:
            too_long = self._prompt("learn_too_long", limit=RULE_LIMIT)
            return _Objection(too_long, f"It has more than {RULE_LIMIT} characters.")
        if not says_what_to_do(text):
            return _Objection(self._prompt("learn_no_action"), "It does not say what to do.")
        return None

    async def _ask(self, request: list[BaseMessage], group: Group) -> list[str]:
        texts = rules_in(await self.under_test.ask(request))
        return [self._completed(text, group) for text in texts] if self._needs_a_definition(group) else texts

    def _completed(self, text: str, group: Group) -> str:
        """The request ends with the sentence's start, and a model may reply with only the rest."""
        if set(words(str(group.label))) <= set(words(text)) and says_what_to_do(text):
            return text
        start = self._request_for_a_definition(group).splitlines()[-1]
        if about_the_writer := _ABOUT_THE_WRITER.match(text):
            return f"{start} {text[about_the_writer.end() :]}"
        return f"{start} {text}" if text[0].islower() else text

    def _needs_a_definition(self, group: Group) -> bool:
        """Among many labels, each needs a definition. A wrong yes or no needs the reason why it was wrong."""
        return group.label is not None and len(self.labels) > 2

    def _request(
        self, group: Group, replacing: Sequence[Rule], beside: Sequence[Rule]
    ) -> tuple[list[BaseMessage], Group]:
        """The request, and the group with only those failures that it shows."""
        room, defines_a_label = room_for(self.under_test.reflector), self._needs_a_definition(group)

        def quoting(prompt: str, field: str, text: str, fraction: float) -> str:
            return self._prompt(prompt, **{field: clip(text, int(room * fraction))}) if text else ""

        instructions = group.failures[0].view.instructions
        system = paragraphs(
            self._prompt("learn_label" if defines_a_label else "learn_mixed" if group.is_mixed else "learn"),
            quoting("learn_instructions", "instructions", instructions, INSTRUCTIONS),
            quoting("learn_own_playbook", "playbook", self.under_test.unchanged.users_text, PLAYBOOK),
        )
        rules = paragraphs(
            quoting("learn_reword", "rules", bullets(rule.text for rule in replacing), RULES),
            quoting("learn_known_rules", "rules", bullets(rule.text for rule in beside), RULES),
        )
        # Some room is kept for a first reply and the objection to it.
        left = room - len(system) - len(rules) - len(self._prompt("learn_rule")) - 2 * RULE_LIMIT
        display = Display(self.under_test.prompts)
        alike = [each for each in group.failures if each.view.instructions == instructions]
        group = group._replace(failures=display.fitting(alike, left))
        if defines_a_label:
            body = joined(
                rules, display.labelled(group.failures, left), self._request_for_a_definition(group)
            )
        else:
            body = joined(rules, display.described(group.failures, left), self._prompt("learn_rule"))
        return [SystemMessage(system), HumanMessage(body)], group

    def _request_for_a_definition(self, group: Group) -> str:
        given = [failure.attempt.strip() for failure in group.failures]
        wrong = [each for each in given if each in self.labels] or given[:1]
        named = " or ".join(dict.fromkeys(shorten(each, LABEL_LIMIT) for each in wrong))
        return self._prompt("learn_label_rule", label=group.label, wrong=named)


def policy_contacts(runs: Sequence[TaskRun]) -> set[str]:
    return public_contacts(Source(each.task_with_data, (), each.attempt, each.feedback) for each in runs)


def texts_in(runs: Sequence[TaskRun]) -> list[str]:
    """What a reflector may be shown of these runs."""
    return [
        text
        for each in runs
        for text in (each.task, each.attempt, each.feedback, each.solution or "", *each.view.texts())
    ]


def _given(run: TaskRun) -> str:
    """The task. What tools return in production is about a real user, and so counts as part of it."""
    entries = (*run.view.entries, *run.view.right_entries) if run.from_production else ()
    return "\n".join(
        [run.task_with_data, *(entry.text for entry in entries if entry.role in ("user", "tool"))]
    )


def _as_source(failure: TaskRun) -> Source:
    answers = [failure.right_answer] if failure.right_answer else []
    attempts = f"{failure.solution or ''}\n{failure.attempt}"
    return Source(_given(failure), answers, attempts, failure.feedback)

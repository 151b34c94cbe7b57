"""A candidate playbook: the user's own lines, then rules, then examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reflexion_graph.engine.messages.layout import bullets, paragraphs
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.prompts import DEFAULTS, fill


@dataclass(frozen=True)
class Rule:
    text: str
    sources: tuple[TaskRun, ...]  # The failures that it was written from.


@dataclass(frozen=True)
class Candidate:
    """What one method proposes. `own` is the user's playbook, and `prose` is what `gepa` wrote."""

    method: str
    own: str = ""
    rules: tuple[Rule, ...] = ()
    examples: tuple[TaskRun, ...] = ()
    prose: str = ""

    @property
    def text(self) -> str:
        parts = [self.own, self.prose]
        if self.rules:
            parts.append(fill(DEFAULTS["playbook_rules"], rules=bullets(rule.text for rule in self.rules)))
        if self.examples:
            examples = paragraphs(*(example_text(each) for each in self.examples))
            parts.append(fill(DEFAULTS["playbook_examples"], examples=examples))
        return paragraphs(*parts)

    @property
    def is_new(self) -> bool:
        return self.text != self.own

    @property
    def may_quote_tasks(self) -> bool:
        """Only rules are checked for what they copy."""
        return bool(self.examples or self.prose)

    def without(self, rules: Sequence[Rule]) -> "Candidate":
        return replace(self, rules=tuple(rule for rule in self.rules if rule not in rules))


def example_text(outcome: TaskRun) -> str:
    return fill(DEFAULTS[outcome.example_prompt], task=outcome.task.strip(), answer=outcome.solution)

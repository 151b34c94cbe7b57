"""A candidate playbook: the user's own lines, then rules, then examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from reflexion_graph.engine.messages.layout import bullets, paragraphs
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.memory.examples.rows import size_of
from reflexion_graph.memory.examples.search import ListedExamples
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.prompts import DEFAULTS, fill


@dataclass(frozen=True)
class Rule:
    text: str
    sources: tuple[TaskRun, ...]  # The failures that it was written from.


@dataclass(frozen=True)
class Candidate:
    """What one method proposes. `own` is the user's playbook, and `prose` is what `gepa` wrote.

    The `examples` are part of the text. `retrieval` has those of which each task gets its nearest.
    """

    method: str
    own: str = ""
    rules: tuple[Rule, ...] = ()
    examples: tuple[TaskRun, ...] = ()
    prose: str = ""
    retrieval: Playbook | None = None
    prompts: Mapping[str, str] = field(default_factory=lambda: DEFAULTS, repr=False)  # These word it.

    @property
    def text(self) -> str:
        parts = [self.own, self.prose]
        if self.rules:
            parts.append(
                fill(self.prompts["playbook_rules"], rules=bullets(rule.text for rule in self.rules))
            )
        if self.examples:
            examples = paragraphs(*(self.example_text(each) for each in self.examples))
            parts.append(fill(self.prompts["playbook_examples"], examples=examples))
        return paragraphs(*parts)

    @property
    def size(self) -> int:
        """About how many characters it adds to a request."""
        if not (self.retrieval and isinstance(listed := self.retrieval.examples, ListedExamples)):
            return len(self.text)
        return len(self.text) + round(self.retrieval.count * fmean(map(size_of, listed.rows)))

    @property
    def may_quote_tasks(self) -> bool:
        """Only rules are checked for what they copy."""
        return bool(self.examples or self.prose or self.retrieval)

    def without(self, rules: Sequence[Rule]) -> "Candidate":
        return replace(self, rules=tuple(rule for rule in self.rules if rule not in rules))

    def example_text(self, run: TaskRun) -> str:
        return fill(self.prompts[run.example_prompt], task=run.task_with_data.strip(), answer=run.solution)

"""A candidate playbook: the user's own lines, then rules, then examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal, NamedTuple, Self

from reflexion_graph.engine.messages.layout import paragraphs
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.memory.examples.rows import size_of
from reflexion_graph.memory.examples.search import ListedExamples
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.prompts import DEFAULTS, fill


@dataclass(frozen=True)
class Rule:
    """A line in the list of rules.

    Args:
        text: For a line of the user's, the whole line.
        sources: The failures that it was written from, or that it is retired for.
        origin: Whether it is written now, was learnt in an earlier round, or is the user's.
        replaces: The earlier rules that it takes the place of.
    """

    text: str
    sources: tuple[TaskRun, ...] = ()
    origin: Literal["new", "earlier", "user"] = "new"
    replaces: tuple["Rule", ...] = ()

    @property
    def line(self) -> str:
        return self.text if self.origin == "user" else f"- {self.text}"


class Correction(NamedTuple):
    """An example of an earlier round whose task now has another right answer."""

    task_id: str
    prompt: str
    before: str
    after: str | None  # `None` if the new answer may not be quoted, so that the example is removed.


@dataclass(frozen=True)
class Candidate:
    """What one method proposes.

    Args:
        own: The user's lines before the rules. `between` has those before the examples, and `after` the rest.
        examples: New ones for the text, which `earlier_examples` follow.
        prose: What `gepa` wrote.
        retrieval: Has the examples of which each task gets its nearest, if these have changed.
        retired: Earlier rules that it leaves out, with no new rule in their place.
        corrections: Earlier examples that it replaces or leaves out.
        prompts: These word it.
    """

    method: str
    own: str = ""
    between: str = ""
    after: str = ""
    rules: tuple[Rule, ...] = ()
    examples: tuple[TaskRun, ...] = ()
    earlier_examples: tuple[str, ...] = ()
    prose: str = ""
    retrieval: Playbook | None = None
    retired: tuple[Rule, ...] = ()
    corrections: tuple[Correction, ...] = ()
    prompts: Mapping[str, str] = field(default_factory=lambda: DEFAULTS, repr=False)

    @property
    def text(self) -> str:
        rules = "\n".join(rule.line for rule in self.rules)
        examples = paragraphs(*map(self.example_text, self.examples), *self.earlier_examples)
        return paragraphs(
            self.own,
            self.prose,
            rules and fill(self.prompts["playbook_rules"], rules=rules),
            self.between,
            examples and fill(self.prompts["playbook_examples"], examples=examples),
            self.after,
        )

    @property
    def users_text(self) -> str:
        """The lines that no method changes."""
        listed = "\n".join(rule.line for rule in self.rules if rule.origin == "user")
        return paragraphs(self.own, listed, self.between, self.after)

    @property
    def new_rules(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.origin == "new"]

    @property
    def earlier_rules(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.origin == "earlier"]

    @property
    def size(self) -> int:
        """About how many characters it adds to a request."""
        if not (self.retrieval and isinstance(listed := self.retrieval.examples, ListedExamples)):
            return len(self.text)
        return len(self.text) + round(self.retrieval.count * fmean(map(size_of, listed.rows)))

    @property
    def may_quote_tasks(self) -> bool:
        """Only rules are checked for what they copy."""
        return bool(self.examples or self.prose or (self.retrieval and self.retrieval.examples))

    def without(self, rules: Sequence[Rule]) -> Self:
        """A new rule gives its place back to those that it replaced."""
        kept = (each for rule in self.rules for each in (rule.replaces if rule in rules else [rule]))
        return replace(self, rules=tuple(kept))

    def retiring(self, rule: Rule, failures: Sequence[TaskRun]) -> Self:
        return replace(self.without([rule]), retired=(*self.retired, replace(rule, sources=tuple(failures))))

    def keeping_both(self, new: Rule) -> Self:
        """The new rule stays, and those that it replaced come back."""
        both = [*new.replaces, replace(new, replaces=())]
        return replace(
            self, rules=tuple(each for rule in self.rules for each in (both if rule == new else [rule]))
        )

    def example_text(self, run: TaskRun) -> str:
        return fill(self.prompts[run.example_prompt], task=run.task_with_data.strip(), answer=run.solution)

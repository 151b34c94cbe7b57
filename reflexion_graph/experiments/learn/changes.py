"""How a candidate differs from the playbook that the round started from, and why."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

from reflexion_graph.experiments.learn.candidates import Candidate
from reflexion_graph.experiments.learn.task_runs import TaskRun


class Line(NamedTuple):
    """A line of a diff, or several that have one reason."""

    sign: Literal["+", "-", " "]
    text: str
    reason: str = ""
    evidence: Sequence[TaskRun] = ()


def changes(chosen: Candidate) -> list[dict[str, Any]]:
    """Each rule and example that is new, reworded or gone, as the summary holds it."""

    def change(kind: str, before: str | None, after: str | None, ids: list[str]) -> dict[str, Any]:
        return {"of": kind, "before": before, "after": after, "from": ids}

    rules = [
        change("rule", old, rule.text, [each.id for each in rule.sources])
        for rule in chosen.new_rules
        for old in [each.text for each in rule.replaces] or (None,)
    ]
    rules += [change("rule", rule.text, None, [each.id for each in rule.sources]) for rule in chosen.retired]
    return rules + [change("example", each.before, each.after, [each.task_id]) for each in chosen.corrections]


def diff(start: Candidate, chosen: Candidate) -> Iterator[Line]:
    """The whole text, in which each rule and each example is one entry."""
    before, after, known = _entries(start), _entries(chosen), {}
    for rule in chosen.new_rules:
        known[rule.line] = ("Written from", rule.sources)
        known |= {old.line: ("Reworded because of", rule.sources) for old in rule.replaces}
    known |= {
        rule.line: ("Retired, since the agent did better without it on", rule.sources)
        for rule in chosen.retired
    }
    known |= {chosen.example_text(each): ("An example made of", (each,)) for each in chosen.examples}
    corrected = set(start.earlier_examples) ^ set(chosen.earlier_examples)
    known |= dict.fromkeys(corrected, ("This task's answer was corrected.", ()))

    for kind, first, end, new_first, new_end in SequenceMatcher(None, before, after, False).get_opcodes():
        if kind == "equal":
            yield Line(" ", "\n".join(before[first:end]))
        else:
            yield from (Line("-", text, *known.get(text, ())) for text in before[first:end] if text)
            yield from (Line("+", text, *known.get(text, ())) for text in after[new_first:new_end] if text)


def _entries(candidate: Candidate) -> list[str]:
    entries, rest = [], candidate.text
    for example in (*map(candidate.example_text, candidate.examples), *candidate.earlier_examples):
        lines, _, rest = rest.partition(example)
        entries += [*lines.splitlines(), example]
    return [each for each in (*entries, *rest.splitlines()) if each.strip()]

"""Tell what an earlier round learnt from the user's own lines, in the playbook that a round starts from.

Only the last list in the very form that `learn` writes can hold learnt rules. Where the playbook is still in
its results folder, the summary there says which lines of that list they are.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from reflexion_graph.engine.storage.outputs import write_outputs
from reflexion_graph.experiments.learn.candidates import Candidate, Rule
from reflexion_graph.experiments.runner.fingerprint import digest
from reflexion_graph.memory.examples.search import ListedExamples
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.roles import Example

_LEARNT_EXAMPLES = Path("checkpoints", "examples.txt")  # A hash of each, as it was written.


def as_candidate(playbook: Playbook, prompts: Mapping[str, str]) -> Candidate:
    """The playbook in its parts."""
    before, examples, after = _examples_in(playbook.text, prompts)
    own, rules, between = _rules_in(before, prompts, rules_on_record(playbook))
    return Candidate(
        "none", own, between, after, rules=tuple(rules), earlier_examples=tuple(examples), prompts=prompts
    )


def rules_on_record(playbook: Playbook) -> list[str] | None:
    """The learnt rules, if the summary of the round that wrote this playbook is beside it."""
    if playbook.path is None:
        return None
    try:
        summary = json.loads(playbook.path.with_name("summary.json").read_bytes())
        is_its_summary = Path(summary["playbook"]).name == playbook.path.name
        return [rule["text"] for rule in summary["rules"]] if is_its_summary else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def users_examples(playbook: Playbook) -> list[Example]:
    """Those of its examples that are not known to be as an earlier round wrote them."""
    record = playbook.path and playbook.path.parent / _LEARNT_EXAMPLES
    learnt = set(record.read_text().split()) if record and record.is_file() else set()
    return [each for each in listed_examples(playbook) if _hash(each) not in learnt]


def record_examples(out: Path, written: Iterable[Example], users: Iterable[Example]) -> None:
    """Note which examples are learnt, for the next round."""
    learnt = sorted(set(map(_hash, written)) - set(map(_hash, users)))
    write_outputs(out, {out / _LEARNT_EXAMPLES: "\n".join(learnt).encode()})


def listed_examples(playbook: Playbook) -> Sequence[Example]:
    return playbook.examples.rows if isinstance(playbook.examples, ListedExamples) else ()


def _hash(example: Example) -> str:
    return digest([example])[:16]


def _rules_in(
    text: str, prompts: Mapping[str, str], on_record: Collection[str] | None
) -> tuple[str, list[Rule], str]:
    """The text before the list of learnt rules, that list's lines, and the text after it."""
    before, section = _last_section(text, prompts["playbook_rules"], "- ")
    listed, _, after = section.partition("\n\n")
    lines = listed.splitlines()
    rules = [Rule(line, origin="user") for line in lines]
    for at, line in enumerate(lines):
        goes_on = "".join(lines[at + 1 : at + 2]).startswith((" ", "\t"))  # A learnt rule has one line.
        if line.startswith("- ") and not goes_on and (on_record is None or line[2:] in on_record):
            rules[at] = replace(rules[at], text=line[2:], origin="earlier")
    return (before, rules, after) if any(rule.origin == "earlier" for rule in rules) else (text, [], "")


def _examples_in(text: str, prompts: Mapping[str, str]) -> tuple[str, list[str], str]:
    """The text before the examples that were learnt, those examples, and the text after them."""
    start = prompts["playbook_example"].partition("{")[0]
    before, section = _last_section(text, prompts["playbook_examples"], start)
    if not (start and section) or _last_section(section, prompts["playbook_rules"], "- ")[1]:
        return text, [], ""  # Examples before the last rules are the user's, or were kept as the user's.
    *examples, last = re.split(rf"\n\n(?={re.escape(start)})", section)
    # Nothing marks the end of the last answer, so all after its first paragraph may be the user's.
    label = prompts["playbook_example"].partition("{task}")[2].partition("{")[0]
    end = last.find("\n\n", max(last.find(label), 0))
    return (before, [*examples, last], "") if end < 0 else (before, [*examples, last[:end]], last[end + 2 :])


def _last_section(text: str, template: str, start: str) -> tuple[str, str]:
    """The text before the template's heading and after it, where that is followed by `start`."""
    heading, _, rest = template.partition("{")
    at = f"\n{text}".rfind(f"\n{heading}{start}")
    if at < 0 or not heading.strip() or rest.partition("}")[2]:
        return text, ""
    return text[:at].removesuffix("\n").removesuffix("\n"), text[at + len(heading) :]

"""Split a rubric into its criteria, write the verdict on one as feedback, and read that back."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from reflexion_graph.engine.text.strings import closing_bracket
from reflexion_graph.evaluators.rubric_tables import with_tables_as_lists
from reflexion_graph.prompts import DEFAULTS
from reflexion_graph.roles import Task

MAX_CRITERIA = 100
MAX_CHARACTERS = 100_000

_BULLET = re.compile(r"\s*+(?:[-*+•]|\d++[.)])\s+(?:\[[ xX]\]\s*)?")
_HEADING = re.compile(r"#++(?:\s|\w++\s*$)|##")
_SAYS_SOMETHING = re.compile(r"\.$|\d [a-z]|[\"“/]")  # A full stop, a quantity, a quoted word or a pattern.

_PASS, _FAIL = "PASS: ", "FAIL: "
_ONLY_CRITERIA = DEFAULTS["judge_unmet"].removesuffix("{criteria}") + "- "


class Unmet(NamedTuple):
    """Something that a feedback objects to: a judge's criterion, or else any text."""

    text: str  # A criterion keeps its `FAIL:`, without which it would read as praise.
    is_criterion: bool = False
    reason: str = ""


def criteria_in(task: Task) -> list[str]:
    """The criteria of a task's `data["rubric"]`, or none if it has no rubric."""
    rubric = task["data"].get("rubric")
    return read_criteria(rubric) if rubric else []


def read_criteria(rubric: str | Sequence[str]) -> list[str]:
    """Read a list of criteria, or a text with one in each line, list item or table row.

    A table is in Markdown, CSV or JSON. Its header, a heading and the title of a list are not criteria.
    """
    if isinstance(rubric, str):
        if len(rubric) > MAX_CHARACTERS:
            raise ValueError(
                f"The rubric has {len(rubric):,} characters, and the limit is {MAX_CHARACTERS:,}."
            )
        criteria = _from_lines(with_tables_as_lists(rubric))
    elif isinstance(rubric, Iterable) and not isinstance(rubric, dict):
        criteria = [str(each).strip() for each in rubric if str(each).strip()]
    else:
        raise ValueError(f"A rubric must be a text or a list of criteria, not {rubric!r:.100}.")
    if not 0 < len(criteria) <= MAX_CRITERIA:
        raise ValueError(
            f"The rubric has {len(criteria)} criteria. Give from 1 to {MAX_CRITERIA}, one a line."
        )
    return criteria


def _from_lines(lines: list[str]) -> list[str]:
    lines = [line for line in lines if re.search(r"\w", line) and not _HEADING.match(line)]
    if not any(map(_BULLET.match, lines)):
        return [line.strip() for line in lines]
    criteria: list[str] = []
    for at, line in enumerate(lines):
        text = line.strip(" \t*_")
        is_title = at == 0 and not _SAYS_SOMETHING.search(text)
        if bullet := _BULLET.match(line):
            criteria.append(line[bullet.end() :].strip())
        elif criteria and line[0].isspace():  # The item above goes on.
            criteria[-1] += f" {line.strip()}"
        elif not (is_title or text.endswith(":")):
            criteria.append(line.strip())
    return criteria


def feedback_line(criterion: str, passed: bool, reason: str) -> str:
    """`FAIL: criterion (reason)`, in a form that `read_feedback` can take apart."""
    line = (_PASS if passed else _FAIL) + " ".join(criterion.splitlines())
    if _last_parenthesis(f"({reason})") != 0:
        reason = reason.replace("(", "[").replace(")", "]")
    return f"{line} ({reason})" if reason else line


def read_feedback(feedback: str) -> list[Unmet]:
    """The failed criteria that a feedback ends with. Without any, it is one text, less what has passed."""
    feedback = feedback.strip()
    if _ONLY_CRITERIA in feedback:
        return [Unmet(_FAIL + each, True) for each in feedback.partition(_ONLY_CRITERIA)[2].split("\n- ")]
    lines = feedback.splitlines()
    verdicts = list(takewhile(lambda line: line.startswith((_PASS, _FAIL)), reversed(lines)))
    failed = [_as_unmet(line) for line in reversed(verdicts) if line.startswith(_FAIL)]
    return failed or [Unmet("\n".join(line for line in lines if not line.startswith(_PASS)))]


def _as_unmet(text: str) -> Unmet:
    start = _last_parenthesis(text)
    if not start or text[start - 1] != " ":
        return Unmet(text)
    return Unmet(text[: start - 1], True, text[start + 1 : -1])


def _last_parenthesis(text: str) -> int | None:
    """Where the parenthesis that ends a text opens."""
    length = closing_bracket(text[-2::-1], ")", "(") if text.endswith(")") else None
    return None if length is None else len(text) - length - 2

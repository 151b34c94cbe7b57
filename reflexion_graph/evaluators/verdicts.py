"""Read a judge's verdicts from the place where it was asked to put them, and from nowhere else.

That place is the start of a line (`1. PASS: reason`), or a field of a reply that is all JSON. Words
elsewhere never make a verdict. They can only make a pass unclear, and what is unclear is `None`.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reflexion_graph.text.markdown import parser

_NUMBER = re.compile(r"(?:criterion *#?)?(\d{1,3})(?: *[.):|\]-]|(?= )|$)", re.I)
_VERDICT = re.compile(
    r"(?<![\w\"'“\u2018~/])(?:(?P<no>fail(?:s|ed)?|not pass(?:ed)?)|pass(?:es|ed)?)"
    # "Pass rate is low", "PASS or FAIL" and "PASS is not deserved" are no verdicts.
    r"(?= *+(?:$|[^\w\s\"'”\u2019?/=~-]|-+ |\"|(?:because|the|it)\b|(?-i:[A-Z][a-z]* )))",
    re.I,
)
_LABEL_WORDS = {"verdict", "result", "final", "my", "overall", "judgement", "judgment", "criterion", "status"}
_OVERALL = re.compile(r"\W*(?:overall|final)\b", re.I)
_BARE = {"yes": True, "true": True, "no": False, "false": False}
_RETRACTION = re.compile(
    r"\b(?:verdict|judge?ment|conclusion|overall|correction|actually|wait|pass(?:ed)? *:)(?: is)?\W{1,8}"
    r"(?:fail(?:s|ed)?|not? (?:a )?pass|wrong|incorrect|no|false)\b(?! \w)|(?-i:\bNOT PASS)"
    r"|\b(?:answer|it|this|that) (?:is (?:wrong|incorrect|not correct)|fails|does not pass)(?! \w)",
    re.I,
)
_SHOUTED = re.compile(r"(?<!PASS or )(?<![/\"'“])\bFAIL(?:S|ED)?\b|❌")
_QUOTATION = re.compile(r"<(answer[\w-]*)>.*?(?:</\1>|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE)
_VERDICT_KEYS = ("verdict", "passed", "pass", "met", "result")
_REASON_KEYS = ("reason", "explanation", "comment", "feedback")


class Ruling(NamedTuple):
    """The verdict on one criterion."""

    passed: bool
    reason: str


def verdict_schema(count: int) -> dict[str, Any]:
    """The JSON schema of a reply on `count` criteria. Each has a required key, so none can be skipped."""

    def object_of(properties: dict[str, Any]) -> dict[str, Any]:
        required = list(properties)
        return {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }

    ruling = {"reason": {"type": "string"}, "verdict": {"type": "string", "enum": ["PASS", "FAIL"]}}
    rulings = object_of({str(number): object_of(ruling) for number in range(1, count + 1)})
    return {"title": "Verdicts", "description": "The verdict on each criterion, by its number.", **rulings}


def read_verdicts(reply: str, criteria: Sequence[str], answer: str = "") -> list[Ruling] | None:
    """A ruling for each criterion, or `None` unless all of them are clear.

    Args:
        reply: What the judge wrote.
        criteria: The criteria, in the order of their numbers.
        answer: The text that was judged. A pass that the judge only quotes from it does not count.
    """
    if reply.lstrip().startswith(("{", "[")) and (rulings := _from_json(reply, len(criteria))):
        return rulings
    prose, blocks = _split_off_blocks(reply)
    lines = _plain_lines(_QUOTATION.sub("", prose))
    found = list(_from_lines(lines, criteria))
    if not found and len(blocks) == 1 and reply.rstrip().endswith("```"):  # The verdicts are in a code block.
        is_quoted = bool(lines) and _letters(blocks[0]) in _letters(answer)
        return None if is_quoted or "```" in blocks[0] else read_verdicts(blocks[0], criteria, answer)

    if len(found) < len(lines):  # Among other words, a lone "Yes" may be the answer that the judge repeats.
        found = [each for each in found if not re.search(r"(?i)\A[\W\d]*+(?:yes|true)\W*\Z", each[0])]
    # The answer may hold lines that look like verdicts, for the judge to repeat among its own words.
    planted = {_letters(line) for line in answer.split("\n")}
    if len(found) < len(lines) or not all(ruling.passed for _, _, ruling in found):
        found = [each for each in found if not (each[2].passed and _letters(each[0]) in planted)]
    rulings = _one_for_each([(number, ruling) for _, number, ruling in found], len(criteria))
    if rulings and all(ruling.passed for ruling in rulings):
        own_lines = [line for line in _plain_lines(reply) if _letters(line) not in planted]
        return None if _casts_doubt(own_lines, criteria, answer) else rulings
    return rulings


def _split_off_blocks(reply: str) -> tuple[str, list[str]]:
    """A reply without its code blocks, in which judges quote the answer, and those blocks."""
    lines, blocks = re.split(r"\r\n?|\n", reply), []
    for token in parser().parse(reply) if "```" in reply else []:
        if token.type == "fence" and token.map:
            lines[slice(*token.map)] = [""] * len(range(*token.map))
            blocks.append(token.content)
    return "\n".join(lines), blocks


def _plain_lines(text: str) -> list[str]:
    return [" ".join(re.sub(r"[*`]|__", "", line).split()) for line in text.split("\n") if line.strip()]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()


def _casts_doubt(lines: list[str], criteria: Sequence[str], answer: str) -> bool:
    """Whether a judge who passed every criterion also says the opposite somewhere."""
    if any(not ruling.passed for _, _, ruling in _from_lines(lines, criteria)):
        return True
    may_mention_fail = any("FAIL" in text for text in (answer, *criteria))
    return any(_RETRACTION.search(line) or (_SHOUTED.search(line) and not may_mention_fail) for line in lines)


def _from_lines(lines: list[str], criteria: Sequence[str]) -> Iterator[tuple[str, int | None, Ruling]]:
    """Each line that starts with a verdict, and the number of the criterion under which it stands."""
    number = None
    for line in lines:
        text = line.lstrip("#|[(•+- ✅❌")
        if numbered := _NUMBER.match(text):
            number, text = int(numbered[1]), text[numbered.end() :]
        elif len(criteria) > 1 and _OVERALL.match(text):
            continue
        criterion = criteria[number - 1] if number and number <= len(criteria) else criteria[0]
        if ruling := _ruling(text, criterion):
            yield line, number, ruling


def _ruling(text: str, criterion: str) -> Ruling | None:
    """The verdict that opens a text. Only a label, or words of the criterion, may stand before it."""
    if (bare := text.strip(" .!|").lower()) in _BARE:
        return Ruling(_BARE[bare], "")
    if criterion and text.lstrip(" |").casefold().startswith(echo := criterion.rstrip(".").casefold()):
        text = text.lstrip(" |")[len(echo) :]
    if not (verdict := _VERDICT.search(text)):
        return None
    label = text[: verdict.start()]
    words = set(re.findall(r"\w+", label.casefold()))
    if words - _LABEL_WORDS - set(re.findall(r"\w+", criterion.casefold())) or re.search(r"\w ?$", label):
        return None
    return Ruling(verdict["no"] is None, text[verdict.end() :].lstrip(" :|.,)]\u2013\u2014-").rstrip(" |."))


def _one_for_each(found: list[tuple[int | None, Ruling]], count: int) -> list[Ruling] | None:
    if count == 1:
        groups = [[ruling for _, ruling in found]]
    elif all(number is None for number, _ in found):
        groups = [[ruling] for _, ruling in found]
    else:
        groups = [[ruling for at, ruling in found if at == number] for number in range(1, count + 1)]
    if len(groups) != count or any(len({ruling.passed for ruling in group}) != 1 for group in groups):
        return None
    return [group[0] for group in groups]


def _from_json(reply: str, count: int) -> list[Ruling] | None:
    try:
        value = json.loads(reply, strict=False)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, dict):
        listed = [
            value[key] for key in ("criteria", "verdicts", "results") if isinstance(value.get(key), list)
        ]
        by_number = [value.get(str(number)) for number in range(1, count + 1)]
        value = listed[0] if listed else by_number if "1" in value else [value]
    if all(isinstance(item, dict) and isinstance(item.get("criterion"), int) for item in value):
        value = sorted(value, key=lambda item: item["criterion"])
        if len({item["criterion"] for item in value}) != len(value):
            return None
    rulings = [ruling for item in value if (ruling := _from_item(item))]
    return rulings if len(rulings) == len(value) == count else None


def _from_item(item: Any) -> Ruling | None:
    fields = (
        {key.lower(): value for key, value in item.items()} if isinstance(item, dict) else {"verdict": item}
    )
    rulings = [_ruling(str(fields[key]), "") for key in _VERDICT_KEYS if key in fields]
    if not rulings or not rulings[0] or any(not each or each.passed != rulings[0].passed for each in rulings):
        return None
    reason = next((str(fields[key]) for key in _REASON_KEYS if fields.get(key)), rulings[0].reason)
    return Ruling(rulings[0].passed, " ".join(reason.split()))

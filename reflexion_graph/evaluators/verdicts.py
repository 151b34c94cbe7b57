"""Read a judge's verdicts from the place where it was asked to put them, and from nowhere else.

That place is the start of a line (`1. PASS: reason`), or a field of a reply that is all JSON. Words
elsewhere never make a verdict. They can only make a pass unclear, and what is unclear is `None`.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reflexion_graph.engine.text.markdown import parser
from reflexion_graph.engine.text.words import words
from reflexion_graph.engine.validation.json_reply import UnreadableReply, whole_json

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
_LONE_YES = re.compile(r"[\W\d]*+(?:yes|true)\W*\Z", re.I)
_RETRACTION = re.compile(
    r"\b(?:verdict|judge?ment|conclusion|overall|correction|actually|wait"
    r"|(?:pass(?:ed)?|met|result)\"? *:)(?: is)?\W{1,8}"
    r"(?:fail(?:s|ed)?|not? (?:a )?pass|wrong|incorrect|no|false)\b(?! \w)|(?-i:\bNOT PASS)"
    r"|\b(?:answer|it|this|that) (?:is (?:wrong|incorrect|not correct)|fails|does not pass)(?! \w)",
    re.I,
)
_SHOUTED = re.compile(r"(?<!PASS or )(?<![/\"'“])\bFAIL(?:S|ED)?\b|❌")
_QUOTATION = re.compile(r"<(answer[\w-]*)>.*?(?:</\1>|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE)
_VERDICT_KEYS = ("verdict", "passed", "pass", "met", "result")
_REASON_KEYS = ("reason", "reasoning", "explanation", "comment", "feedback")
_NUMBER_KEYS = ("criterion", "number", "id")


class Ruling(NamedTuple):
    """The verdict on one criterion."""

    passed: bool
    reason: str


class _Found(NamedTuple):
    """A line that starts with a verdict, and the number of the criterion under which it stands."""

    line: str
    number: int | None
    ruling: Ruling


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
    value = _json_in(reply)
    if value is not None:
        return _from_json(value, len(criteria))
    prose, blocks = _split_off_blocks(reply)
    lines = _plain_lines(_QUOTATION.sub("", prose))
    found = list(_from_lines(lines, criteria))
    if not found and len(blocks) == 1 and reply.rstrip().endswith("```"):  # The verdicts are in a code block.
        return _from_block(blocks[0], lines, criteria, answer)

    if len(found) < len(lines):  # Among other words, a lone "Yes" may be the answer that the judge repeats.
        found = [each for each in found if not _LONE_YES.match(each.line)]
    # The answer may hold lines that look like verdicts, for the judge to repeat among its own words.
    planted = {_letters(line) for line in answer.split("\n")}
    if len(found) < len(lines) or not all(each.ruling.passed for each in found):
        found = [each for each in found if not (each.ruling.passed and _letters(each.line) in planted)]
    rulings = _one_for_each(found, len(criteria))
    if rulings and all(ruling.passed for ruling in rulings):
        own_lines = [line for line in _plain_lines(reply) if _letters(line) not in planted]
        return None if _casts_doubt(own_lines, criteria, answer) else rulings
    return rulings


def _from_block(block: str, around: list[str], criteria: Sequence[str], answer: str) -> list[Ruling] | None:
    """The verdicts in a code block, unless it quotes the answer or the lines `around` it disagree."""
    is_quoted = bool(around) and _letters(block) in _letters(answer)
    if is_quoted or "```" in block:
        return None
    rulings = read_verdicts(block, criteria, answer)
    if rulings and all(ruling.passed for ruling in rulings) and _casts_doubt(around, criteria, answer):
        return None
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
    return "".join(words(text))


def _casts_doubt(lines: list[str], criteria: Sequence[str], answer: str) -> bool:
    """Whether a judge who passed every criterion also says the opposite somewhere."""
    if any(not each.ruling.passed for each in _from_lines(lines, criteria)):
        return True
    may_mention_fail = any("FAIL" in text for text in (answer, *criteria))
    return any(_RETRACTION.search(line) or (_SHOUTED.search(line) and not may_mention_fail) for line in lines)


def _from_lines(lines: list[str], criteria: Sequence[str]) -> Iterator[_Found]:
    number = None
    for line in lines:
        text = line.lstrip("#|[(•+- ✅❌")
        if numbered := _NUMBER.match(text):
            number, text = int(numbered[1]), text[numbered.end() :]
        elif len(criteria) > 1 and _OVERALL.match(text):
            continue
        criterion = criteria[number - 1] if number and number <= len(criteria) else criteria[0]
        if ruling := _ruling(text, criterion):
            yield _Found(line, number, ruling)


def _ruling(text: str, criterion: str) -> Ruling | None:
    """The verdict that opens a text. Only a label, or words of the criterion, may stand before it."""
    bare = text.strip(" .!|").lower()
    if bare in _BARE:
        return Ruling(_BARE[bare], "")
    echo = criterion.rstrip(".").casefold()
    if echo and text.lstrip(" |").casefold().startswith(echo):
        text = text.lstrip(" |")[len(echo) :]
    verdict = _VERDICT.search(text)
    if not verdict:
        return None
    label = text[: verdict.start()]
    if set(words(label)) - _LABEL_WORDS - set(words(criterion)) or re.search(r"\w ?$", label):
        return None
    return Ruling(verdict["no"] is None, text[verdict.end() :].lstrip(" :|.,)]\u2013\u2014-").rstrip(" |."))


def _one_for_each(found: list[_Found], count: int) -> list[Ruling] | None:
    """Each criterion's ruling, if every verdict has its criterion and none contradicts another."""
    numbers = {each.number for each in found}
    if count == 1:
        groups = [[each.ruling for each in found]]
    elif numbers == {None}:
        groups = [[each.ruling] for each in found]
    elif numbers == set(range(1, count + 1)):
        groups = [[each.ruling for each in found if each.number == at] for at in range(1, count + 1)]
    else:
        return None
    if len(groups) != count or any(len({ruling.passed for ruling in group}) != 1 for group in groups):
        return None
    return [group[0] for group in groups]


def _json_in(reply: str) -> dict[str, Any] | list[Any] | None:
    """The object or list that is all of the reply. A judge may break a line inside a string."""
    if not reply.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(whole_json(re.sub(r"[\n\r\t]", " ", reply)))  # type: ignore[no-any-return]
    except UnreadableReply:
        return None


def _from_json(value: dict[str, Any] | list[Any], count: int) -> list[Ruling] | None:
    items, beside = _items_in(value)
    rulings = [_from_item(item) for item in items]
    found = [_Found("", _number_of(item), each) for item, each in zip(items, rulings, strict=True) if each]
    if not len(found) == len(items) == count:
        return None
    if all(each.ruling.passed for each in found) and any(map(_is_objection, beside)):
        return None
    return _one_for_each(found, count)


def _items_in(value: dict[str, Any] | list[Any]) -> tuple[list[dict[str, Any]], list[Any]]:
    """The fields on each criterion, and whatever else the reply holds."""
    if isinstance(value, list):
        return [_fields(item) for item in value], []
    if numbers := [key for key in value if re.fullmatch(r"[0-9]{1,3}", key)]:
        items = [{**_fields(value[key]), "criterion": int(key)} for key in numbers]
        return items, [value[key] for key in value if key not in numbers]
    for name in ("criteria", "verdicts", "results"):
        if isinstance(value.get(name), list):
            return [_fields(item) for item in value[name]], [value[key] for key in value if key != name]
    return [_fields(value)], []


def _fields(item: Any) -> dict[str, Any]:
    return (
        {key.lower(): value for key, value in item.items()} if isinstance(item, dict) else {"verdict": item}
    )


def _number_of(item: dict[str, Any]) -> int | None:
    numbers = [str(item[key]) for key in _NUMBER_KEYS if key in item]
    return next((int(each) for each in numbers if re.fullmatch(r"[0-9]{1,3}", each)), None)


def _from_item(item: dict[str, Any]) -> Ruling | None:
    stated = [_ruling(str(item[key]), "") for key in _VERDICT_KEYS if key in item]
    rulings = [each for each in stated if each]
    if len(rulings) < len(stated) or len({each.passed for each in rulings}) != 1:
        return None
    passed, reason = rulings[0]
    if passed and any(_is_objection(value) for key, value in item.items() if key not in _NUMBER_KEYS):
        return None
    reason = next((str(item[key]) for key in _REASON_KEYS if item.get(key)), reason)
    return Ruling(passed, " ".join(reason.split()))


def _is_objection(value: Any) -> bool:
    """Whether a JSON value beside a pass could be saying the opposite."""
    if isinstance(value, dict | list):
        return any(map(_is_objection, value.values() if isinstance(value, dict) else value))
    ruling = _ruling(str(value), "")
    return (ruling is not None and not ruling.passed) or bool(_RETRACTION.search(str(value)))

"""Read a judge's reply. What is not clear is `None`, never a pass."""

import json
import re
from typing import Any, TypeAlias

Ruling: TypeAlias = tuple[bool, str]

_YES = r"pass(?:es|ed)?|yes|true|met|correct|satisfied"
_NO = r"fail(?:s|ed)?|no|false|unmet|not met|incorrect|not satisfied"
# A verdict stands alone between punctuation. "No errors" and "does not pass" hold none.
_LABEL = re.compile(
    rf"(?:^|[:|(\[.\u2013\u2014-])\s*(?:(?P<no>{_NO})|{_YES})\s*(?=$|[:|)\].,;!(\u2013\u2014]|-\s|because\b)",
    re.I | re.MULTILINE,
)
_SHOUTED = re.compile(r"^\s*(?:(?P<no>FAIL(?:ED)?)|PASS(?:ED)?)\b", re.MULTILINE)
_SENTENCE = re.compile(
    r"(?:^\s*|[.:]\s+)(?:the answer|the response|it|this) (?:(?P<no>fails|does not (?:pass|meet|satisfy)|is "
    r"(?:incorrect|not correct|wrong))|passes|"
    r"(?:meets|satisfies) (?:the|all|every|this)\b[a-z ]{0,20}|is correct)"
    r"(?(no)\b|\s*(?:[.!]|$|because\b))",
    re.I | re.MULTILINE,
)
_NUMBERED = re.compile(
    r"^[ \t#|>-]*(?:criterion\s*)?(\d{1,3})\s*(?:[.):|-]|\s(?=PASS|FAIL))", re.I | re.MULTILINE
)
_UNDECIDED = re.compile(r"pass\s*(?:or|/)\s*fail", re.I)


def read_verdicts(reply: str, criteria: list[str]) -> list[Ruling] | None:
    """A `(passed, reason)` for each criterion, from lines, a table, JSON or plain prose."""
    if (items := _json_items(reply)) is not None:
        rulings = [_from_json(item) for item in items]
    else:
        text = reply.replace("*", "").replace("`", "")
        _, *pieces = _NUMBERED.split(text)
        sections: dict[int, str] = {}
        for number, section in zip(pieces[::2], pieces[1::2], strict=True):
            sections[int(number)] = f"{sections.get(int(number), '')}\n{section}"
        if len(criteria) == 1:
            rulings = [_from_prose(_NUMBERED.sub("", text), criteria[0])]
        elif sections:
            rulings = [_from_prose(sections.get(at, ""), each) for at, each in enumerate(criteria, 1)]
        else:
            rulings = [ruling for line in text.splitlines() if (ruling := _from_prose(line, ""))]
    clear = [ruling for ruling in rulings if ruling is not None]
    return clear if len(clear) == len(rulings) == len(criteria) else None


def _from_prose(text: str, criterion: str) -> Ruling | None:
    text = _UNDECIDED.sub("", text.replace(criterion, "") if criterion else text)
    text = "\n".join(" ".join(line.split()) for line in text.split("\n") if line.strip())
    marks = [mark for pattern in (_SHOUTED, _LABEL) for mark in pattern.finditer(text)]
    found = {mark["no"] is None for mark in marks or _SENTENCE.finditer(text)}
    if len(found) != 1:
        return None
    reason = f"{text[: marks[0].start()]} {text[marks[0].end() :]}" if marks else text
    return found.pop(), " ".join(reason.split()).strip(" :|.,()[]\u2013\u2014-")


def _json_items(reply: str) -> list[Any] | None:
    starts = re.search(r'\[\s*\{|\{\s*"', reply)
    if not starts or _SHOUTED.search(_NUMBERED.sub("", reply[: starts.start()])):
        return None
    try:
        value, _ = json.JSONDecoder().raw_decode(reply, starts.start())
    except (ValueError, RecursionError):
        return None
    if isinstance(value, list):
        return value
    for key in ("criteria", "verdicts", "results"):
        if isinstance(value.get(key), list):
            return list(value[key])
    return list(value.values()) if all(key.isdigit() for key in value) else [value]


def _from_json(item: Any) -> Ruling | None:
    if not isinstance(item, dict):
        return _from_prose(str(item), "")
    item = {key.lower(): value for key, value in item.items()}
    verdict = next((item[key] for key in ("verdict", "passed", "pass", "met", "result") if key in item), None)
    reason = next((item[key] for key in ("reason", "explanation", "comment", "feedback") if key in item), "")
    ruling = _from_prose(str(verdict), "")
    return (ruling[0], str(reason or "")) if ruling else None

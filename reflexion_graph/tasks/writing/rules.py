"""What code can check in a text: its length, its words, a pattern, a JSON schema."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import regex

from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.runtime.driver import BuiltinRole, blocking

PATTERN_SECONDS = 2

# A rule's name, and a check that says what is wrong with a text, or nothing.
Rule: TypeAlias = tuple[str, Callable[[str], str]]

_COUNTS: dict[str, Callable[[str], int]] = {
    "word": lambda text: sum(bool(re.search(r"\w", word)) for word in text.split()),
    "character": lambda text: len(text.strip()),
    "line": lambda text: sum(bool(line.strip()) for line in text.split("\n")),
}
_LEAD = r"(?:(?:it|the \w+) )?(?:must |should )?"
_LENGTH = re.compile(
    rf"{_LEAD}(?:is |be |has |have |uses? |length: ?)?"
    r"(?:(?:between )?(?P<low>[\d,]+) ?(?:and|to|-|\u2013) ?|(?P<bound>"
    r"at most|no more than|no longer than|max(?:imum)?(?: of)?|up to|under|fewer than|less than|"
    r"at least|min(?:imum)?(?: of)?|more than|over|exactly) )"
    r"(?P<number>\d[\d,]*) (?P<unit>word|character|line)s?(?: long)?",
    re.I,
)
_QUOTED = r"[\"“`]([^\"”`]+)[\"”`]|(?<!\w)'([^']+)'"
_WORDS = re.compile(
    rf"{_LEAD}(?:(?P<no>(?:(?:does |do )?not|never|doesn't|don't) (?:include|contain|use|mention)s?"
    r"|avoids?|banned(?: words?)?:)"
    r"|(?:include|contain|use|mention)s?|required(?: words?)?:) (?:the (?:word|phrase)s? )?(?P<list>.+)",
    re.I,
)
_PATTERN = re.compile(rf"{_LEAD}(?:match(?:es)?(?: the pattern)?:?|pattern:) ?[/`](.+)[/`]", re.I)
_JSON = re.compile(
    rf"{_LEAD}(?:(?:is |be )?valid JSON|(?:match(?:es)? the )?JSON schema:? ?(\{{.*\}}))", re.I
)


def rules(
    *,
    min_words: int | None = None,
    max_words: int | None = None,
    max_characters: int | None = None,
    required: Sequence[str] = (),
    banned: Sequence[str] = (),
    pattern: str | None = None,
    json_schema: Mapping[str, Any] | None = None,
) -> BuiltinRole[Submission, Evaluation]:
    """Check the answer by code. Words match whole and in any case; `pattern` may match anywhere."""
    checks = {
        f"At least {min_words} words": min_words is not None and _length("word", min_words, None),
        f"At most {max_words} words": max_words is not None and _length("word", 0, max_words),
        f"At most {max_characters} characters": max_characters is not None
        and _length("character", 0, max_characters),
        "Has the required words": bool(required) and _words(required, wanted=True),
        "Has no banned word": bool(banned) and _words(banned, wanted=False),
        f"Matches /{pattern}/": pattern is not None and _pattern(pattern),
        "Fits the JSON schema": json_schema is not None and _json(json_schema),
    }
    chosen = [(name, check) for name, check in checks.items() if callable(check)]
    if not chosen:
        raise ValueError("rules() needs at least one rule.")
    return checking(chosen)


def checking(chosen: Sequence[Rule]) -> BuiltinRole[Submission, Evaluation]:
    async def evaluate(submission: Submission) -> Evaluation:
        problems = await blocking(lambda: [(name, check(submission.answer)) for name, check in chosen])
        lines = [f"FAIL: {name} ({problem})" if problem else f"PASS: {name}" for name, problem in problems]
        met = sum(not problem for _, problem in problems)
        return Evaluation(
            met == len(chosen),
            met / len(chosen),
            "\n".join(lines),
            f"{met} of {len(chosen)} rules, checked by code",
        )

    return BuiltinRole(evaluate)


def read_rule(criterion: str) -> Callable[[str], str] | None:
    """The check for a rubric's line, if the whole line is in a form that code can check."""
    line = criterion.strip().removesuffix(".")
    if match := _LENGTH.fullmatch(line):
        number, bound = int(match["number"].replace(",", "")), (match["bound"] or "").lower()
        strict = bound in ("under", "fewer than", "less than", "more than", "over")
        if bound.startswith(("at least", "min", "more", "over")):
            return _length(match["unit"].lower(), number + strict, None)
        low = number if bound == "exactly" else int((match["low"] or "").replace(",", "") or 0)
        return _length(match["unit"].lower(), low, number - strict)
    if match := _WORDS.fullmatch(line):
        quoted = ["".join(groups) for groups in re.findall(_QUOTED, match["list"])]
        # "Mentions 'a' or 'b'" asks for either, which is left to the judge.
        joiners = r"(?:[ ,]|and|n?or)*" if match["no"] else r"(?:[ ,]|and)*"
        if quoted and re.fullmatch(joiners, re.sub(_QUOTED, "", match["list"])):
            return _words(quoted, wanted=not match["no"])
        if re.match(r"(?:banned|required)\b", line, re.I):
            return _words(
                [word.strip() for word in match["list"].split(",") if word.strip()], wanted=not match["no"]
            )
    if match := _PATTERN.fullmatch(line):
        return _pattern(match[1])
    if match := _JSON.fullmatch(line):
        try:
            return _json(json.loads(match[1] or "{}"))
        except json.JSONDecodeError as error:
            raise ValueError(f"The rubric's JSON schema is not valid JSON: {error}.") from None
    return None


def _length(unit: str, least: int, most: int | None) -> Callable[[str], str]:
    def check(text: str) -> str:
        count = _COUNTS[unit](text)
        return "" if least <= count and (most is None or count <= most) else f"it has {count} {unit}s"

    return check


def _words(words: Sequence[str], *, wanted: bool) -> Callable[[str], str]:
    def has(text: str, word: str) -> bool:
        # Only scripts with spaces have word boundaries, and a mark such as "!" has none.
        before, after = (
            r"\b" if re.match(r"(?=\w)[\0-\u0dff]", end) else "" for end in (word[:1], word[-1:])
        )
        return bool(re.search(before + r"\s+".join(map(re.escape, word.split())) + after, text, re.I))

    def check(text: str) -> str:
        wrong = ", ".join(
            f'"{word}"'
            for word in ([words] if isinstance(words, str) else words)
            if has(text, word) != wanted
        )
        return wrong and f"it {'lacks' if wanted else 'has'} {wrong}"

    return check


def _pattern(pattern: str) -> Callable[[str], str]:
    try:
        compiled = regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"The pattern /{pattern}/ is not valid: {error}.") from None
    return lambda text: "" if compiled.search(text, timeout=PATTERN_SECONDS) else "it does not match"


def _json(schema: Mapping[str, Any]) -> Callable[[str], str]:
    from jsonschema import SchemaError, validators
    from referencing import Registry

    kind = validators.validator_for(schema)
    try:
        kind.check_schema(dict(schema))
    except SchemaError as error:
        raise ValueError(f"The JSON schema is not valid: {error.message}.") from None
    validator = kind(dict(schema), registry=Registry())  # An empty registry fetches no `$ref` from a URL.

    def check(text: str) -> str:
        try:
            value = json.loads(re.sub(r"\A\s*```(?:json)?|```\s*\Z", "", text))
        except (ValueError, RecursionError) as error:
            return f"it is not JSON: {error}"
        return "; ".join(
            f"{error.json_path}: {error.message[:200]}" for error in list(validator.iter_errors(value))[:5]
        )

    return check

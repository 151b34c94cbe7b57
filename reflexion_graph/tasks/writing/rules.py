"""Checks of a text that need no model: its length, its words, a pattern, a JSON schema."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import regex

from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.runtime.driver import BuiltinRole, blocking
from reflexion_graph.tasks.writing.counting import Limit, read_limit

PATTERN_SECONDS = 2

# A rule's name, and a check that says what is wrong with a text, or nothing.
Rule: TypeAlias = tuple[str, Callable[[str], str]]

# A rule about one part of the text, such as its title, is left to the judge, who can find that part.
_PART = (
    r"(?:sub)?(?:title|head\w+)|subject|intro\w*|opening|ending|conclusion|closing|greeting|body|caption|"
    r"sentences?|lines?|paragraphs?|sections?|stanzas?|bullets?|names?|slogan|tagline|quote|dialogue"
)
# What may stand before a rule: a label such as "Length:", then a subject such as "The story must".
_LEAD = re.compile(
    r"(?:(?:length|size|(?:keep it|be) (?:short|brief|concise)|brevity|concise(?:ness)?|"
    r"(?:word|character|sentence) count|"
    r"format|keywords?|vocabulary|wording|content|style) ?[:\u2013\u2014-] ?)?"
    r"(?:(?:keep|limit) (?=the |your ))?"
    rf"(?:(?:it|(?:the|your) (?!(?:{_PART})\b)\w+|answer|response|text|length) )?"
    r"(?:must |should |needs to )?",
    re.I,
)
_QUOTED = r"[\"“`]([^\"”`]+)[\"”`]|(?<!\w)'([^']+)'"
_WORDS = re.compile(
    r"(?:(?P<no>(?:(?:does |do )?not|never|doesn't|don't) (?:include|contain|use|mention)s?"
    r"|avoids?|banned(?: words?)?:)"
    r"|(?:include|contain|use|mention)s?|required(?: words?)?:) (?:the (?:word|phrase)s? )?(?P<list>.+)",
    re.I,
)
_PATTERN = re.compile(r"(?:match(?:es)?(?: the pattern)?:?|pattern:) ?[/`](.+)[/`]", re.I)
_JSON = re.compile(r"(?:is |be )?valid JSON|(?:match(?:es)? the )?JSON schema:? ?`?(\{.*\})`?", re.I)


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
    """Check the answer by code. The score is the share of the rules that it meets.

    Args:
        min_words: The fewest words. A Chinese or Japanese character counts as one word.
        max_words: The most words.
        max_characters: The most characters, without the white space at either end.
        required: Words or phrases that must all occur. They match whole words, in any case.
        banned: Words or phrases that must not occur.
        pattern: A regular expression that must match somewhere.
        json_schema: A JSON schema that the answer, with or without a code fence, must fit.
    """
    checks = {
        f"At least {min_words} words": min_words is not None and Limit("word", min_words).problem,
        f"At most {max_words} words": max_words is not None and Limit("word", 0, max_words).problem,
        f"At most {max_characters} characters": max_characters is not None
        and Limit("character", 0, max_characters).problem,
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
    """An evaluator that applies these rules, with a line of feedback for each."""

    async def evaluate(submission: Submission) -> Evaluation:
        problems = await blocking(lambda: [(name, check(submission.answer)) for name, check in chosen])
        lines = [f"FAIL: {name} ({problem})" if problem else f"PASS: {name}" for name, problem in problems]
        met = sum(not problem for _, problem in problems)
        return Evaluation(
            met / len(chosen) >= submission.pass_score,
            met / len(chosen),
            "\n".join(lines),
            f"{met} of {len(chosen)} rules, checked by code",
        )

    return BuiltinRole(evaluate)


def read_rule(criterion: str) -> Callable[[str], str] | None:
    """The check for a rubric's line, if the whole line is in a form that code can check."""
    plain = _without_emphasis(criterion.strip()).removesuffix(".")
    line = _LEAD.sub("", plain, count=1)
    if limit := read_limit(line) or read_limit(plain):
        return limit.problem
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


def _without_emphasis(line: str) -> str:
    """Drop Markdown's bold and italics, but not the asterisks in a quoted word, a pattern or a schema."""
    line = re.sub(r"\A_(?!_)(.*)_\Z", r"\1", line)
    head, literal = re.split(r"(?=[\"“`/{]|(?<!\w)'|\Z)", line, maxsplit=1)
    marks = r"(?<!\w)(?:\*{1,3}+|__)(?=\w)|(?<=[\w:.])(?:\*{1,3}+|__)(?![\w*])"
    return re.sub(marks, "", head) + literal.rstrip("*_.")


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

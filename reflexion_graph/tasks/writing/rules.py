"""Checks of a text that need no model: its length, its words, a pattern, a JSON schema."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import regex

from reflexion_graph.engine.runtime.driver import BuiltinRole, blocking, role_factory
from reflexion_graph.engine.validation.json_reply import UnreadableReply, whole_json
from reflexion_graph.engine.validation.schemas import listed_problems, problems_of, validator_for
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.tasks.writing.counting import Limit, read_limit

PATTERN_SECONDS = 2

# A rule's name, and a check that says what is wrong with a text and what to do, or nothing.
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


@role_factory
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
    """Check the answer by code. The score is the fraction of the rules that it meets.

    Args:
        min_words: The fewest words. A Chinese or Japanese character counts as one word.
        max_words: The most words.
        max_characters: The most characters, without the white space at either end.
        required: Words or phrases that must all occur. They match whole words, in any case.
        banned: Words or phrases that must not occur.
        pattern: A regular expression that must match somewhere.
        json_schema: A JSON schema that the answer, with or without a code fence, must fit.
    """
    chosen: list[Rule] = []
    if min_words is not None:
        chosen.append((f"At least {min_words} words", Limit("word", min_words).problem))
    if max_words is not None:
        chosen.append((f"At most {max_words} words", Limit("word", 0, max_words).problem))
    if max_characters is not None:
        chosen.append((f"At most {max_characters} characters", Limit("character", 0, max_characters).problem))
    if required:
        chosen.append(("Has the required words", _words(required, wanted=True)))
    if banned:
        chosen.append(("Has no banned word", _words(banned, wanted=False)))
    if pattern is not None:
        chosen.append((f"Matches /{pattern}/", _pattern(pattern)))
    if json_schema is not None:
        chosen.append(("Fits the JSON schema", _json(json_schema)))
    if not chosen:
        raise ValueError("rules() needs at least one rule.")
    return checking(chosen)


def checking(chosen: Sequence[Rule]) -> BuiltinRole[Submission, Evaluation]:
    """An evaluator that applies these rules, with a line of feedback for each."""

    async def evaluate(submission: Submission) -> Evaluation:
        problems = await blocking(lambda: [(name, check(submission.answer)) for name, check in chosen])
        # A failure does not repeat its rule: a small model takes 'FAIL: Includes "x"' for the mistake itself.
        lines = [f"FAIL: {problem}" if problem else f"PASS: {name}" for name, problem in problems]
        met = [problem for _, problem in problems].count("")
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
        listed = [words] if isinstance(words, str) else words
        wrong = ", ".join(f'"{word}"' for word in listed if has(text, word) != wanted)
        if not wrong:
            return ""
        if wanted:
            return f"The text lacks {wrong}. Add {wrong}."
        return f"The text has {wrong}, which it must not. Remove {wrong}."

    return check


def _pattern(pattern: str) -> Callable[[str], str]:
    try:
        compiled = regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"The pattern /{pattern}/ is not valid: {error}.") from None
    mismatch = f"The text does not match the pattern /{pattern}/. Rewrite it so that it does."
    return lambda text: "" if compiled.search(text, timeout=PATTERN_SECONDS) else mismatch


def _json(schema: Mapping[str, Any]) -> Callable[[str], str]:
    validator = validator_for(schema, "The rule's schema")

    def check(text: str) -> str:
        try:
            problems = problems_of(validator, json.loads(whole_json(text)))
        except UnreadableReply as error:
            return str(error)
        if not problems:
            return ""
        return f"The JSON does not fit the schema. Correct this:\n{listed_problems(problems)}"

    return check

"""Find the final answer in a reply. Nothing here knows the reference.

Where a reply offers several answers, all of them are kept, so that no comparison can pass.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from reflexion_graph.engine.text.strings import closing_bracket

NEARBY = 200  # Characters. A second answer or a doubt further away is taken for part of the reasoning.
MAX_MARKERS = 20  # Only the last ones are read.

_WORD = r"answer|antwort|réponse|respuesta|resposta|risposta|ответ|(?:最终)?答案|答え"
_MARKER = re.compile(
    # At the start of a line: "Answer:", "### Final answer", and GSM8K's "#### 42".
    r"(?P<line>^[ \t#*_>-]{0,12}+(?:(?:my|the|final|correct|right|best|short|exact) ){0,3}"
    rf"(?:{_WORD})[*_ \t]{{0,4}}+(?:[:\uff1a]|[-\u2013\u2014] |$)|^####(?= [-$\d.,]+$))"
    # Anywhere: "answer:", JSON's "answer":, a tag, and ReAct's last action.
    rf"|(?P<label>(?<![a-z])(?:{_WORD})[*_\" ]{{0,3}}+[:\uff1a]|<answer>|\bFinish\[)"
    # "The answer is", "the best option would be".
    r"|(?P<phrase>\b(?:(?:the|my|our|final|correct|best) answer(?: to (?:the|this|your) \w++)?"
    r"|(?:correct|best) (?:option|choice))(?::| (?:is|would be|must be|should be)\b:?)"
    r"|答案[是为][:\uff1a]?)"
    r"|(?P<box>\\(?:boxed|fbox) ?\{)",
    re.I | re.MULTILINE,
)
_STATEMENT_END = re.compile(r"\n[ \t]*+\n|</answer>|\n\**(?:Confidence|Explanation|Reason\w*|Sources?)\**:")

# Between two stated answers, these words make the second an alternative, or a correction.
_RIVAL = re.compile(r"\b(?:or|if|otherwise|alternatively|unless|also|either)\b", re.I)
_CORRECTION = re.compile(r"\b(?:wait|actually|correction|mistake|wrong|sorry|oops|recheck)\b", re.I)

# After an answer, these start a doubt about it, an explanation of it, or a farewell.
_DOUBT = re.compile(
    r"(?:^|[(,.;\n])[\s(*$]{0,6}+or\b|^[\s*$]{0,6}+(?:and\b|/)"
    r"|\b(?:alternatively|maybe|perhaps|possibly|wait|correction|actually,|also (?:correct|right|possible)"
    r"|(?:(?:it|answer) (?:could|might|may)|(?:could|might|may|can) also) be|not sure"
    r"|(?:however|but|really)\b[^.\n]{0,60}?(?<!\d)(?:(?<=is )|(?<=be )|(?<=really ))[-$(]?\d)",
    re.I,
)
_EXPLANATION = re.compile(
    r"[,;]? \(?(?:because|since(?! \d)|given that)\b"
    r"|, (?:as|where|not|so|which(?!.{0,30}(?:option|choice)))\b"
)
_CLOSING = re.compile(
    r"\W*(?:let me know|i hope|hope th|feel free|would you like|if you (?:have|need))", re.I
)

# Sentences that open the reasoning, and that conclude it.
_OPENING = re.compile(
    r"\W*+(?:(?:sure|ok|okay|certainly|of course|hmm+|solution|great question)\W*+$"
    r"|step \d|let(?:'s| us| me)\b|to (?:find|solve|determine|answer)\b|first,|we need\b)",
    re.I,
)
_CONCLUDING = re.compile(r"\W*(?:so|therefore|thus|hence|finally)\b", re.I)

# A sentence that is nothing but an answer: two words, a name, "B) ...", "Yes, ...".
_BARE = re.compile(
    r"\S++(?: \S++)?|(?:[A-Z]\S*+ ?){1,6}|\**+(?:\(?[A-Z][).]\** (?!is)|(?:Yes|No|True|False)\**,).*"
)
# No sentence ends in "J. R. Smith" or "St. Louis".
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DJMS][rst]\.) ++(?=[A-Z(*])|\n|(?<=。)")


@dataclass(frozen=True)
class Statement:
    """A place where a reply says what its answer is. `form` is the name of a group of `_MARKER`."""

    form: str
    start: int
    end: int
    text: str


def final_answer(reply: str) -> str:
    """The answer that a reply marks as final, else its last sentence, or its first if that stands alone."""
    reply = _without_label_markup(reply)
    stated = _last_statement(reply, list(_MARKER.finditer(reply)))
    return stated.text if stated else _unmarked_answer(reply)


def split_reply(reply: str, *, in_full: bool = False) -> tuple[str, str]:
    """The reasoning and the answer. A reply that marks no answer is all answer.

    With `in_full`, the answer is everything after the last line that starts with `Answer:`.
    """
    if in_full:
        labels = [marker for marker in _MARKER.finditer(reply) if marker["line"]]
        start, end = labels[-1].span() if labels else (0, 0)
        return reply[:start].strip(), re.sub(r"\A\*\*\s", "", reply[end:]).strip() or reply.strip()
    reply = _without_label_markup(reply)
    # An answer in JSON stays whole, whatever its keys are called.
    stated = _last_statement(reply, [marker for marker in _MARKER.finditer(reply) if '"' not in marker[0]])
    if stated is None:
        return "", reply.strip()
    return reply[: stated.start if stated.form in ("line", "label") else stated.end].strip(), stated.text


def without_explanation(answer: str) -> str:
    """`42` from `42, because ...` or `42. That is ...`, unless what follows casts doubt on it."""
    first, *rest = _sentences(answer) or [""]
    claim = _EXPLANATION.split(first, maxsplit=1)[0]
    listing = rest and len(rest[0].split()) <= max(len(claim.split()), 2)  # "Oslo. Bergen."
    if listing or (rest and _BARE.fullmatch(rest[0])) or _DOUBT.search(answer.strip()[len(claim) :]):
        return answer
    return claim


def _without_label_markup(reply: str) -> str:
    return re.sub(r"\\text(?:bf)?\{((?:Final )?Answer:) ?\}", r"\1 ", reply.replace("\r\n", "\n"), flags=re.I)


def _last_statement(reply: str, markers: list[re.Match[str]]) -> Statement | None:
    """The last stated answer, with any that are offered beside it and any doubt that follows it."""
    markers = markers[-MAX_MARKERS:]
    limits = [*(marker.start() for marker in markers[1:]), len(reply)]
    introduced = [_statement(reply, marker, limit) for marker, limit in zip(markers, limits, strict=False)]
    stated = [each for each in introduced if each]
    if not stated:
        return None
    last, start, offered = stated[-1], stated[-1].start, [stated[-1].text]
    for earlier, later in reversed(list(pairwise(stated))):
        if not _are_rivals(reply, earlier, later):
            break
        start, offered = earlier.start, [earlier.text, *offered]
    text = ", ".join(dict.fromkeys(offered))
    after = reply[last.end : last.end + NEARBY]
    doubt = _DOUBT.search(after)
    # A long sentence that goes on with "and" adds no second answer.
    if doubt and not (doubt[0].strip("$* ") == "and" and len(after) > 20):
        text += after[: doubt.end()] + after[doubt.end() :].partition("\n")[0]
    return Statement(last.form, start, last.end, text.strip())


def _statement(reply: str, marker: re.Match[str], limit: int) -> Statement | None:
    """What one marker introduces. It ends before the next marker, which starts at `limit`."""
    start, form, rest = marker.end(), marker.lastgroup or "", reply[marker.end() : limit]
    if form == "box" or marker[0].endswith("["):
        text = _until_closed(rest, *("{}" if form == "box" else "[]"))
        end = start + len(text) + 1
        if text and (applied := re.match(r"\^\{?-?\d+\}?|!(?= ?[$=\\])", reply[end : end + 20])):
            text = f"({text}){applied[0]}"  # A power or a factorial of the box.
        text = f"-{text}" if text and reply.endswith("-", 0, marker.start()) else text
    elif quoted := '"' in marker[0] and re.match(r'\s*(?:"((?:[^"\\]|\\.)*+)"|([^,}\n]++))', rest):
        text, end = (quoted[1] or quoted[2] or "").replace("\\\\", "\\"), start + quoted.end()
    else:
        body = re.sub(r"\A(?:[*_]{2}(?=\s))?(?:[ \t:]*+\n\s*+- )?[\s:]*+", "", rest)
        fenced = re.match(r"```\w*+\n(.*?)```", body, re.DOTALL)
        text = fenced[1] if fenced else _STATEMENT_END.split(body, maxsplit=1)[0]
        end = limit - len(body) + len(fenced[0] if fenced else text)
    text = text.strip()
    if text.count("**") % 2 or re.fullmatch(r"\*\*[^*]*\*\*\.?", text):
        text = text.replace("**", "")
    if not text.strip(" \n$*\\[(") or (form == "phrase" and text.partition("\n")[0].endswith("?")):
        return None
    opens_reasoning = text.endswith(":") or _OPENING.match(text)
    if opens_reasoning and reply[end:limit].strip():
        return None
    return Statement(form, marker.start(), end, text)


def _until_closed(text: str, opener: str, closer: str) -> str:
    """Empty if the bracket is never closed, as in a reply that was cut off."""
    at = closing_bracket(text, opener, closer)
    return "" if at is None else text[:at]


def _are_rivals(reply: str, earlier: Statement, later: Statement) -> bool:
    """Whether `later` is offered beside `earlier`, rather than repeating or correcting it."""
    between = reply[earlier.start : later.start]
    if len(between) > NEARBY or _CORRECTION.search(between):
        return False
    gap = " ".join([*_sentences(earlier.text)[1:], reply[earlier.end : later.start]])
    if _RIVAL.search(gap) or re.search(r"\b(?:or|otherwise|alternatively)\W*$", between, re.I):
        return True
    # "Answer: 5" and "Answer: 6" are two answers. A sentence and then its short form are one.
    alike = earlier.form == later.form and len(earlier.text.split()) <= len(later.text.split()) + 1
    return alike and not re.search(r"\w\w", gap.replace("and", ""))


def _sentences(text: str) -> list[str]:
    return [
        part.strip() for part in _SENTENCE_END.split(text) if part.strip(" \t$*`-") not in ("", r"\[", r"\]")
    ]


def _unmarked_answer(reply: str) -> str:
    sentences = [each for each in _sentences(reply) if not _CLOSING.match(each)]
    while len(sentences) > 1 and (_OPENING.match(sentences[0]) or sentences[0].endswith(":")):
        del sentences[0]
    if len(sentences) < 2:
        return sentences[0] if sentences else reply.strip()
    first, last = sentences[0], sentences[-1]
    concludes = _CONCLUDING.match(last) or re.search(r"\b(?:is|are):$", sentences[-2])
    is_heading = first.startswith("#") or (first.startswith("1.") and "\n2." in reply)
    has_bold_answer = "**" in first and not first.endswith("**")
    if has_bold_answer and re.match(r"\W*(?:here|explanation)", sentences[1], re.I):
        return first
    if _BARE.fullmatch(first) and not is_heading and not concludes:
        return "\n".join(sentences)  # The answer comes first, and `without_explanation` finds its end.
    listing = all(len(each.split()) <= 3 and not re.search("=|:$|wrong", each) for each in sentences[-2:])
    return "\n".join(sentences[-2:]) if listing or _DOUBT.search(last) else last

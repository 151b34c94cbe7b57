"""Remove the thinking that open models write into their reply, where the server has not taken it out."""

import re

# Each opening marker, with its closing one.
_MARKERS = {
    "<think>": "</think>",  # DeepSeek, Qwen and most others
    "<thinking>": "</thinking>",  # Nova, and Claude when it is told to
    "<thought>": "</thought>",  # EXAONE, and Gemma on Google's API
    "<seed:think>": "</seed:think>",  # Seed-OSS
    "[THINK]": "[/THINK]",  # Magistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|begin_of_thought|>": "<|end_of_thought|>",  # OpenThinker
    "<|START_THINKING|>": "<|END_THINKING|>",  # Command
    "<|channel>thought": "<channel|>",  # Gemma 4
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",  # gpt-oss
}
_FLAGS = re.IGNORECASE | re.ASCII | re.MULTILINE
_CLOSER_OF = {
    opener.lower(): re.compile(rf"{re.escape(closer)}[ \t]*", _FLAGS) for opener, closer in _MARKERS.items()
}
_OPENERS = "|".join(map(re.escape, _MARKERS))
_CLOSERS = "|".join(map(re.escape, _MARKERS.values()))

_OPENER = re.compile(_OPENERS, _FLAGS)
_CLOSER = re.compile(rf"(?:{_CLOSERS})[ \t]*", _FLAGS)
_CLOSER_AT_LINE_END = re.compile(rf"(?:{_CLOSERS})[ \t]*\r?$", _FLAGS)
_OPENER_NEXT = re.compile(rf"[ \t]*({_OPENERS})", _FLAGS)
_OPENER_AT_LINE_START = re.compile(rf"^{_OPENER_NEXT.pattern}", _FLAGS)
_ELEMENT = re.compile(r"<(?:think|thinking|thought) ", _FLAGS)  # With attributes, it is the answer's own XML.

# Some of those models put the answer between markers too.
_ANSWER_START = re.compile(r"\A\s*<\|(?:begin_of_solution|START_RESPONSE)\|>")
_ANSWER_END = re.compile(r"<\|(?:end_of_solution|END_RESPONSE|return)\|>\s*\Z")

# Bedrock's tag for the thinking of gpt-oss. Users ask other models for this tag as a part of the answer.
_REASONING = re.compile(r"\A\s*<reasoning>.*?(?:</reasoning>[ \t]*|\Z)", re.DOTALL)


def without_thinking(text: str, model: str = "") -> str:
    """The text without its thinking. A marker that the answer only speaks of stays.

    Args:
        text: A reply.
        model: The name of the model that wrote it, if known.
    """
    if "gpt-oss" in model:
        text = _REASONING.sub("", text)
    answer = _without_blocks(_without_unopened_block(text))
    return _ANSWER_END.sub("", _ANSWER_START.sub("", answer))


def ends_in_thinking(text: str) -> bool:
    """Whether the last thinking was opened and never closed."""
    openers = list(_OPENER.finditer(text))
    return bool(openers) and not _CLOSER.search(text, openers[-1].end())


def _without_unopened_block(text: str) -> str:
    """Some chat templates open the thinking themselves, so the reply holds only its end."""
    closer = _CLOSER.search(text)
    if closer and _is_quoted(closer):
        closer = _CLOSER_AT_LINE_END.search(text)
    if closer is None:
        return text
    before, after = text[: closer.start()], text[closer.end() :]
    is_in_code = _has_unpaired_fence(before) and _has_unpaired_fence(after)  # The rest closes the fence.
    return text if is_in_code or _OPENER.search(before) or _ELEMENT.search(before) else after


def _without_blocks(text: str) -> str:
    """A block of thinking starts a line, or follows another block. One that is not closed runs to the end."""
    kept: list[str] = []
    position, in_code, first_character = 0, False, ""
    opener = _OPENER_AT_LINE_START.search(text)
    while opener:
        before, marker = text[position : opener.start()], opener[1].lower()
        kept.append(before)
        first_character = first_character or before.lstrip()[:1]
        if _has_unpaired_fence(before):
            in_code = not in_code
        is_xml_element = marker == "<thought>" and first_character == "<"
        if in_code or is_xml_element:
            kept.append(opener[0])
            position = opener.end()
        elif closer := _CLOSER_OF[marker].search(text, opener.end()):
            position = closer.end()
        else:
            return "".join(kept)
        opener = _OPENER_NEXT.match(text, position) or _OPENER_AT_LINE_START.search(text, position)
    return "".join(kept) + text[position:]


def _has_unpaired_fence(text: str) -> bool:
    return text.count("```") % 2 == 1


def _is_quoted(marker: re.Match[str]) -> bool:
    """Whether the answer itself speaks of the marker: in code, in quotes, or in the middle of a sentence."""
    before, after = marker.string[: marker.start()], marker.string[marker.end() : marker.end() + 1]
    line = before.rpartition("\n")[2]
    in_quotes = after in ("'", '"', "`") and line.count(after) % 2 == 1
    in_sentence = bool(re.fullmatch(r"\w ", before[-2:])) and (after in (".", ",") or after.islower())
    return _has_unpaired_fence(before) or in_quotes or in_sentence

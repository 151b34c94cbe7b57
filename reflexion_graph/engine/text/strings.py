"""Make text safe for a prompt, a database or a terminal."""

import re

_SURROGATES = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail of a long text, and mark the cut."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters cut ...]\n{text[-half:]}"


def storable(text: str) -> str:
    """Replace lone Unicode surrogates, which no checkpointer or terminal can encode."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)


def printable(text: str) -> str:
    """Make control characters visible, so that no text can steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], storable(text).replace("\r\n", "\n"))


def closing_bracket(text: str, opener: str, closer: str) -> int | None:
    """Where `text` closes a bracket that was opened just before it, or `None` if it never does."""
    depth = 1
    for at, character in enumerate(text):
        if character == opener:
            depth += 1
        elif character == closer:
            depth -= 1
        if depth == 0:
            return at
    return None

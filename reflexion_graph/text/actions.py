"""Read the thought and the first real action in a reply. Whatever follows that action is invented."""

import re
from collections.abc import Collection
from dataclasses import dataclass

_MAX_TRIED = 20  # Each action that is never closed is read to the end of the reply.
_ACTION = re.compile(r"(?:^[ \t#>*-]*+|(?<=[.!?] ))\**Action[ \t]*\d*\**[ \t]*:\**\s*", re.I | re.MULTILINE)
_INVENTED = re.compile(r"^[ \t*]*Observation[ \t]*\d*\**:", re.I | re.MULTILINE)
_CALL = re.compile(r"`*([\w.-]+) ?([\[(])")
_WITH_INPUT = re.compile(r"`*([\w.-]+)`*\s*\n\W*Action Input:[ \t]*(.*)", re.I)
_ANSWER = re.compile(r"^[ \t#*]*(?:Final )?Answer\**:\**\s*", re.I | re.MULTILINE)
_INLINE_ANSWER = re.compile(r"\bAnswer: *|\b[Tt]he answer is:? +")
_THOUGHT = re.compile(r"\A[\s*]*Thought[ \t]*\d*\**:\**", re.I)


@dataclass(frozen=True)
class Move:
    """`name` is empty if the reply held no action."""

    thought: str
    name: str = ""
    argument: str = ""

    @property
    def action(self) -> str:
        return f"{self.name}[{self.argument}]" if self.name else ""


def read_move(reply: str, names: Collection[str]) -> Move:
    """`Action: Search[x]`, also numbered, unlabelled, as `Search(x)` or with an `Action Input` line."""
    text = _before_invention(reply)
    known = {name.lower(): name for name in names}
    labelled = [(label.start(), label.end()) for label in _ACTION.finditer(text)]
    bare = [
        (m.start(), m.start()) for m in re.finditer(r"\b([\w.-]{1,64}+) ?\[", text) if m[1].lower() in known
    ]
    for start, at in labelled[:_MAX_TRIED] + bare[:_MAX_TRIED]:
        if call := _CALL.match(text, at):
            name, argument = call[1], _enclosed(text[call.end() :], call[2])
        elif call := _WITH_INPUT.match(text, at):
            name, argument = call[1], call[2]
        else:
            continue
        if argument is not None:
            argument = re.sub(r'\A"([^"]*)"\Z', r"\1", argument.strip())
            return Move(_thought(text[:start]), known.get(name.lower(), name), argument)
    if answer := _ANSWER.search(text):
        return Move(_thought(text[: answer.start()]), "Finish", text[answer.end() :].strip())
    return Move(_thought(text))


def read_command(reply: str) -> tuple[str, str]:
    """The thought, and a game's command: the line after `Action:` or `>`, else the first line."""
    text = _before_invention(reply)
    if label := _ACTION.search(text) or re.search(r"^[ \t]*>[ \t]*", text, re.MULTILINE):
        thought, rest = text[: label.start()], text[label.end() :]
    else:
        thought, _, rest = text.partition("\n") if _THOUGHT.match(text) else ("", "", text)
    lines = [line.strip(" \t`*>") for line in rest.split("\n") if line.strip(" \t`*>")]
    return _thought(thought), re.sub(r'\A"([^"]*)"\Z', r"\1", lines[0]) if lines else ""


def read_conclusion(reply: str) -> tuple[str, str]:
    """The reasoning, and what follows the last `Answer:` or is in `Finish[...]`; else the whole reply."""
    if labels := list(_ANSWER.finditer(reply)) or list(_INLINE_ANSWER.finditer(reply)):
        start, end = labels[-1].span()
        return _thought(reply[:start]), reply[end:].partition("\n\n")[0].strip(" \n*")
    move = read_move(reply, ["Finish"])
    return (move.thought, move.argument) if move.name == "Finish" else ("", reply.strip())


def _before_invention(reply: str) -> str:
    return _INVENTED.split(reply, maxsplit=1)[0] or reply


def _thought(text: str) -> str:
    return _THOUGHT.sub("", text).strip(" \n`")


def _enclosed(text: str, opener: str) -> str | None:
    closer, depth = "]" if opener == "[" else ")", 1
    for at, character in enumerate(text):
        depth += (character == opener) - (character == closer)
        if depth == 0:
            return text[:at]
    inside, closed, _ = text.partition("\n")[0].rpartition(closer)
    return inside if closed else None

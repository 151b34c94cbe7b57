"""Read the thought and the first real action in a reply. What follows that action, the model made up."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass

from reflexion_graph.engine.text.strings import closing_bracket

_MAX_TRIED = 20  # Each action that is never closed is read to the end of the reply.
_ACTION = re.compile(r"(?:^[ \t#>*-]*+|(?<=[.!?] ))\**Action[ \t]*\d*\**[ \t]*:\**\s*", re.I | re.MULTILINE)
_INVENTED = re.compile(r"^[ \t*]*Observation[ \t]*\d*\**:", re.I | re.MULTILINE)
_NEXT_LABEL = re.compile(r"^[ \t*]*+(?:Thought|Action)[ \t]*+\d*+\**+:", re.I | re.MULTILINE)
_CALL = re.compile(r"`*+([\w.-]++)\**+ ?([\[(])")
_WITH_INPUT = re.compile(
    r"[`*\"\[]*+(Final Answer|[\w.-]++)(?:\(\))?\W*+"
    r"Action ?\d*+[ _]?Input ?\d*+\**+ ?:(?:\*\*(?=\s))?[ \t\r]*+(\n?)\s*+",
    re.I,
)
_LAST = ("finish", "final answer")
_ANSWER = re.compile(r"^[ \t#*]*(?:Final )?Answer\**:\**\s*", re.I | re.MULTILINE)
_THOUGHT = re.compile(r"\A[\s*]*Thought[ \t]*\d*\**:\**", re.I)


@dataclass(frozen=True)
class NextStep:
    """A reply's thought and action. `name` is empty if the reply held no action."""

    thought: str
    name: str = ""
    argument: str = ""

    @property
    def action(self) -> str:
        return f"{self.name}[{self.argument}]" if self.name else ""


def read_move(reply: str, names: Collection[str]) -> NextStep:
    """`Action: Search[x]`, also numbered, unlabelled, as `Search(x)`, as JSON or with an `Action Input`."""
    text = _before_invention(reply)
    known = {name.lower(): name for name in names}
    labelled = [(label.start(), label.end()) for label in _ACTION.finditer(text)]
    bare = [
        (m.start(), m.start()) for m in re.finditer(r"\b([\w.-]{1,64}+) ?\[", text) if m[1].lower() in known
    ]
    for start, at in labelled[:_MAX_TRIED] + bare[:_MAX_TRIED]:
        if call := _read_call(text[at:]):
            name = "Finish" if call[0].lower() == "final answer" else known.get(call[0].lower(), call[0])
            return NextStep(_thought(text[:start]), name, re.sub(r'\A"([^"]*)"\Z', r"\1", call[1].strip()))
    if answer := _ANSWER.search(text):
        return NextStep(_thought(text[: answer.start()]), "Finish", text[answer.end() :].strip())
    return NextStep(_thought(text))


def read_command(reply: str) -> tuple[str, str]:
    """The thought, and a game's command: the line after `Action:` or `>`, else the first line."""
    text = _before_invention(reply)
    if label := _ACTION.search(text) or re.search(r"^[ \t]*>[ \t]*", text, re.MULTILINE):
        thought, rest = text[: label.start()], text[label.end() :]
    else:
        thought, _, rest = text.partition("\n") if _THOUGHT.match(text) else ("", "", text)
    lines = [line.strip(" \t`*>") for line in rest.split("\n") if line.strip(" \t`*>")]
    return _thought(thought), re.sub(r'\A"([^"]*)"\Z', r"\1", lines[0]) if lines else ""


def _read_call(text: str) -> tuple[str, str] | None:
    """The name and the argument of the action with which `text` starts."""
    if call := _WITH_INPUT.match(text):
        several_lines = bool(call[2]) or call[1].lower() in _LAST
        return call[1], _read_input(text[call.end() :], several_lines=several_lines)
    if call := _CALL.match(text):
        argument = _enclosed(text[call.end() :], call[2])
        return None if argument is None else (call[1], argument)
    given, _ = _leading_json(re.sub(r"\A```\w*+\s*+", "", text))
    if isinstance(given, dict) and {"action", "action_input"} <= set(given):
        value = given["action_input"]
        argument = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return str(given["action"]), argument
    return None


def _read_input(text: str, *, several_lines: bool) -> str:
    """What follows `Action Input:`. It is a code block, a JSON value, or else a line or a paragraph."""
    if fenced := re.match(r"```(?:\w*+\n)?(.*?)```", text, re.DOTALL):
        return fenced[1]
    bare = text.lstrip("*`")
    given, end = _leading_json(bare)
    if isinstance(given, dict | list) and not re.match(r" ?\w", bare[end:]):
        return bare[:end]
    if bare.startswith("{") and (inside := _enclosed(bare[1:], "{")) and "\n" in inside:
        return f"{{{inside}}}"
    text = (
        _NEXT_LABEL.split(text, maxsplit=1)[0].strip() if several_lines else text.partition("\n")[0].strip()
    )
    return re.sub(r"\A(\*\*|`)(.*)\1\Z", r"\2", text, flags=re.DOTALL)


def _leading_json(text: str) -> tuple[object, int]:
    try:
        return json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return None, 0


def _before_invention(reply: str) -> str:
    return _INVENTED.split(reply, maxsplit=1)[0] or reply


def _thought(text: str) -> str:
    return _THOUGHT.sub("", text).strip(" \n`")


def _enclosed(text: str, opener: str) -> str | None:
    """The text up to the bracket that closes `opener`, or `None` if there is none."""
    closer = {"[": "]", "(": ")", "{": "}"}[opener]
    _, end = _leading_json(text)
    if end and text[end:].lstrip().startswith(closer):  # A bracket in a JSON string closes nothing.
        return text[:end]
    if (at := closing_bracket(text, opener, closer)) is not None:
        is_doubled = text.startswith(closer * 2, at)  # In Finish[(3, 4]], the first is the argument's.
        return text[: at + 1] if is_doubled else text[:at]
    inside, closed, _ = text.partition("\n")[0].rpartition(closer)
    return inside if closed else None

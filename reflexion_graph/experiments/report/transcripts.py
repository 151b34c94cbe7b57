"""A run as a list of entries, and as a text that fits into a model's request."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any, Literal, NamedTuple, TypeAlias

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from reflexion_graph.engine.text import without_secrets

Role: TypeAlias = Literal["system", "user", "agent", "tool"]

# The characters of one request. The first fits 4,096 tokens with a reply, even if much of it is JSON.
LEAST_ROOM, MOST_ROOM = 8_000, 60_000
CHARACTERS_A_TOKEN = 2
SHORTEST = 80  # Characters, below which no entry is shortened.
CUT = " [...] "

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "agent",
    "ai": "agent",
    "tool": "tool",
    "function": "tool",
}


class Entry(NamedTuple):
    """One message of a run."""

    role: Role
    text: str
    calls: str = ""  # An agent's tool calls or its action, one a line.


def entries_of_messages(messages: Iterable[BaseMessage]) -> list[Entry]:
    entries = []
    for message in messages:
        calls = [
            f"{call['name']}({json.dumps(call['args'], ensure_ascii=False, default=str)})"
            for call in getattr(message, "tool_calls", [])
        ]
        role = _ROLES.get(getattr(message, "role", message.type), "user")
        entries.append(Entry(role, str(message.text), "\n".join(calls)))
    return entries


def entries_of_trial(task: Mapping[str, Any], trial: Mapping[str, Any] | None) -> list[Entry]:
    """The conversation up to the task, and then the trial's steps and its answer."""
    entries = [Entry(_ROLES.get(turn["role"], "user"), turn["content"]) for turn in task.get("history") or []]
    entries.append(Entry("user", task["prompt"]))
    if trial is None:
        return entries
    for step in trial.get("steps") or []:
        entries.append(Entry("agent", step.get("thought") or "", step.get("action") or ""))
        if step.get("observation"):
            entries.append(Entry("tool", step["observation"]))
    return [*entries, Entry("agent", trial["answer"])]


def room_for(model: BaseChatModel) -> int:
    """How many characters a request to this model may hold, going by the context that its profile gives."""
    tokens = (getattr(model, "profile", None) or {}).get("max_input_tokens")
    return min(CHARACTERS_A_TOKEN * tokens, MOST_ROOM) if tokens else LEAST_ROOM


def transcript(entries: Sequence[Entry], limit: int) -> str:
    """One line for each entry, in at most `limit` characters.

    A long system prompt is cut to a fixed length, so that a provider's cache serves it for every run. Then
    the longest tool results are shortened, then the agent's prose, and then the calls and the user's words.
    If that is not enough, the middle of the run is left out.
    """
    steps = count(1)  # Only the agent's entries are numbered, as a model would count them.
    labels = [
        f"Step {next(steps)}, agent:" if entry.role == "agent" else f"{entry.role.capitalize()}:"
        for entry in entries
    ]
    # Each entry has two texts. On one line, neither can pass for another entry.
    kinds = [kind for entry in entries for kind in (entry.role, "calls")]
    texts = [" ".join(without_secrets(text).split()) for each in entries for text in (each.text, each.calls)]
    room = limit - sum(len(label) + len("  \n") for label in labels)
    for chosen in (("system",), ("tool",), ("agent",), ("user", "calls")):
        if (excess := sum(map(len, texts)) - room) <= 0:
            break
        lengths = [len(text) for kind, text in zip(kinds, texts, strict=True) if kind in chosen]
        longest = limit // 4 if "system" in chosen else _longest_that_fits(lengths, sum(lengths) - excess)
        texts = [
            _shortened(text, max(longest, SHORTEST)) if kind in chosen else text
            for kind, text in zip(kinds, texts, strict=True)
        ]
    lines = [" ".join(filter(None, parts)) for parts in zip(labels, texts[::2], texts[1::2], strict=True)]
    return _without_the_middle(lines, limit)


def _longest_that_fits(lengths: Sequence[int], room: int) -> int:
    """The length to which the longest texts must be cut for all to fit."""
    for done, length in enumerate(sorted(lengths)):
        if length * (len(lengths) - done) > room:
            return room // (len(lengths) - done)
        room -= length
    return max(lengths, default=0)


def _shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    end = (limit - len(CUT)) // 3
    return text[: limit - len(CUT) - end] + CUT + text[len(text) - end :]


def _without_the_middle(lines: list[str], limit: int) -> str:
    whole = "\n".join(lines)
    if len(whole) <= limit:
        return whole
    half = max(limit - len(CUT), 0) // 2
    start, end = whole[:half].rpartition("\n")[0], whole[len(whole) - half :].partition("\n")[2]
    return f"{start}\n{CUT.strip()}\n{end}"

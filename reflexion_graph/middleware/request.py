"""The agent's request to its model: what the loop adds to it, and the form that providers then demand.

The lessons, the examples and the feedback are only in the request. The agent's own messages never hold them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, convert_to_messages

from reflexion_graph.engine.messages.caching import with_playbook_mark
from reflexion_graph.engine.messages.conversation import joined
from reflexion_graph.engine.messages.examples import can_be_turns, example_turns
from reflexion_graph.engine.messages.layout import (
    ENDS_WITH_PLAYBOOK,
    advice,
    experience,
    paragraphs,
    standing_advice,
)
from reflexion_graph.engine.models.prices import Called
from reflexion_graph.middleware.conversation import end_of, id_of, with_note
from reflexion_graph.middleware.state import TurnState
from reflexion_graph.prompts import DEFAULTS, render
from reflexion_graph.roles import Brief

# In the `response_metadata` of a reply with thinking: a hash of what we had added to the request before it.
ADDED_BEFORE = "reflexion_added_before"

_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
# These providers do not bind reasoning to the messages before it, and need it back beside its tool calls.
_NEEDS_ITS_REASONING = ("openai", "google_genai", "google_vertexai")

_MISTRAL = re.compile("mistral|mixtral|ministral|codestral|devstral|magistral|pixtral|voxtral", re.I)
_REFUSED_ORDER = re.compile(r"role \W*user\W* after role \W*tool", re.I)


@dataclass(frozen=True)
class Additions:
    """What the loop adds to a request: text for the system prompt, examples, and notes after messages."""

    system: str
    examples: list[tuple[str, str]]  # Turns that go before the conversation.
    notes: list[tuple[str | None, str]]  # The id of a message, and the note that follows it.

    def hash(self, notes: Sequence[str] | None = None) -> str | None:
        """Of the system prompt's text and these notes, by default all. `None` if nothing is added."""
        examples = [text for _, text in self.examples]
        added = paragraphs(
            self.system, *examples, *([note for _, note in self.notes] if notes is None else notes)
        )
        return sha256(added.encode()).hexdigest()[:16] if added else None


def additions_for(brief: Brief, turn: TurnState, request: ModelRequest[Any], request_id: str) -> Additions:
    opens_the_conversation = bool(request.messages) and id_of(request.messages[0]) == request_id
    as_turns = can_be_turns(brief) and opens_the_conversation and not request.tools
    notes: list[tuple[str | None, str]] = []
    if learnt := advice(brief, examples_are_turns=as_turns):
        notes.append((request_id, learnt))
    if shown := experience(brief):
        called_tools = bool(turn["trials"] and turn["trials"][-1]["steps"])
        reminder = render(brief, "tools_done") if called_tools else ""
        notes.append((turn["current"]["after"], paragraphs(shown, reminder)))
    own_prompt = render(brief, "actor") if brief.prompts["actor"] != DEFAULTS["actor"] else ""
    system = paragraphs(own_prompt, standing_advice(brief, examples_are_turns=as_turns))
    return Additions(system, example_turns(brief, brief.examples) if as_turns else [], notes)


def briefed(
    request: ModelRequest[Any], brief: Brief, additions: Additions, model: BaseChatModel
) -> ModelRequest[Any]:
    """The request with the additions, for `model`."""
    messages = _without_stale_thinking(request.messages, additions)
    for after, note in additions.notes:
        messages = with_note(messages, after, note)
    messages = [*convert_to_messages(additions.examples), *messages]
    system: Any = request.system_message
    settings = request.model_settings
    if type(model) is not type(request.model):  # Only the provider that it is meant for takes this setting.
        settings = {key: value for key, value in settings.items() if key != "cache_control"}
    if additions.system:
        system = SystemMessage(joined(system.content if system else "", additions.system))
        if brief.playbook:
            system.response_metadata[ENDS_WITH_PLAYBOOK] = True
            system, settings = with_playbook_mark(model, [system, *messages], settings)
    return request.override(model=model, system_message=system, messages=messages, model_settings=settings)


def note_additions(reply: BaseMessage, added: str | None) -> None:
    """Note on a reply what its thinking is bound to, besides the conversation."""
    if added and _without_thinking(reply) is not reply:
        reply.response_metadata = {**reply.response_metadata, ADDED_BEFORE: added}


def _without_stale_thinking(messages: Sequence[Any], additions: Additions) -> list[Any]:
    """Claude refuses a thinking block if anything before it has changed, as when a note of ours has gone.

    Such blocks are left out of this request and of all later ones, so those that follow them stay valid.
    """
    positions = [(end_of(messages, after), note) for after, note in additions.notes]

    def is_valid(at: int, message: BaseMessage) -> bool:
        before = [note for position, note in positions if position <= at]
        return bool(message.response_metadata.get(ADDED_BEFORE) == additions.hash(before))

    checked = []
    for at, message in enumerate(messages):
        stripped = _without_thinking(message)
        checked.append(message if stripped is message or is_valid(at, message) else stripped)
    return checked


def _without_thinking(message: BaseMessage) -> BaseMessage:
    if not isinstance(message, AIMessage) or isinstance(message.content, str):
        return message
    if message.response_metadata.get("model_provider") in _NEEDS_ITS_REASONING:
        return message
    kept = [block for block in message.content if not _is_thinking(block)]
    return message if len(kept) == len(message.content) else message.model_copy(update={"content": kept})


def _is_thinking(block: str | dict[str, Any]) -> bool:
    if isinstance(block, str):
        return False
    if block.get("type") == "non_standard":  # LangChain's wrapper for a provider's own kind of block.
        return _is_thinking(block["value"])
    return block.get("type") in _THINKING


def has_user_after_tool(request: ModelRequest[Any]) -> bool:
    return any((first.type, second.type) == ("tool", "human") for first, second in pairwise(request.messages))


def is_mistral(model: BaseChatModel) -> bool:
    """Mistral's models refuse a user's message straight after a tool's, whoever serves them."""
    called = Called.of(model)
    return bool(_MISTRAL.search(f"{called.provider} {called.name} {called.address}"))


def refuses_the_order(error: Exception) -> bool:
    """Whether a server has said so itself, for a model whose name does not tell."""
    return bool(_REFUSED_ORDER.search(str(error)))


def with_reply_after_tools(request: ModelRequest[Any], brief: Brief) -> ModelRequest[Any]:
    """The request with a line of the assistant's wherever the user would follow a tool."""
    messages = request.messages[:1]
    for before, message in pairwise(request.messages):
        if (before.type, message.type) == ("tool", "human"):
            messages.append(AIMessage(render(brief, "after_tools")))
        messages.append(message)
    return request.override(messages=messages)

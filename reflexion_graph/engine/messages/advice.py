"""`get_advice`: what the loop has to tell an actor that lays out its own requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from reflexion_graph.engine.messages.inputs import ActorInput
from reflexion_graph.engine.messages.layout import advice, experience, paragraphs, reply_format
from reflexion_graph.engine.records import Example


@dataclass
class Advice:
    brief: ActorInput
    was_read: bool = False


_current: ContextVar[Advice | None] = ContextVar("advice", default=None)


def get_advice() -> str:
    """The playbook, lessons and examples, and the feedback and reflections so far, as text for a prompt.

        def answer(state):
            return {"answer": model.invoke(f"{state['question']}\\n\\n{get_advice()}").text}

    Call it in any node or tool of the graph that is the actor. Outside a run it returns an empty string.
    """
    if (current := _current.get()) is None:
        return ""
    brief, current.was_read = current.brief, True
    return paragraphs(brief.playbook, advice(brief), reply_format(brief), experience(brief))


def current_examples() -> list[Example]:
    """The examples of the actor that is at work."""
    current = _current.get()
    return current.brief.examples if current else []


@contextmanager
def advising(brief: ActorInput) -> Iterator[Advice]:
    """Have `get_advice` read this brief, in the block and in the nodes and tools that it runs."""
    current = Advice(brief)
    token = _current.set(current)
    try:
        yield current
    finally:
        _current.reset(token)

"""The default reflector, and the window that reflections are kept in."""

from functools import partial

from langchain_core.messages import BaseMessage

from reflexion_graph.engine.defaults.gate import admit
from reflexion_graph.engine.messages.layout import attempt_text, bullets, reviewer_messages
from reflexion_graph.engine.models.meter import optional
from reflexion_graph.engine.models.missing import MissingModel
from reflexion_graph.engine.models.replies import ask, read_reply
from reflexion_graph.engine.models.saved_calls import saved
from reflexion_graph.engine.runtime.driver import BuiltinRole, call
from reflexion_graph.prompts import render
from reflexion_graph.roles import Reflector, Review
from reflexion_graph.state import State


@BuiltinRole
async def model_reflector(review: Review) -> str | None:
    """One model call. An agent without a model goes on with the feedback alone."""
    if isinstance(review.model, MissingModel):
        return None
    earlier = bullets(review.reflections)
    messages = reviewer_messages(
        review,
        "reflector",
        render(review, "reflections", reflections=earlier) if earlier else "",
        render(review, "review", attempt=attempt_text(review.trial), feedback=review.trial["feedback"]),
    )
    return (await ask(review.model, messages))["text"]


async def remember(reflector: Reflector, review: Review, state: State) -> tuple[str | None, list[str]]:
    """The new reflection, if it is worth keeping, and the window of reflections with it."""
    memory, size = review.reflections, state["settings"]["max_reflections"]
    if not size:
        return None, []
    summarizing = state["settings"]["summarize"] and len(memory) >= size
    write = partial(_write, reflector, review)
    written = await (saved("reflect", write) if summarizing else write())  # Saved if a second call follows.
    seen = [*memory, *(trial["reflection"] or "" for trial in state["trials"]), review.trial["answer"]]
    if reflection := admit(written, seen):
        memory = [*memory, reflection]
        oldest = len(memory) - size + 1
        with optional():
            if summarizing and (summary := admit(await _summarize(review, memory[:oldest]), [])):
                memory = [summary, *memory[oldest:]]
    return reflection, memory[-size:]


async def _write(reflector: Reflector, review: Review) -> str:
    written = await call(reflector, review)
    if isinstance(written, BaseMessage):
        return read_reply(written)["text"]
    if written is not None and not isinstance(written, str):
        raise TypeError(f"A reflector must return text or None, not {written!r:.100}.")
    return written or ""


async def _summarize(review: Review, reflections: list[str]) -> str:
    return (await ask(review.model, reviewer_messages(review, "summarize", bullets(reflections))))["text"]

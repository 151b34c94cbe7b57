"""Actors for questions: chain of thought, and ReAct."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.tools import BaseTool

from reflexion_graph.prompts import render
from reflexion_graph.prompts.layout import actor_messages
from reflexion_graph.roles import Attempt, Brief, Step
from reflexion_graph.runtime.driver import BuiltinRole, blocking
from reflexion_graph.runtime.replies import ask
from reflexion_graph.runtime.results import attempt_from
from reflexion_graph.tasks.questions.documents import Documents, Library, library_in, library_of
from reflexion_graph.tasks.questions.tools import Toolbox
from reflexion_graph.text.actions import read_conclusion

CONTEXT_PASSAGES = 16


def chain_of_thought(documents: Documents | None = None) -> BuiltinRole[Brief, Attempt]:
    """Reason, then answer, in one call. The context is `documents`, else the task's `data["documents"]`."""
    fixed = library_of(documents)

    async def act(brief: Brief) -> Attempt:
        library = fixed or await blocking(lambda: library_in(brief))
        passages = _context(library, brief.task["prompt"]) if library else []
        listed = "\n\n".join(f"[{name}] {passage}" for name, passage in passages)
        context = render(brief, "context", passages=listed) if passages else ""
        reply = await ask(brief.model, actor_messages(brief, render(brief, "chain_of_thought"), context))
        if reply["problem"]:
            return attempt_from(reply, brief)
        thought, answer = read_conclusion(reply["text"])
        quoting = [name for name, passage in passages if answer.strip(".").casefold() in passage.casefold()]
        details = {"sources": list(dict.fromkeys(quoting or [name for name, _ in passages]))}
        return Attempt(answer, [Step(thought=thought, action="", observation="")] if thought else [], details)

    return BuiltinRole(act)


def _context(library: Library, question: str) -> list[tuple[str, str]]:
    return (
        library.passages
        if len(library.passages) <= CONTEXT_PASSAGES
        else library.search(question, CONTEXT_PASSAGES)
    )


def react(
    tools: Sequence[BaseTool | Callable[..., Any]] = (),
    *,
    documents: Documents | None = None,
    max_steps: int = 6,
) -> BuiltinRole[Brief, Attempt]:
    """Answer by using LangChain `tools`, and `Search` and `Lookup` over documents, in plain text.

    The documents are `documents`, else the task's `data["documents"]`. Those that were read are
    in `details["sources"]`.
    """
    toolbox = Toolbox.of(tools, documents, max_steps)

    async def act(brief: Brief) -> Attempt:
        inquiry = await toolbox.inquire(
            brief, lambda actions: actor_messages(brief, render(brief, "react", actions=actions))
        )
        error = render(brief, inquiry.problem) if inquiry.answer is None else None
        return Attempt(inquiry.answer or "", inquiry.steps, {"sources": inquiry.sources}, error)

    return BuiltinRole(act)

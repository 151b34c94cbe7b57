"""Actors for questions: chain of thought, and ReAct."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.tools import BaseTool

from reflexion_graph.engine.messages.layout import actor_messages, task_reminder, without_failed_steps
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.runtime.driver import BuiltinRole, blocking, role_factory
from reflexion_graph.engine.tools.repeatable import is_safe_to_repeat
from reflexion_graph.engine.validation.results import attempt_from
from reflexion_graph.prompts import DEFAULTS, render
from reflexion_graph.roles import Attempt, Brief, Step
from reflexion_graph.tasks.questions.documents import Documents, library_of, retrieve, source_for
from reflexion_graph.tasks.questions.final_answer import split_reply
from reflexion_graph.tasks.questions.library import Library, Passage, listed, sources_of
from reflexion_graph.tasks.questions.tools import Toolbox


@role_factory
def chain_of_thought(
    documents: Documents | None = None, *, short: bool = True
) -> BuiltinRole[Brief, Attempt]:
    """An actor that reasons and then answers, in one call.

    `details["sources"]` names the documents that the answer came from.

    Args:
        documents: Paths of files or folders, LangChain `Document`s, texts by name, or a retriever, which is
            asked the task's prompt. The default is the task's `data["documents"]`, if any.
        short: Ask for the shortest answer, which suits `exact_match`. `False` asks for a full one.
    """
    given = library_of(documents)

    async def act(brief: Brief) -> Attempt:
        source, question = await source_for(brief, given), brief.task["prompt"]
        passages, context = [], ""
        if source is not None:
            if isinstance(source, Library):
                passages = await blocking(lambda: source.context(question))
            else:
                passages = await retrieve(source, question)
            context = render(brief, "context", passages=listed(passages) or render(brief, "no_passages"))
        instructions = _instructions(brief, "chain_of_thought", short, has_documents=source is not None)
        reply = await ask(brief.model, actor_messages(brief, instructions, context))
        if reply["problem"]:
            return attempt_from(reply, brief)
        thought, answer = split_reply(reply["text"], in_full=not short)
        step = Step(thought=thought.removeprefix("Thought:").strip(), action="", observation="")
        steps = [step] if thought else []
        return Attempt(answer, steps, await _details(brief, answer, passages), evidence=context)

    return BuiltinRole(act)


@role_factory
def react(
    tools: Sequence[BaseTool | Callable[..., Any]] = (),
    *,
    documents: Documents | None = None,
    max_steps: int = 6,
    short: bool = True,
) -> BuiltinRole[Brief, Attempt]:
    """An actor that answers by using tools in plain text (ReAct), so the model needs no tool calling.

    `details["sources"]` names the documents that the answer came from.

    Args:
        tools: LangChain tools, or functions with a docstring.
        documents: What the actions `Search` and `Lookup` read: paths of files or folders, LangChain
            `Document`s, texts by name, or a retriever. The default is the task's `data["documents"]`, if any.
        max_steps: The most model calls in a trial. A trial that has no answer by then fails.
        short: Ask for the shortest answer, which suits `exact_match`. `False` asks for a full one.
    """
    toolbox = Toolbox.of(tools, documents, max_steps)
    # If a tool can change something, a trial may have failed for what it did, with the right answer.
    only_reads = all(map(is_safe_to_repeat, toolbox.tools.values()))

    async def act(brief: Brief) -> Attempt:
        if only_reads:
            brief = without_failed_steps(brief)
        has_documents = toolbox.source is not None or bool(brief.task["data"].get("documents"))
        inquiry = await toolbox.inquire(
            brief,
            lambda actions: actor_messages(
                brief, _instructions(brief, "react", short, has_documents, actions)
            ),
            _sending_back(brief, brief.rejected_answers if only_reads else []),
            task_reminder(brief, brief.task["prompt"]),
        )
        answer = inquiry.answer or ""
        error = render(brief, inquiry.problem) if inquiry.answer is None else None
        details = await _details(brief, answer, inquiry.read)
        results = (
            render(brief, "tool_results", results="\n\n".join(inquiry.results)) if inquiry.results else ""
        )
        return Attempt(answer, inquiry.steps, details, error, evidence=results)

    return BuiltinRole(act)


def _sending_back(brief: Brief, answers: Sequence[str]) -> Callable[[str, str], str]:
    """Each answer is sent back once. An actor that insists may be right, and its evaluator wrong."""
    rejected = set(answers)

    def objection(answer: str, reply: str) -> str:
        if answer not in rejected:
            return ""
        rejected.remove(answer)
        return render(brief, "react_rejected", answer=answer)

    return objection


def _instructions(brief: Brief, name: str, short: bool, has_documents: bool, actions: str = "") -> str:
    """A user's replacement of the prompt `name` holds for both lengths of answer."""
    if short or brief.prompts.get(name, DEFAULTS[name]) != DEFAULTS[name]:
        return render(brief, name, actions=actions)
    honesty = (
        render(brief, "documents_only", sentence=render(brief, "not_in_documents")) if has_documents else ""
    )
    return f"{render(brief, f'{name}_in_full', actions=actions)}\n{honesty}".strip()


async def _details(brief: Brief, answer: str, read: list[Passage]) -> dict[str, Any]:
    """The answer's sources. One that only says that the documents do not tell has none."""
    if not read or render(brief, "not_in_documents").casefold().rstrip(".") == answer.casefold().strip('". '):
        return {"sources": []}
    return {"sources": await blocking(lambda: sources_of(answer, brief.task["prompt"], read))}

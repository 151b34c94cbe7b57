"""`run_once` for the actor of a loop or a search, whatever that actor is."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from langgraph.runtime import get_runtime

from reflexion_graph.engine.internals.langgraph import running_graph
from reflexion_graph.engine.internals.tool_runs import intercepting
from reflexion_graph.engine.records import OnceResult
from reflexion_graph.engine.settings.config import AgentConfig
from reflexion_graph.engine.tools.once import CallHistory, OnceGuard, results_in
from reflexion_graph.engine.tools.step_notes import StepNotes
from reflexion_graph.prompts import render
from reflexion_graph.roles import Brief
from reflexion_graph.state import State, Update

# For each `invoke` under way, by checkpoint. The branches of a search cannot see each other's writes.
_of_parallel_attempts: WeakKeyDictionary[object, dict[str, CallHistory]] = WeakKeyDictionary()


def results_so_far(state: State) -> list[OnceResult]:
    if "once_results" in state:
        return state["once_results"]
    return results_in((step for trial in state.get("trials", []) for step in trial["steps"]), trial=0)


def with_results(state: State, new: list[OnceResult]) -> Update:
    """The update that adds results. A run that began without the key goes on by its trials' steps."""
    return {"once_results": [*state["once_results"], *new]} if new and "once_results" in state else {}


@asynccontextmanager
async def guarding_tools(
    state: State, config: AgentConfig, brief: Brief, *, parallel: bool = False
) -> AsyncIterator[list[OnceResult]]:
    """Guard the tool calls of one attempt. Yields the list that its results are added to."""
    if not (config.guards_actor and (step := get_runtime().execution_info)):
        yield []
        return
    async with StepNotes("_reflexion_once") as notes:
        noted: list[OnceResult] = await notes.left()
        history = CallHistory([*results_so_far(state), *noted])
        if parallel:
            shared = _of_parallel_attempts.setdefault(running_graph(), {})
            history = shared.setdefault(step.checkpoint_id, history)
        before_resume = [each for each in noted if each["trial"] == step.task_id]
        made = list(before_resume)

        def keep(result: OnceResult) -> None:
            made.append(result)
            notes.leave(result)

        notice = render(brief, "earlier_result")
        with intercepting(OnceGuard(config.run_once, history, step.task_id, notice, keep, before_resume)):
            yield made

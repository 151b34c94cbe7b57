"""Checkpoint a model call in the middle of a node, so that a resume does not pay for it again."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from langgraph.func import task

from reflexion_graph.engine.models.meter import BudgetSpent, current_meter
from reflexion_graph.engine.runtime.driver import checkpoint_model_calls, either, run_async, run_sync

T = TypeVar("T")


async def saved(name: str, work: Callable[[], Awaitable[T]]) -> T:
    """Do `work` as a LangGraph task, so that a resumed node gets its JSON result and its cost back."""
    meter = current_meter.get()
    if meter is None or not checkpoint_model_calls.get():
        return await work()

    async def record() -> dict[str, Any]:
        with meter.watching():
            checkpoint_model_calls.set(False)
            try:
                return {"result": await work(), "meter": meter.snapshot()}
            except BudgetSpent:
                return {"meter": meter.snapshot()}

    async def waiting() -> dict[str, Any]:
        return await run_async(record())

    as_task: Any = task(name=name)
    done = await either(lambda: as_task(lambda: run_sync(record()))().result(), lambda: as_task(waiting)())
    meter.restore(*done["meter"])
    if "result" not in done:
        raise BudgetSpent("The run's budget is used up.")
    result: T = done["result"]
    return result

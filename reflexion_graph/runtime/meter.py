"""Count what a role spends, stop it at the budget, and save its results as they come."""

import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.func import task

from reflexion_graph.roles import Usage
from reflexion_graph.runtime.driver import driven, either, run_async, run_sync
from reflexion_graph.state import State, Update
from reflexion_graph.text import without_secrets

T = TypeVar("T")

current_meter: ContextVar["Meter | None"] = ContextVar("current_meter", default=None)


class BudgetSpent(Exception):
    """The run's budget is used up. Nodes turn this into a normal end."""


def total(*parts: Usage) -> Usage:
    """Add usages up. One unknown token count makes the sum unknown."""
    summed = Usage(calls=0, input_tokens=0, output_tokens=0, seconds=0.0)
    for part in parts:
        summed["calls"] += part["calls"]
        summed["seconds"] = round(summed["seconds"] + part["seconds"], 4)
        for key in ("input_tokens", "output_tokens"):
            so_far, more = summed[key], part[key]
            summed[key] = None if so_far is None or more is None else so_far + more
    return summed


def _replies(result: LLMResult) -> list[BaseMessage]:
    return [
        each.message for batch in result.generations for each in batch if isinstance(each, ChatGeneration)
    ]


class Meter(BaseCallbackHandler):
    """Sees every model call that one role makes in one trial, through whichever model."""

    run_inline = True
    raise_error = True

    def __init__(
        self, role: str, trial: int, tokens_left: float = math.inf, seconds_left: float = math.inf
    ) -> None:
        self.role, self.trial = role, trial
        self.tokens_left, self.seconds_left = tokens_left, seconds_left
        self._calls: list[Usage] = []
        self._charges: list[int] = []
        self._prompt_sizes: dict[UUID, int] = {}
        self._started = time.monotonic()

    @property
    def usage(self) -> Usage:
        return {**total(*self._calls), "seconds": round(time.monotonic() - self._started, 4)}

    @property
    def charged_tokens(self) -> int:
        return sum(self._charges)

    @property
    def spent(self) -> bool:
        return (
            self.charged_tokens >= self.tokens_left or time.monotonic() - self._started >= self.seconds_left
        )

    def check(self) -> None:
        if self.spent:
            raise BudgetSpent("The run's budget is used up.")

    def count(self, reply: BaseMessage | None, prompt_size: int = 0) -> None:
        reported = getattr(reply, "usage_metadata", None) or {}
        read, written = reported.get("input_tokens"), reported.get("output_tokens")
        if not read and not written:  # Some servers fill in zeros for what they did not count.
            read = written = None
        self._calls.append(Usage(calls=1, input_tokens=read, output_tokens=written, seconds=0))
        estimate = math.ceil((prompt_size + len(reply.text if reply else "")) / 4)
        self._charges.append((read or 0) + (written or 0) or estimate)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **_: Any
    ) -> None:
        self.check()
        self._prompt_sizes[run_id] = sum(len(message.text) for batch in messages for message in batch)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        self.count(next(iter(_replies(response)), None), self._prompt_sizes.pop(run_id, 0))

    def on_llm_error(self, error: BaseException, *, response: LLMResult | None = None, **_: Any) -> None:
        """Providers repeat a wrong key in their errors, and LangGraph checkpoints and traces errors."""
        cause: BaseException | None = error
        while cause is not None:
            cause.args = tuple(
                without_secrets(each) if isinstance(each, str) else each for each in cause.args
            )
            cause = cause.__cause__ or cause.__context__
        for reply in _replies(response) if response else []:
            reply.response_metadata.pop("body", None)

    def charged(self, state: State) -> Update:
        """The update that adds this meter's readings to the run's."""
        return {
            "usage": total(state["usage"], self.usage),
            "charged_tokens": state["charged_tokens"] + self.charged_tokens,
        }

    def __enter__(self) -> Self:
        self._watching = self.watching()
        self._watching.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._watching.__exit__(None, None, None)
        return isinstance(error, BudgetSpent)

    def snapshot(self) -> tuple[Usage, int]:
        return self.usage, self.charged_tokens

    def restore(self, usage: Usage, charged_tokens: int) -> None:
        self._calls, self._charges = [usage], [charged_tokens]
        self._started = time.monotonic() - usage["seconds"]

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Meter and label the model calls made inside this block of a node."""
        config = get_config().copy()
        if isinstance(callbacks := config.get("callbacks"), BaseCallbackManager):
            config["callbacks"] = manager = callbacks.copy()
            manager.remove_handler(self)
            # First, so that no tracer sees an error before it is cleared of keys.
            for handlers in (manager.handlers, manager.inheritable_handlers):
                handlers.insert(0, self)
        else:
            config["callbacks"] = [*(callbacks or []), self]
        config["metadata"] = {**config.get("metadata", {}), "role": self.role, "trial": self.trial}
        if self.role != "actor":
            config["tags"] = [*config.get("tags", []), TAG_NOSTREAM]
        tokens = var_child_runnable_config.set(config), current_meter.set(self), driven.set(True)
        try:
            yield
        finally:
            for token in tokens:
                token.var.reset(token)  # type: ignore[arg-type]


async def saved(name: str, work: Callable[[], Awaitable[T]]) -> T:
    """Do `work` as a LangGraph task, so that a resumed node gets its JSON result and its cost back."""
    meter = current_meter.get()
    if meter is None or not driven.get():
        return await work()

    async def record() -> dict[str, Any]:
        with meter.watching():
            driven.set(False)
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

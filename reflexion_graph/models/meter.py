"""Count what a role spends, and stop it at the budget."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.constants import TAG_NOSTREAM

from reflexion_graph.messages.caching import only_request
from reflexion_graph.models.prices import Called, Prices, cached_tokens, charge_for, cost_of, require_price
from reflexion_graph.models.providers import causes, fault_of, reply_in
from reflexion_graph.models.usage import total
from reflexion_graph.roles import Usage
from reflexion_graph.runtime.driver import driven
from reflexion_graph.runtime.tracing import label_run
from reflexion_graph.state import Budget, State, Update
from reflexion_graph.text import without_secrets

logger = logging.getLogger(__name__)

# The meter of the LangGraph node that is running. It is `None` outside a node.
current_meter: ContextVar["Meter | None"] = ContextVar("current_meter", default=None)

# LangChain adds this meter to every call, also to one that is given a config of its own, as a tool is.
_innermost: ContextVar["Meter | None"] = ContextVar("innermost_meter", default=None)
register_configure_hook(_innermost, inheritable=True)

UNLIMITED = Budget(math.inf, math.inf, math.inf)

NO_DRAFTS = "reflexion_no_drafts"  # In a run's metadata: stream no role's tokens.


class BudgetSpent(BaseException):
    """The run's budget is used up. Nodes turn this into a normal end.

    Like a cancellation it is no `Exception`, so that no retry or fallback in a user's agent catches it.
    """


def ends_the_request(error: BaseException) -> str | None:
    """What to say about a refusal or an overflow, which no resume would mend. `None` for other errors."""
    problem = {"refusal": "was refused by the provider", "overflow": "was too long for the model"}
    return problem.get(fault_of(error)) if isinstance(error, Exception) else None


@contextmanager
def optional() -> Iterator[None]:
    """Skip the rest of a block whose model call is past the budget, refused or too long."""
    try:
        yield
    except BaseException as error:
        if not (isinstance(error, BudgetSpent) or ends_the_request(error)):
            raise


def _replies(result: LLMResult) -> list[BaseMessage]:
    return [
        each.message for batch in result.generations for each in batch if isinstance(each, ChatGeneration)
    ]


class SharedSpending:
    """What several meters have charged to one budget, such as those of parallel tool calls."""

    def __init__(self) -> None:
        self.tokens, self.dollars = 0, 0.0
        self._adding = threading.Lock()

    def add(self, tokens: int, dollars: float) -> None:
        with self._adding:
            self.tokens += tokens
            self.dollars += dollars


class Meter(BaseCallbackHandler):
    """Sees every model call that one role makes in one trial, through whichever model.

    As a context manager it ends its block when the budget is spent. Once an attempt is paid for, it also
    does so for a refusal or an overflow. `ending` then holds the update that says why.
    """

    run_inline = True
    raise_error = True

    def __init__(
        self,
        role: str,
        trial: int = 0,
        left: Budget = UNLIMITED,
        prices: Prices | None = None,
        context: object = None,
        once: bool = False,
        *,
        shared: SharedSpending | None = None,
    ) -> None:
        self._shared = shared or SharedSpending()
        self.once = once  # Whether the model gets no request from another role or trial of the run.
        self.role, self.trial, self.left, self.prices, self.context = role, trial, left, prices or {}, context
        self.model: str | None = None  # The name of the last model that was called.
        self.ending: Update = {}
        self.charged_tokens, self.charged_cost = 0, 0.0  # What counts against the budgets.
        self._spent = total()
        self._under_way: dict[UUID, tuple[int, Called]] = {}
        self._counting = threading.Lock()  # A user's agent may call models from several threads.
        self._started = time.monotonic()

    @property
    def usage(self) -> Usage:
        return {**self._spent, "seconds": round(time.monotonic() - self._started, 4)}

    def check(self) -> None:
        spent, left, seconds = self._shared, self.left, time.monotonic() - self._started
        if spent.tokens >= left.tokens or spent.dollars >= left.dollars or seconds >= left.seconds:
            raise BudgetSpent("The run's budget is used up.")

    def count(self, reply: BaseMessage | None, prompt_size: int = 0, called: Called | None = None) -> None:
        reported = getattr(reply, "usage_metadata", None) or {}
        metadata = reply.response_metadata if reply else {}
        called = replace(
            called or Called(metadata.get("model_provider")),
            reported=metadata.get("model_name") or metadata.get("model") or "",
        )
        self.model = called.name or called.reported or self.model
        # Some servers fill in zeros for what they did not count. A budget then goes by an estimate.
        known = bool(reported.get("input_tokens") or reported.get("output_tokens"))
        counted = (
            reported
            if known
            else {
                "input_tokens": math.ceil(prompt_size / 4),
                "output_tokens": math.ceil(len(reply.text if reply else "") / 4),
            }
        )
        cost = cost_of(counted, called, self.prices, metadata)
        if reported.get("total_cost") == 0:  # LangChain's own cache had the reply.
            cost = 0.0
        limited = self.left.dollars < math.inf
        charge = charge_for(counted, called, self.prices) if cost is None and limited else cost
        usage = Usage(
            calls=1,
            input_tokens=counted["input_tokens"] if known else None,
            output_tokens=counted["output_tokens"] if known else None,
            cached_tokens=cached_tokens(counted) if known else None,
            cost=cost if known or cost == 0 else None,
            seconds=0,
        )
        with self._counting:
            self._spent = total(self._spent, usage)
            self.charged_tokens += counted["input_tokens"] + counted["output_tokens"]
            self.charged_cost += charge or 0
        self._shared.add(counted["input_tokens"] + counted["output_tokens"], charge or 0)
        if limited and charge is None:
            require_price(called, self.prices)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **arguments: Any
    ) -> None:
        self.check()
        called = Called.from_callback(serialized, arguments)
        if self.left.dollars < math.inf:
            require_price(called, self.prices)
        self._under_way[run_id] = sum(len(message.text) for batch in messages for message in batch), called

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        self.count(next(iter(_replies(response)), None), *self._under_way.pop(run_id, (0, None)))

    def on_llm_error(
        self, error: BaseException, *, run_id: UUID, response: LLMResult | None = None, **_: Any
    ) -> None:
        under_way = self._under_way.pop(run_id, (0, None))
        if billed := reply_in(error):
            self.count(billed, *under_way)
        # Providers repeat a wrong key in their errors, and LangGraph checkpoints and traces errors.
        for cause in causes(error, implicit=True):
            cause.args = tuple(
                without_secrets(each) if isinstance(each, str) else each for each in cause.args
            )
        for reply in _replies(response) if response else []:
            reply.response_metadata.pop("body", None)

    def charged(self, state: State) -> Update:
        """The update that adds this meter's readings to the run's."""
        update: Update = {"usage": total(state["usage"], self.usage)}
        if self.charged_tokens:
            update["charged_tokens"] = state["charged_tokens"] + self.charged_tokens
        if self.charged_cost:
            update["charged_cost"] = state.get("charged_cost", 0) + self.charged_cost
        return update

    def __enter__(self) -> Self:
        self._watching = self.watching()
        self._watching.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._watching.__exit__(None, None, None)
        if self.model and _in_node():
            label_run(model=self.model)
        if isinstance(error, BudgetSpent):
            self.ending = {"status": "out_of_budget"}
        elif error and (self.role, self.trial) != ("actor", 1) and (problem := ends_the_request(error)):
            reason = f"The request of the {self.role} in trial {self.trial} {problem}."
            self.ending = {"status": "stalled", "reason": reason}
            logger.info(reason)
        return bool(self.ending)

    def snapshot(self) -> tuple[Usage, int, float, str | None]:
        return self.usage, self.charged_tokens, self.charged_cost, self.model

    def restore(self, usage: Usage, tokens: int, dollars: float = 0, model: str | None = None) -> None:
        self._shared.add(tokens - self.charged_tokens, dollars - self.charged_cost)
        self._spent, self.model = total(usage), model
        self.charged_tokens, self.charged_cost = tokens, dollars
        self._started = time.monotonic() - usage["seconds"]

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Meter and label the model calls made inside this block, in a LangGraph node or outside one."""
        config = (var_child_runnable_config.get() or RunnableConfig()).copy()
        if isinstance(callbacks := config.get("callbacks"), BaseCallbackManager):
            config["callbacks"] = manager = callbacks.copy()
            manager.remove_handler(self)
            # First, so that no tracer sees an error before it is cleared of keys.
            for handlers in (manager.handlers, manager.inheritable_handlers):
                handlers.insert(0, self)
                if config.get("metadata", {}).get(NO_DRAFTS):  # `astream_events` goes by no tag.
                    handlers[:] = [each for each in handlers if not hasattr(each, "tap_output_iter")]
        else:
            config["callbacks"] = [self, *(each for each in callbacks or [] if each is not self)]
        config["metadata"] = {**config.get("metadata", {}), "role": self.role, "trial": self.trial}
        if self.role != "actor":
            config["tags"] = [*config.get("tags", []), TAG_NOSTREAM]
        with ExitStack() as stack:
            stack.enter_context(_setting(var_child_runnable_config, config))
            stack.enter_context(_setting(_innermost, self))
            stack.enter_context(_setting(only_request, self.once))
            if _in_node():
                stack.enter_context(_setting(current_meter, self))
                stack.enter_context(_setting(driven, True))
            yield


def _in_node() -> bool:
    return "langgraph_node" in (var_child_runnable_config.get() or {}).get("metadata", {})


@contextmanager
def _setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)

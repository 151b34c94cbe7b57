"""Count what a role spends, and stop it at the budget."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langgraph.constants import TAG_NOSTREAM

from reflexion_graph.engine.messages.caching import skip_cache_write
from reflexion_graph.engine.messages.conversation import system_prompt
from reflexion_graph.engine.models.errors import causes, error_kind, reply_in
from reflexion_graph.engine.models.ollama import refusing_truncation
from reflexion_graph.engine.models.prices import Called, Prices, charge_for, cost_of, require_price
from reflexion_graph.engine.models.streams import Stream
from reflexion_graph.engine.models.usage import Tokens, reported_tokens, total
from reflexion_graph.engine.models.watching import is_in_node, setting, watched_by
from reflexion_graph.engine.runtime.driver import checkpoint_model_calls
from reflexion_graph.engine.runtime.tracing import label_run, role_labels
from reflexion_graph.engine.text import without_secrets
from reflexion_graph.roles import Usage
from reflexion_graph.state import Budget, State, Update

logger = logging.getLogger(__name__)

# The meter of the LangGraph node that is running. It is `None` outside a node.
current_meter: ContextVar["Meter | None"] = ContextVar("current_meter", default=None)

UNLIMITED = Budget(math.inf, math.inf, math.inf)

PROMPT_START = 120  # In characters.
_CHARACTERS_PER_TOKEN = 4  # What a budget goes by, where a server does not count.


class BudgetSpent(BaseException):
    """The run's budget is used up. Nodes turn this into a normal end.

    Like a cancellation it is no `Exception`, so that no retry or fallback in a user's agent catches it.
    """

    ls_run_status = "interrupted"  # What LangSmith shows for the runs that it ends, in place of an error.


def ends_the_request(error: BaseException) -> str | None:
    """What to say about a refusal or an overflow, which no resume would fix. `None` for other errors."""
    problem = {"refusal": "was refused by the provider", "overflow": "was too long for the model"}
    return problem.get(error_kind(error)) if isinstance(error, Exception) else None


@contextmanager
def optional() -> Iterator[None]:
    """Skip the rest of a block whose model call is past the budget, refused or too long."""
    try:
        yield
    except BaseException as error:
        if not (isinstance(error, BudgetSpent) or ends_the_request(error)):
            raise


class SharedSpending:
    """What several meters have charged to one budget, such as those of parallel tool calls."""

    def __init__(self) -> None:
        self.tokens, self.dollars = 0, 0.0
        self._adding = threading.Lock()

    def add(self, tokens: int, dollars: float) -> None:
        with self._adding:
            self.tokens += tokens
            self.dollars += dollars


@dataclass
class _Call:
    """A model call that is under way."""

    called: Called = field(default_factory=Called)
    prompt_characters: int = 0
    stream: Stream = field(default_factory=Stream)


class Meter(BaseCallbackHandler):
    """Sees every model call that one role makes, through whichever model, in a LangGraph node or outside one.

    `with meter.watching():` only counts, and raises `BudgetSpent` before a call past the budget.
    `with meter:` also ends its block quietly when the budget is spent. Once an attempt is paid for, it does
    so for a refusal or an overflow too. `ending` then holds the update that says why.

    Args:
        role: Who calls. Only the tokens of the role `actor` are streamed.
        trial: The number of the trial.
        left: What is left of the budgets.
        prices: The user's own prices.
        context: The run's context, by which an agent inside this role knows that it is not meant for it.
        once: Whether no other role or trial of the run sends this model a request with the same start.
        given_model: The role's model. Ollama is told not to shorten its prompts, whoever calls it.
        shared: For meters that run at the same time on one budget.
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
        given_model: BaseChatModel | None = None,
        *,
        shared: SharedSpending | None = None,
    ) -> None:
        self.role, self.trial, self.context, self.once = role, trial, context, once
        self.left, self.prices, self.given_model = left, prices or {}, given_model
        self.model: str | None = None  # The name of the last model that was called.
        self.instructions: str | None = None  # The system prompt of the first call.
        self.ending: Update = {}
        self.prompt_starts: set[str] = set()  # How each message began, which tells a library's prompt.
        self.charged_tokens, self.charged_cost = 0, 0.0  # Against the budgets, so estimated where unknown.
        self._shared = shared or SharedSpending()
        self._spent = total()
        self._under_way: dict[UUID, _Call] = {}
        self._counting = threading.Lock()  # A user's agent may call models from several threads.
        self._started = time.monotonic()
        self._entered = ExitStack()

    @property
    def usage(self) -> Usage:
        return {**self._spent, "seconds": round(time.monotonic() - self._started, 4)}

    def check(self) -> None:
        """Raise `BudgetSpent` if any budget is used up."""
        spent, left, seconds = self._shared, self.left, time.monotonic() - self._started
        if spent.tokens >= left.tokens or spent.dollars >= left.dollars or seconds >= left.seconds:
            raise BudgetSpent("The run's budget is used up.")

    def count(self, reply: BaseMessage, prompt_characters: int = 0, asked: Called | None = None) -> None:
        """Add one call. What its server does not report is unknown in `usage`, and estimated for budgets."""
        called = (asked or Called()).answered(reply.response_metadata)
        self.model = called.name or called.reported or self.model
        reported = reported_tokens(reply, called.provider)
        tokens = reported or Tokens(
            input=math.ceil(prompt_characters / _CHARACTERS_PER_TOKEN),
            output=math.ceil(len(reply.text) / _CHARACTERS_PER_TOKEN),
        )
        from_langchains_cache = (getattr(reply, "usage_metadata", None) or {}).get("total_cost") == 0
        cost = 0.0 if from_langchains_cache else cost_of(tokens, called, self.prices)
        charge = cost
        if cost is None and self._has_cost_budget:
            charge = charge_for(tokens, called, self.prices)

        usage = Usage(
            calls=1,
            input_tokens=reported.input if reported else None,
            output_tokens=reported.output if reported else None,
            cached_tokens=reported.cache_read if reported else None,
            cost=cost if reported or cost == 0 else None,
            seconds=0,
        )
        with self._counting:
            self._spent = total(self._spent, usage)
            self.charged_tokens += tokens.input + tokens.output
            self.charged_cost += charge or 0
        self._shared.add(tokens.input + tokens.output, charge or 0)
        if charge is None and self._has_cost_budget:
            require_price(called, self.prices)

    def charged(self, state: State) -> Update:
        """The update that adds this meter's readings to the run's."""
        update: Update = {"usage": total(state["usage"], self.usage)}
        if self.charged_tokens:
            update["charged_tokens"] = state["charged_tokens"] + self.charged_tokens
        if self.charged_cost:
            update["charged_cost"] = state.get("charged_cost", 0) + self.charged_cost
        return update

    def snapshot(self) -> tuple[Usage, int, float, str | None]:
        """The readings, as checkpoints hold them and `restore` takes them."""
        return self.usage, self.charged_tokens, self.charged_cost, self.model

    def restore(self, usage: Usage, tokens: int, dollars: float = 0, model: str | None = None) -> None:
        self._shared.add(tokens - self.charged_tokens, dollars - self.charged_cost)
        self._spent, self.model = total(usage), model
        self.charged_tokens, self.charged_cost = tokens, dollars
        self._started = time.monotonic() - usage["seconds"]

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Meter and label the model calls made inside this block."""
        in_node = is_in_node()
        tags = [] if self.role == "actor" else [TAG_NOSTREAM]
        with ExitStack() as stack:
            stack.enter_context(watched_by(self, role_labels(self.role, self.trial), tags))
            stack.enter_context(setting(skip_cache_write, self.once or not in_node))
            stack.enter_context(refusing_truncation(self.given_model))
            if in_node:
                stack.enter_context(setting(current_meter, self))
                stack.enter_context(setting(checkpoint_model_calls, True))
            yield

    def __enter__(self) -> Self:
        self._entered.enter_context(self.watching())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._entered.close()
        if self.model and is_in_node():
            label_run(model=self.model)
        is_first_attempt = self.role == "actor" and self.trial == 1
        if isinstance(error, BudgetSpent):
            self.ending = {"status": "out_of_budget"}
        elif error and not is_first_attempt and (problem := ends_the_request(error)):
            reason = f"The request of the {self.role} in trial {self.trial} {problem}."
            self.ending = {"status": "stalled", "reason": reason}
            logger.info(reason)
        return bool(self.ending)

    @property
    def _has_cost_budget(self) -> bool:
        return self.left.dollars < math.inf

    # LangChain calls the methods below.

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **arguments: Any
    ) -> None:
        if self.instructions is None:
            self.instructions = system_prompt(messages[0])
        prompts = [message.text for batch in messages for message in batch]
        self.on_llm_start(serialized, prompts, run_id=run_id, **arguments)

    def on_llm_start(
        self, serialized: Any, prompts: Sequence[str], *, run_id: UUID, **arguments: Any
    ) -> None:
        self.check()
        called = Called.from_callback(serialized, arguments)
        if self._has_cost_budget:
            require_price(called, self.prices)
        self._under_way[run_id] = _Call(called, sum(map(len, prompts)))
        self.prompt_starts.update(prompt.lstrip()[:PROMPT_START] for prompt in prompts)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        if call := self._under_way.get(run_id):
            call.stream.add(getattr(chunk, "message", None))

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        if call := self._under_way.get(run_id):
            call.stream.add(None)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        call = self._under_way.pop(run_id, None) or _Call()
        reply = next(_replies_in(response), None) or AIMessage("")
        call.stream.correct(reply, call.called.provider)
        self.count(reply, call.prompt_characters, call.called)

    def on_llm_error(
        self, error: BaseException, *, run_id: UUID, response: LLMResult | None = None, **_: Any
    ) -> None:
        _clear_of_keys(error, response)
        call = self._under_way.pop(run_id, None) or _Call()
        if billed := reply_in(error):
            self.count(billed, call.prompt_characters, call.called)
        elif call.stream.text:  # What was written before it broke off is billed, and nothing says how much.
            self.count(AIMessage(call.stream.text), call.prompt_characters, call.called)


def _replies_in(result: LLMResult) -> Iterator[BaseMessage]:
    for batch in result.generations:
        for generation in batch:
            yield generation.message if isinstance(generation, ChatGeneration) else AIMessage(generation.text)


def _clear_of_keys(error: BaseException, response: LLMResult | None) -> None:
    """Providers repeat a wrong key in their errors, and LangGraph checkpoints and traces errors."""
    for cause in causes(error, implicit=True):
        cause.args = tuple(without_secrets(each) if isinstance(each, str) else each for each in cause.args)
    if response:
        for reply in _replies_in(response):
            reply.response_metadata.pop("body", None)

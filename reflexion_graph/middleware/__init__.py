"""The Reflexion loop inside an agent from `create_agent` or `create_deep_agent`.

The agent is the actor (`acting.py`). When it is about to answer, the loop's own nodes evaluate and reflect,
and the agent goes on from where it is (`reviewing.py`). Only `after_agent` adds a step to the agent's graph.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    hook_config,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.types import Command

from reflexion_graph.config import OnError, configure
from reflexion_graph.context import PATIENCE
from reflexion_graph.lessons.nodes import advice
from reflexion_graph.lessons.settings import Lessons, as_lessons
from reflexion_graph.middleware.acting import call_model, call_tool
from reflexion_graph.middleware.reviewing import never_started, review
from reflexion_graph.middleware.run import AgentRun, LostModel, live_turns, open_turn
from reflexion_graph.middleware.state import ReflexionState
from reflexion_graph.models.choice import Model
from reflexion_graph.prompts import PlaybookSource, Replacements
from reflexion_graph.roles import Evaluator, Reflector, Submission
from reflexion_graph.run_log import Log
from reflexion_graph.runtime.driver import BuiltinRole, driven, either, run_async, run_sync
from reflexion_graph.state import Update
from reflexion_graph.validation.adapters import ForeignEvaluator

VARIANTS = "__reflexion_variants"  # In a config: the middleware whose arguments stand in for another's.


class ReflexionMiddleware(AgentMiddleware[Any, Any, Any]):  # `Any`, to go in a list with any other.
    """Check an agent's answer, and let the agent reflect and try again if it fails.

        agent = create_agent(model, tools, middleware=[ReflexionMiddleware(evaluator=check)])
        result = agent.invoke({"messages": [...]})
        result["messages"][-1], result["reflexion"]["status"]

    `messages` ends up with the tool calls that were made and one answer, the best. The state key
    `reflexion` has the turn's `status`, `trials`, `reflections` and `usage`.

    Args:
        evaluator: Takes a `Submission`, and returns a bool, a score or an `Evaluation`. It can also be a
            `Runnable`, or an evaluator of openevals or LangSmith. `Submission.state` is the agent's state,
            and `Submission.output` its structured response.
        reflector: Takes a `Review`, and returns text. The default is one model call.
        reflector_model: The reflector's own model. The default is the agent's.
        prompts: Replacements for built-in prompts. That for `actor` is added to the agent's system prompt.
        playbook: The path of a Markdown file, whose text is added to the agent's system prompt.
        schedule: The moves that lead to trial 2, 3 and so on: `reflect`, `rethink`, `revise`, `retry` or
            `escalate`. The last repeats. Under each, the finished tool calls stay in the conversation.
        escalate_to: The model that `escalate` goes to, or several in order.
        max_trials: The most answers in one turn of the conversation.
        max_reflections, patience, stop_after_no_gain, pass_score, summarize, prices: As in
            `create_reflexion_agent`.
        token_budget, time_budget, cost_budget: For one turn. Once one is spent, no model call starts,
            whether the agent's, a tool's, the evaluator's or the reflector's.
        lessons: Learn across turns and threads: `True`, a namespace or `Lessons(...)`. Needs a store.
    """

    state_schema = ReflexionState

    def __init__(
        self,
        evaluator: Evaluator | Runnable[Any, Any] | ForeignEvaluator,
        *,
        reflector: Reflector | None = None,
        reflector_model: Model | None = None,
        prompts: Replacements | None = None,
        playbook: PlaybookSource | None = None,
        schedule: Sequence[str] = ("reflect",),
        escalate_to: Model | Sequence[Model] | None = None,
        max_trials: int = 3,
        max_reflections: int = 3,
        patience: int | None = PATIENCE,
        stop_after_no_gain: int | None = None,
        pass_score: float = 1,
        summarize: bool = False,
        token_budget: int | None = None,
        time_budget: float | None = None,
        cost_budget: float | None = None,
        prices: Mapping[str, Mapping[str, float]] | None = None,
        lessons: Lessons | str | bool = False,
        on_error: OnError = "raise",
        log: Log | None = None,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name not in ("self", "lessons")}
        self._lessons, self._config = as_lessons(lessons), configure(None, **arguments)
        self.arguments = arguments | {"lessons": lessons, "playbook": self._config.playbook}
        if self._lessons:
            self._config = replace(self._config, advice=advice)
        if isinstance(role := self._config.evaluator, BuiltinRole):
            self._config = replace(self._config, evaluator=replace(role, work=partial(_evaluate, role)))
        self._latest = self._config  # With the agent's model, which seldom changes.

    def variant(self, **changes: Any) -> "ReflexionMiddleware":
        """A middleware with other arguments. A `model` among them takes the place of the agent's own."""
        model = changes.pop("model", self._config.models.model)
        variant = ReflexionMiddleware(**self.arguments | changes)
        variant._config = replace(variant._config, models=replace(variant._config.models, model=model))
        variant._latest = variant._config
        return variant

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        return run_sync(self._call_model(request, handler))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        return await run_async(self._call_model(request, handler))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return run_sync(call_tool(request, _awaitable(handler)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        return await call_tool(request, handler)

    @hook_config(can_jump_to=["model", "end"])
    def after_agent(self, state: ReflexionState, runtime: Runtime[Any]) -> Update:
        return run_sync(self._review(state, runtime))

    async def aafter_agent(self, state: ReflexionState, runtime: Runtime[Any]) -> Update:
        return await run_async(self._review(state, runtime))

    async def _call_model(self, request: ModelRequest[Any], handler: Any) -> ExtendedModelResponse[Any]:
        run = self._run(request.state, request.runtime, request.model)
        response, update = await call_model(run, request, _awaitable(handler))
        return ExtendedModelResponse(response, Command(update=update))

    async def _review(self, state: ReflexionState, runtime: Runtime[Any]) -> Update:
        if turn := open_turn(state):
            model = live_turns.of(turn["id"]).model or LostModel()
            return await review(self._run(state, runtime, model), turn) | {"_reflexion_awake": True}
        # If awake, the turn is over, and another middleware has jumped back here.
        return {} if state.get("_reflexion_awake") else never_started(self._run(state, runtime, None))

    def _run(self, state: Mapping[str, Any], runtime: Runtime[Any], model: BaseChatModel | None) -> AgentRun:
        self = get_config().get("configurable", {}).get(VARIANTS, {}).get(self, self)
        if self._config.models.model is None and (self._latest.models.model is not model):
            self._latest = replace(self._config, models=replace(self._config.models, model=model))
        return AgentRun(self._latest, runtime, state, self._lessons)


async def _evaluate(role: BuiltinRole[Submission, Any], submission: Submission) -> Any:
    if "thread_id" not in get_config().get("configurable", {}):
        driven.set(False)  # Nothing can be resumed, so a judge's calls need no tasks to be saved in.
    return await role.work(submission)


def _awaitable(handler: Callable[[Any], Any]) -> Callable[[Any], Awaitable[Any]]:
    """LangChain's handler, which blocks under `invoke` and is a coroutine function under `ainvoke`."""
    return lambda request: either(lambda: handler(request), lambda: handler(request))

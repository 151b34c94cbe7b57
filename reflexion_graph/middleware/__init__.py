"""The Reflexion loop inside an agent from `create_agent` or `create_deep_agent`.

The agent is the actor: its model calls go through `acting.py`, and its tool calls through `tools.py`. When it
is about to answer, the loop's own nodes evaluate and reflect (`reviewing.py`). The agent then goes on from
where it is, or the turn ends (`ending.py`). All that a turn knows is in the agent's state (`state.py`).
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
from langchain_core.runnables import Runnable
from langgraph.config import get_config
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command

from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.runtime.driver import (
    BuiltinRole,
    checkpoint_model_calls,
    either,
    run_async,
    run_sync,
)
from reflexion_graph.engine.runtime.wiring import variant_of
from reflexion_graph.engine.settings.config import AgentConfig, OnError
from reflexion_graph.engine.settings.context import PATIENCE
from reflexion_graph.engine.storage.run_log import Log
from reflexion_graph.engine.validation.adapters import ForeignEvaluator
from reflexion_graph.graph import Reflexion
from reflexion_graph.memory.lessons.settings import Lessons
from reflexion_graph.memory.playbook import PlaybookSource
from reflexion_graph.memory.split import Shares
from reflexion_graph.middleware.acting import call_model
from reflexion_graph.middleware.ending import without_old_answer
from reflexion_graph.middleware.invocation import Invocation
from reflexion_graph.middleware.records import logging_errors
from reflexion_graph.middleware.reviewing import review
from reflexion_graph.middleware.run import OWN_ARGUMENTS, AgentRun, Options
from reflexion_graph.middleware.state import ReflexionState
from reflexion_graph.middleware.tools import call_tool
from reflexion_graph.prompts import Replacements
from reflexion_graph.roles import Evaluator, Reflector, Submission
from reflexion_graph.state import Update


class ReflexionMiddleware(AgentMiddleware[Any, Any, Any]):  # `Any`, to go in a list with any other.
    """Check an agent's answer, and let the agent reflect and try again if it fails.

        agent = create_agent(model, tools, middleware=[ReflexionMiddleware(evaluator=check)])
        result = agent.invoke({"messages": [...]})
        result["messages"][-1], result["reflexion"]["status"]

    `messages` ends up with the tool calls that were made and one answer, the best, whose
    `response_metadata["status"]` says how the turn ended. The state key `reflexion` has the turn's
    `status`, `trials`, `reflections` and `usage`.

    Args:
        evaluator: Takes a `Submission`, and returns a bool, a score or an `Evaluation`. It can also be a
            `Runnable`, or an evaluator of openevals or LangSmith. `Submission.state` is the agent's state,
            and `Submission.output` its structured response.
        reflector: Takes a `Review`, and returns text. The default is one model call.
        reflector_model: The reflector's own model. The default is the agent's.
        prompts: Replacements for built-in prompts. That for `actor` is added to the agent's system prompt.
        playbook: The path of a Markdown file, or a `Playbook`. Its text is added to the agent's system
            prompt, and the examples that are nearest to the user's message to each request. Shares, such as
            `{"playbook.md": 0.9, "candidate.md": 0.1}`, give each thread one of them at random.
        schedule: The moves that lead to trial 2, 3 and so on: `reflect`, `rethink`, `revise`, `retry` or
            `escalate`. The last repeats. Under each, the finished tool calls stay in the conversation.
        escalate_to: The model that `escalate` goes to, or several in order.
        max_trials: The most answers in one turn of the conversation.
        max_reflections, patience, stop_after_no_gain, pass_score, summarize, prices: As in
            `create_reflexion_agent`.
        token_budget, time_budget, cost_budget: For one turn. Once one is spent, no model call starts,
            whether the agent's, a tool's, the evaluator's or the reflector's.
        lessons: Learn across turns and threads: `True`, a namespace or `Lessons(...)`. Needs a store.
        on_error: With `"keep"`, an error in the evaluator, the reflector or a later trial is not raised. It
            ends the turn with the best answer so far and a `reason`, and never as `passed`.
        on_failure: The reply in place of an answer that did not pass.
        run_once: The tools that a later trial does not run again with the same arguments. It gets the earlier
            result. The default is every tool not known to be safe to repeat, and `[]` is none.
        share_instructions: Show the agent's system prompt to the built-in judge and reflector.
        log: A path, to which each turn adds one line of JSON, or a function that takes that record.
    """

    state_schema = ReflexionState

    def __init__(
        self,
        evaluator: Evaluator | Runnable[Any, Any] | ForeignEvaluator,
        *,
        reflector: Reflector | None = None,
        reflector_model: Model | None = None,
        prompts: Replacements | None = None,
        playbook: PlaybookSource | Shares | None = None,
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
        on_failure: str | None = None,
        run_once: Sequence[str] | None = None,
        share_instructions: bool = False,
        log: Log | None = None,
    ) -> None:
        shared = {name: value for name, value in locals().items() if name not in ("self", *OWN_ARGUMENTS)}
        self.options = Options(Reflexion(**shared), on_failure, share_instructions)

    def before_agent(self, state: ReflexionState, runtime: Runtime[Any]) -> Update:
        """New input is a new turn. This step is not run for a resume, nor if a hook sends the agent back."""
        cleared: Update = {"_reflexion_turn": {}, "_reflexion_request": None}
        return cleared | without_old_answer(self._run(state))

    async def abefore_agent(self, state: ReflexionState, runtime: Runtime[Any]) -> Update:
        return self.before_agent(state, runtime)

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
        return run_sync(self._call_tool(request, _awaitable(handler)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        return await run_async(self._call_tool(request, handler))

    @hook_config(can_jump_to=["model", "end"])
    def after_agent(self, state: ReflexionState, runtime: Runtime[Any]) -> Update:
        return run_sync(self._review(state))

    async def aafter_agent(self, state: ReflexionState, runtime: Runtime[Any]) -> Update:
        return await run_async(self._review(state))

    async def _call_model(self, request: ModelRequest[Any], handler: Any) -> ExtendedModelResponse[Any]:
        run = self._run(request.state)
        response, update = await logging_errors(run, call_model(run, request, _awaitable(handler)))
        return ExtendedModelResponse(response, Command(update=update))

    async def _call_tool(self, request: ToolCallRequest, handler: Any) -> Any:
        run = self._run(request.state)
        return await logging_errors(run, call_tool(run, request, handler))

    async def _review(self, state: ReflexionState) -> Update:
        run = self._run(state)
        return await logging_errors(run, review(run))

    def _run(self, state: Mapping[str, Any]) -> AgentRun:
        options = variant_of(self.options, get_config())
        # Middleware around ours may hand us a deep copy of the state, which has none.
        invocation = getattr(state.get("_reflexion_invocation"), "invocation", None) or Invocation()
        return AgentRun(_config_of(options), get_runtime(), state, options, invocation)


def _config_of(options: Options) -> AgentConfig:
    config = options.loop.config
    if not isinstance(role := config.evaluator, BuiltinRole):
        return config
    return replace(config, evaluator=replace(role, work=partial(_evaluate, role)))


async def _evaluate(role: BuiltinRole[Submission, Any], submission: Submission) -> Any:
    if "thread_id" not in get_config().get("configurable", {}):
        checkpoint_model_calls.set(False)  # Nothing can be resumed, so a judge's calls need not be saved.
    return await role.work(submission)


def _awaitable(handler: Callable[[Any], Any]) -> Callable[[Any], Awaitable[Any]]:
    """LangChain's handler, which blocks under `invoke` and is a coroutine function under `ainvoke`."""
    return lambda request: either(lambda: handler(request), lambda: handler(request))

"""What a node is handed besides the state: the agent's config, and LangGraph's runtime for this run."""

from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from langchain_core.messages import HumanMessage
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Overwrite

from reflexion_graph.config import AgentConfig
from reflexion_graph.context import Settings, apply_context
from reflexion_graph.defaults.actor import answer
from reflexion_graph.defaults.reflector import model_reflector
from reflexion_graph.models.meter import Meter, current_meter
from reflexion_graph.models.prices import Called, require_price
from reflexion_graph.models.replies import check_inputs
from reflexion_graph.prompts import render
from reflexion_graph.roles import Brief, Submission, Task, Trial
from reflexion_graph.runtime.driver import BuiltinRole
from reflexion_graph.runtime.tracing import label_run
from reflexion_graph.runtime.wiring import Node
from reflexion_graph.state import Pending, State, Update, budget_left, escalations
from reflexion_graph.validation.results import as_attempt
from reflexion_graph.validation.structured import InvalidOutput
from reflexion_graph.validation.tasks import media_in, refuse_addresses


@dataclass(frozen=True)
class NodeContext:
    config: AgentConfig
    runtime: Runtime[Any]

    def settings(self, so_far: Settings | None = None) -> Settings:
        """The settings `so_far`, by default the factory's, with what the context sets."""
        settings = self.config.settings | (so_far or {})  # An older checkpoint lacks newer settings.
        enclosing = current_meter.get()
        if enclosing and enclosing.context is self.runtime.context:  # It is meant for the agent around us.
            return settings
        return apply_context(settings, self.runtime.context, self.config.prompts)

    async def check_models(self, state: State) -> None:
        """A wrong name or a missing price fails now, not after the first trial is paid for."""
        settings, content = state["settings"], state.get("content")
        steps = range(len(self.config.models.stronger(settings)) + 1)
        for role, step in [*(("actor", step) for step in steps), ("reflector", 0)]:
            model = await self.config.models.load(role, settings, step, served=self._served)
            if settings["cost_budget"] and model._llm_type != "missing":
                require_price(Called.of(model), settings["prices"] or {})
            default = (
                self.config.actor is answer if role == "actor" else self.config.reflector is model_reflector
            )
            if content and default:
                check_inputs(model, [HumanMessage(list(media_in(content)))])

    async def prepare(self, state: State) -> None:
        """Find all that is wrong with a new run before its first model call."""
        if self._served and (content := state.get("content")):
            refuse_addresses(content)
        await self.check_models(state)
        actor, evaluator = self.config.actor, self.config.evaluator
        if isinstance(actor, BuiltinRole) and actor.prepare:
            await actor.prepare(Brief(**await self.request("actor", state)))
        if isinstance(evaluator, BuiltinRole) and evaluator.prepare:
            request, reference = await self.request("evaluator", state), state["task"].get("reference")
            await evaluator.prepare(Submission(**request, answer="", reference=reference))

    async def request(self, role: str, state: State) -> dict[str, Any]:
        """The fields that every role's input has."""
        values: Mapping[str, Any] = state
        given = values["task"]
        task = Task(prompt=given["prompt"], history=given.get("history", []), data=given.get("data", {}))
        if content := state.get("content") or given.get("content"):
            task["content"] = content
        own = {key: values[key] for key in self.config.own_keys if key in values}
        step = escalations(state) if role == "actor" else 0
        fields = {
            "task": task,
            "model": await self.config.models.load(role, state["settings"], step, served=self._served),
            "context": self.runtime.context,
            "prompts": self.config.prompts | state["settings"]["prompts"],
            "state": own | ((values.get("attempt") or {}).get("state", {}) if role == "evaluator" else {}),
        }
        if role == "actor" and self.config.response_format:
            fields["response_schema"] = self.config.response_format.schema
        if role == "actor" and self.config.playbook:
            fields["playbook"] = self.config.playbook.text
        return fields

    def pending(self, result: object, brief: Brief, meter: Meter, state: State) -> Pending:
        """An actor's result, as the state holds it. One that does not validate gets an error."""
        attempt = as_attempt(result, brief)
        try:
            if not attempt.error:
                self.output(attempt.answer)
        except InvalidOutput as problems:
            attempt = replace(attempt, error=render(brief, "invalid_output", problems=problems))
        named = self.config.models.choose("actor", state["settings"], escalations(state))
        fields = {
            key: value for key, value in vars(attempt).items() if value or key not in ("evidence", "state")
        }
        model = named if isinstance(named, str) else meter.model or Called.of(brief.model).name
        return cast(Pending, {**fields, "move": brief.move, "model": model, "usage": meter.usage})

    def output(self, answer: str) -> Any:
        return self.config.response_format.parse(answer) if self.config.response_format else None

    def results_of(self, best: Trial | None) -> Update:
        """The further output keys that the best trial gives: the user's own, and `structured_response`."""
        own, form = self.config.own_keys, self.config.response_format
        values = best.get("state", {}) if best else {}
        update = {key: Overwrite(value) if own[key] else value for key, value in values.items() if key in own}
        if form:
            update["structured_response"] = form.find(best["answer"]) if best and not best["error"] else None
        return update

    def meter(self, role: str, trial: int, state: State, **labels: object) -> Meter:
        """A meter that holds what is left of the run's budgets. It also labels the node's trace."""
        label_run(role=role, trial=trial, **labels)
        settings = state["settings"]
        once = trial >= settings["max_trials"] and (trial == 1 or labels.get("move") == "escalate")
        return Meter(
            role, trial, budget_left(state), settings.get("prices") or {}, self.runtime.context, once
        )

    def emit(self, event: str, /, **fields: object) -> None:
        """Write to the `custom` stream."""
        self.runtime.stream_writer({"event": event, **fields})

    @property
    def _served(self) -> bool:
        return self.runtime.server_info is not None


NodeWork = Callable[[Any, NodeContext], Coroutine[Any, Any, Update]]


def as_node(config: AgentConfig, work: NodeWork, *, live: bool = False, parallel: bool = False) -> Node:
    """Wrap one of our steps as a LangGraph node.

    Args:
        config: The agent that the node belongs to.
        work: The step.
        live: Take up the settings that a resume or a fork gives in its context.
        parallel: Several copies run at once, so none may write those settings to the state.
    """

    async def node(state: State) -> Update:
        run = NodeContext(config, get_runtime())
        settings = run.settings(state["settings"]) if live else None
        if settings is None or settings == state["settings"]:
            return await work(state, run)
        state = {**state, "settings": settings}
        await run.check_models(state)
        update = await work(state, run)
        return update if parallel else {**update, "settings": settings}

    return Node(node, config)

"""What a factory was given (`AgentConfig`), and how a node draws on it in one run (`Run`)."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langgraph.channels import LastValue
from langgraph.graph import StateGraph
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Overwrite

from reflexion_graph.context import DEFAULT_SETTINGS, Settings, apply_context, check_settings
from reflexion_graph.defaults.actor import answer, well_formed
from reflexion_graph.defaults.agent import AgentActor, as_actor
from reflexion_graph.defaults.reflector import model_reflector
from reflexion_graph.models.choice import Model, Models
from reflexion_graph.prompts import DEFAULTS, Replacements, load_prompts, render
from reflexion_graph.roles import Actor, Brief, Evaluator, Reflector, Submission, Task, Trial
from reflexion_graph.runtime.adapters import as_evaluator
from reflexion_graph.runtime.driver import BuiltinRole
from reflexion_graph.runtime.meter import Meter, current_meter
from reflexion_graph.runtime.prices import Called, require_price
from reflexion_graph.runtime.replies import check_inputs
from reflexion_graph.runtime.results import as_attempt
from reflexion_graph.runtime.structured import InvalidOutput, ResponseFormat
from reflexion_graph.runtime.tasks import media_in, refuse_addresses
from reflexion_graph.runtime.tracing import label_run
from reflexion_graph.runtime.wiring import Graph, Node, extended, keys_of, schema_of
from reflexion_graph.state import Pending, State, Update, budget_left, escalations


@dataclass(frozen=True)
class AgentConfig:
    actor: Actor
    evaluator: Evaluator
    reflector: Reflector
    models: Models
    prompts: dict[str, str]
    settings: Settings
    response_format: ResponseFormat | None
    state_schema: type[Any] | None  # The user's keys, and those of an agent that is the actor.
    own_keys: Mapping[str, bool]  # Those keys, and whether each has a reducer.
    advice: Callable[[Any], dict[str, Any]] = lambda state: {}  # Lessons fill further fields of the `Brief`.

    def node(self, work: Callable[[Any, "Run"], Coroutine[Any, Any, Update]], *, live: bool = False) -> Node:
        """A `live` node takes up the settings that a resume or a fork gives in its context."""

        async def node(state: State) -> Update:
            run = Run(self, get_runtime())
            if not live or (settings := run.settings(state["settings"])) == state["settings"]:
                return await work(state, run)
            state = {**state, "settings": settings}
            await run.check_models(state)
            update = await work(state, run)
            return (
                update if "slot" in state else {**update, "settings": settings}
            )  # Branches run in parallel.

        return Node(node, self)

    def state(self, schema: type[Any]) -> Any:
        """A state or output schema, with this agent's further keys."""
        return extended(
            schema, self.state_schema, self.response_format.state_schema() if self.response_format else None
        )

    def with_subgraph(self, graph: Graph) -> Graph:
        """Show an agent that is the actor in `get_graph(xray=True)` and `get_state(subgraphs=True)`."""
        if isinstance(self.actor, AgentActor) and hasattr(self.actor.graph, "builder"):
            graph.nodes["actor"].subgraphs = [cast(Graph, self.actor.graph)]
        return graph


def configure(
    model: Model | None,
    *,
    evaluator: Any = None,
    actor: Any = None,
    reflector: Reflector | None = None,
    reflector_model: Model | None = None,
    escalate_to: Model | Sequence[Model] | None = None,
    prompts: Replacements | None = None,
    response_format: Any = None,
    state_schema: type[Any] | None = None,
    **settings: Any,
) -> AgentConfig:
    """Check the arguments that all our factories share, and fill in their defaults."""
    if unknown := settings.keys() - DEFAULT_SETTINGS.keys():
        raise TypeError(f"There is no argument named {min(unknown)!r}.")
    if evaluator is None and response_format is None:
        raise TypeError("Pass evaluator=, or a response_format= to validate the answers against.")
    if taken := [key for key in keys_of(state_schema) if key in State.__annotations__]:
        raise ValueError(f"state_schema cannot have the key {taken[0]!r}, which the loop uses. Rename it.")
    actor = answer if actor is None else as_actor(actor)
    if isinstance(actor, AgentActor):
        its_own = [key for key in actor.state_keys if key not in State.__annotations__]
        state_schema = extended(schema_of(its_own), state_schema)
    channels = StateGraph(state_schema).channels if state_schema else {}
    stronger = [escalate_to] if isinstance(escalate_to, str | BaseChatModel) else list(escalate_to or [])
    config = AgentConfig(
        actor=actor,
        evaluator=well_formed if evaluator is None else as_evaluator(evaluator),
        reflector=reflector or model_reflector,
        models=Models(model, reflector_model, stronger),
        prompts=DEFAULTS | load_prompts(prompts),
        settings=check_settings({**DEFAULT_SETTINGS, **settings}),
        response_format=None if response_format is None else ResponseFormat(response_format),
        state_schema=state_schema,
        own_keys={key: not isinstance(channel, LastValue) for key, channel in channels.items()},
    )
    config.models.stronger(config.settings)
    return config


def find(graph: object) -> AgentConfig | None:
    """The config of a graph that one of our factories built."""
    start = getattr(getattr(graph, "builder", None), "nodes", {}).get("start")
    return start.runnable.owner if start and isinstance(start.runnable, Node) else None


@dataclass(frozen=True)
class Run:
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

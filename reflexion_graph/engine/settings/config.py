"""What a factory was given, checked and with its defaults filled in."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, cast

from langchain_core.language_models import BaseChatModel
from langgraph.channels import LastValue
from langgraph.graph import StateGraph

from reflexion_graph.engine.defaults.actor import answer, well_formed
from reflexion_graph.engine.defaults.agent import AgentActor, as_actor, has_own_model
from reflexion_graph.engine.defaults.reflector import model_reflector
from reflexion_graph.engine.loop.run_log import Log, as_log
from reflexion_graph.engine.models.choice import Model, Models
from reflexion_graph.engine.runtime.wiring import Graph, Node, extended, keys_of, schema_of
from reflexion_graph.engine.settings.context import DEFAULT_SETTINGS, SETTINGS, Settings, check_settings
from reflexion_graph.engine.validation.adapters import as_evaluator
from reflexion_graph.engine.validation.structured import ResponseFormat
from reflexion_graph.prompts import (
    DEFAULTS,
    Playbook,
    PlaybookSource,
    Replacements,
    load_prompts,
    read_playbook,
)
from reflexion_graph.roles import Actor, Evaluator, Reflector
from reflexion_graph.state import State

OnError: TypeAlias = Literal["raise", "keep"]


@dataclass(frozen=True)
class AgentConfig:
    """An agent's parts and settings, which every run of it starts from."""

    actor: Actor
    evaluator: Evaluator
    reflector: Reflector
    models: Models
    prompts: dict[str, str]
    playbook: Playbook | None
    settings: Settings
    response_format: ResponseFormat | None
    state_schema: type[Any] | None  # The user's keys, and those of an agent that is the actor.
    own_keys: Mapping[str, bool]  # Those keys, and whether each has a reducer.
    actor_has_own_model: bool  # It is an agent or a `Runnable`, which never calls the loop's model.
    on_error: OnError
    log: Log | None
    rebuild: Callable[..., Graph] | None = None  # The factory, with the arguments that it was given.
    advice: Callable[[Any], dict[str, Any]] = lambda state: {}  # Lessons fill further fields of the `Brief`.

    def state(self, schema: type[Any]) -> Any:
        """A state or output schema, with this agent's further keys."""
        return extended(
            schema, self.state_schema, self.response_format.state_schema() if self.response_format else None
        )

    def stronger_models(self, settings: Settings) -> list[Model]:
        """The models that a run may escalate to. Raises `ValueError` if it is to escalate, and cannot."""
        if self.actor_has_own_model and "escalate" in settings["schedule"]:
            raise ValueError(
                "The actor is an agent with a model of its own, so the move escalate could not change it. "
                "Give that agent ReflexionMiddleware(escalate_to=...), or take escalate out of the schedule."
            )
        return self.models.stronger(settings)

    def added_to_own(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Changes to the arguments, in which `prompts` and `prices` add to the agent's own by name."""
        added = dict(changes)
        if changes.get("prompts"):
            own = {name: text for name, text in self.prompts.items() if text != DEFAULTS[name]}
            added["prompts"] = own | load_prompts(changes["prompts"])
        if changes.get("prices"):
            added["prices"] = {**(self.settings["prices"] or {}), **changes["prices"]}
        return added

    def with_subgraph(self, graph: Graph) -> Graph:
        """Show an agent that is the actor in `get_graph(xray=True)` and `get_state(subgraphs=True)`."""
        if isinstance(self.actor, AgentActor) and hasattr(self.actor.graph, "builder"):
            graph.nodes["actor"].subgraphs = [cast(Graph, self.actor.graph)]
        return graph


def configure(
    model: Model | None = None,
    *,
    evaluator: Any = None,
    actor: Any = None,
    reflector: Reflector | None = None,
    reflector_model: Model | None = None,
    escalate_to: Model | Sequence[Model] | None = None,
    prompts: Replacements | None = None,
    playbook: PlaybookSource | None = None,
    response_format: Any = None,
    state_schema: type[Any] | None = None,
    on_error: OnError = "raise",
    log: Log | None = None,
    **settings: Any,
) -> AgentConfig:
    """Check the arguments that all our factories share, and fill in their defaults."""
    if unknown := settings.keys() - DEFAULT_SETTINGS.keys():
        raise TypeError(f"There is no argument named {min(unknown)!r}.")
    if evaluator is None and response_format is None:
        raise TypeError("Pass evaluator=, or a response_format= to validate the answers against.")
    if taken := [key for key in keys_of(state_schema) if key in State.__annotations__]:
        raise ValueError(f"state_schema cannot have the key {taken[0]!r}, which the loop uses. Rename it.")
    if on_error not in ("raise", "keep"):
        raise ValueError(f'on_error must be "raise" or "keep", not {on_error!r:.100}.')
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
        playbook=read_playbook(playbook),
        settings=check_settings({**DEFAULT_SETTINGS, **settings}),
        response_format=None if response_format is None else ResponseFormat(response_format),
        state_schema=state_schema,
        own_keys={key: not isinstance(channel, LastValue) for key, channel in channels.items()},
        actor_has_own_model=has_own_model(actor),
        on_error=on_error,
        log=as_log(log),
    )
    config.stronger_models(config.settings)
    return config


def shared_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a factory's arguments that `configure` takes."""
    wanted = {*SETTINGS, *inspect.signature(configure).parameters}
    return {name: value for name, value in arguments.items() if name in wanted}


def find(graph: object) -> AgentConfig | None:
    """The config of a graph that one of our factories built."""
    config: AgentConfig | None = _owner_of(graph, "start")
    return config


def rebuilder_of(graph: object) -> Callable[..., Graph] | None:
    """What builds a graph from one of our factories or from `as_chat` again, with changed arguments."""
    if (config := find(graph)) and (rebuild := config.rebuild):
        return lambda **changes: rebuild(**config.added_to_own(changes))
    of_a_chat: Callable[..., Graph] | None = _owner_of(graph, "listen")
    return of_a_chat


def _owner_of(graph: object, name: str) -> Any:
    node = getattr(getattr(graph, "builder", None), "nodes", {}).get(name)
    return node.runnable.owner if node and isinstance(node.runnable, Node) else None

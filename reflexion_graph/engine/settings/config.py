"""What a `Reflexion` was given, checked and with its defaults filled in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, cast

from langchain_core.language_models import BaseChatModel
from langgraph.channels import LastValue
from langgraph.graph import StateGraph

from reflexion_graph.engine.defaults.actor import answer, well_formed
from reflexion_graph.engine.defaults.agent import AgentActor, as_actor, has_own_model
from reflexion_graph.engine.defaults.graph_actor import GraphActor, graph_actor
from reflexion_graph.engine.defaults.listing import graph_in, tools_given_to, tools_in
from reflexion_graph.engine.defaults.reflector import model_reflector
from reflexion_graph.engine.models.choice import Model, Models
from reflexion_graph.engine.runtime.wiring import Graph, extended, keys_of, schema_of
from reflexion_graph.engine.settings.context import DEFAULT_SETTINGS, Settings, check_settings
from reflexion_graph.engine.storage.run_log import Log, as_log
from reflexion_graph.engine.tools.repeatable import as_run_once, check_names
from reflexion_graph.engine.validation.adapters import as_evaluator
from reflexion_graph.engine.validation.structured import ResponseFormat
from reflexion_graph.memory.lessons.settings import Lessons, as_lessons
from reflexion_graph.memory.playbook import Playbook, PlaybookSource
from reflexion_graph.memory.split import Shares, Split, read_playbooks
from reflexion_graph.prompts import DEFAULTS, Replacements, load_prompts
from reflexion_graph.roles import Actor, Evaluator, Reflector
from reflexion_graph.state import ExampleOutput, LogOutput, State

OnError: TypeAlias = Literal["raise", "keep"]

EXAMPLES_TAKEN = (
    "The state has the key 'examples', in which the loop lists those that it retrieves. Rename it."
)


@dataclass(frozen=True)
class AgentConfig:
    """An agent's parts and settings, which every run of it starts from."""

    actor: Actor
    evaluator: Evaluator
    reflector: Reflector
    models: Models
    prompts: dict[str, str]
    playbook: Playbook | Split | None  # `NodeContext.playbook` gives that of a run.
    settings: Settings
    response_format: ResponseFormat | None
    state_schema: type[Any] | None  # The user's keys, and those of an agent that is the actor.
    own_keys: Mapping[str, bool]  # Those keys, and whether each has a reducer.
    actor_has_own_model: bool  # It is an agent or a `Runnable`, which never calls the loop's model.
    run_once: frozenset[str] | None  # `None` covers every tool that is not safe to repeat.
    on_error: OnError
    log: Log | None
    lessons: Lessons | None
    loop_keys: frozenset[str]  # The keys of the state that are ours, and not the user's.

    def state(self, schema: type[Any]) -> Any:
        """A state or output schema, with this agent's further keys."""
        structured = self.response_format.state_schema() if self.response_format else None
        examples, logged = (
            ExampleOutput if self.shows_examples else None,
            LogOutput if self.outputs_id else None,
        )
        return extended(schema, self.state_schema, structured, examples, logged)

    @property
    def outputs_id(self) -> bool:
        """Whether the output has the id of the run's record. A key `id` of the user's own stays theirs."""
        return self.log is not None and "id" not in self.own_keys

    @property
    def guards_actor(self) -> bool:
        """Whether the actor may call a tool that `run_once` covers. The default actor calls none."""
        return self.actor is not answer and self.run_once != frozenset()

    @property
    def shows_examples(self) -> bool:
        return "examples" in self.loop_keys

    def stronger_models(self, settings: Settings) -> list[Model]:
        """The models that a run may escalate to. Raises `ValueError` if it is to escalate, and cannot."""
        if self.actor_has_own_model and "escalate" in settings["schedule"]:
            raise ValueError(
                "The actor is an agent with a model of its own, so the move escalate could not change it. "
                "Give that agent ReflexionMiddleware(escalate_to=...), or take escalate out of the schedule."
            )
        return self.models.stronger(settings)

    @property
    def replaced_prompts(self) -> dict[str, str]:
        return {name: text for name, text in self.prompts.items() if text != DEFAULTS[name]}

    def added_to_own(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Changes to the arguments, in which `prompts` and `prices` add to the agent's own by name."""
        added = dict(changes)
        if changes.get("prompts"):
            added["prompts"] = self.replaced_prompts | load_prompts(changes["prompts"])
        if changes.get("prices"):
            added["prices"] = {**(self.settings["prices"] or {}), **changes["prices"]}
        return added

    def with_subgraph(self, graph: Graph) -> Graph:
        """Show an agent that is the actor in `get_graph(xray=True)` and `get_state(subgraphs=True)`."""
        if isinstance(self.actor, AgentActor | GraphActor) and hasattr(self.actor.graph, "builder"):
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
    playbook: PlaybookSource | Shares | Split | None = None,
    response_format: Any = None,
    state_schema: type[Any] | None = None,
    run_once: Sequence[str] | None = None,
    on_error: OnError = "raise",
    log: Log | None = None,
    lessons: Lessons | str | bool = False,
    task_key: str | None = None,
    answer_key: str | None = None,
    **settings: Any,
) -> AgentConfig:
    """Check the arguments of a `Reflexion`, and fill in their defaults."""
    if evaluator is None and response_format is None:
        raise TypeError("Pass evaluator=, or a response_format= to validate the answers against.")
    if task_key or answer_key:  # The graph's keys stay apart from the loop's: see `wrapped_graph.py`.
        actor, state_schema = graph_actor(actor, task_key, answer_key), None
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
    learning = as_lessons(lessons)
    further_keys = ["lessons", "memory"] if learning else []
    further_keys += [] if response_format is None else ["structured_response"]
    standing = read_playbooks(playbook)
    playbooks = standing.playbooks if isinstance(standing, Split) else [standing]
    if any(each and each.examples for each in playbooks) or (learning and learning.example):
        if "examples" in channels:
            raise ValueError(EXAMPLES_TAKEN)
        further_keys.append("examples")
    config = AgentConfig(
        actor=actor,
        evaluator=well_formed if evaluator is None else as_evaluator(evaluator),
        reflector=reflector or model_reflector,
        models=Models(model, reflector_model, stronger),
        prompts=DEFAULTS | load_prompts(prompts),
        playbook=standing,
        settings=check_settings({**DEFAULT_SETTINGS, **settings}),
        response_format=None if response_format is None else ResponseFormat(response_format),
        state_schema=state_schema,
        own_keys={key: not isinstance(channel, LastValue) for key, channel in channels.items()},
        actor_has_own_model=has_own_model(actor),
        run_once=as_run_once(run_once),
        on_error=on_error,
        log=as_log(log),
        lessons=learning,
        loop_keys=frozenset([*State.__annotations__, *further_keys]),
    )
    config.stronger_models(config.settings)
    if config.run_once and (tools := [*tools_in(graph_in(actor)), *tools_given_to(actor)]):
        check_names(config.run_once, {tool.name for tool in tools})
    return config

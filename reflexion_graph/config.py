"""What a factory was given (`AgentConfig`), and how a node draws on it in one run (`Run`)."""

import os
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langgraph.runtime import Runtime, get_runtime

from reflexion_graph.context import DEFAULT_SETTINGS, Settings, apply_context, check_settings
from reflexion_graph.defaults.actor import answer
from reflexion_graph.defaults.reflector import model_reflector
from reflexion_graph.models import is_local, load_model
from reflexion_graph.models.missing import MissingModel
from reflexion_graph.prompts import DEFAULTS, Replacements, load_prompts
from reflexion_graph.roles import Actor, Evaluator, Reflector, Task
from reflexion_graph.runtime.driver import blocking
from reflexion_graph.runtime.meter import Meter
from reflexion_graph.runtime.tracing import label_run
from reflexion_graph.runtime.wiring import Node, keys_of
from reflexion_graph.state import State, Update, budget_left


@dataclass(frozen=True)
class AgentConfig:
    actor: Actor
    evaluator: Evaluator
    reflector: Reflector
    model: str | BaseChatModel | None
    reflector_model: str | BaseChatModel | None
    prompts: dict[str, str]
    settings: Settings
    own_keys: tuple[str, ...] = ()  # Those of the user's `state_schema`.
    advice: Callable[[Any], dict[str, Any]] = lambda state: {}  # Lessons fill further fields of the `Brief`.
    loaded: dict[str, BaseChatModel] = field(default_factory=dict)

    def node(self, work: Callable[[Any, "Run"], Coroutine[Any, Any, Update]]) -> Node:
        return Node(lambda state: work(state, Run(self, get_runtime())))


def configure(
    model: str | BaseChatModel | None,
    *,
    evaluator: Evaluator,
    actor: Actor | None = None,
    reflector: Reflector | None = None,
    reflector_model: str | BaseChatModel | None = None,
    prompts: Replacements | None = None,
    state_schema: type[Any] | None = None,
    **settings: Any,
) -> AgentConfig:
    """Check the arguments that all our factories share, and fill in their defaults."""
    if unknown := settings.keys() - DEFAULT_SETTINGS.keys():
        raise TypeError(f"There is no argument named {min(unknown)!r}.")
    own_keys = tuple(keys_of(state_schema))
    if taken := [key for key in own_keys if key in State.__annotations__]:
        raise ValueError(f"state_schema cannot have the key {taken[0]!r}, which the loop uses. Rename it.")
    roles = actor or answer, evaluator, reflector or model_reflector
    checked = check_settings(cast(Settings, {**DEFAULT_SETTINGS, **settings}))
    return AgentConfig(*roles, model, reflector_model, DEFAULTS | load_prompts(prompts), checked, own_keys)


@dataclass(frozen=True)
class Run:
    config: AgentConfig
    runtime: Runtime[Any]

    async def settings(self) -> Settings:
        settings = apply_context(self.config.settings, self.runtime.context, self.config.prompts)
        for role in ("actor", "reflector"):  # A wrong name fails now, not after the first trial is paid for.
            await self._model_for(role, settings)
        return settings

    async def request(self, role: str, state: State) -> dict[str, Any]:
        """The fields that every role's input has."""
        task = state["task"]
        values: Mapping[str, Any] = state
        return {
            "task": Task(prompt=task["prompt"], history=task.get("history", []), data=task.get("data", {})),
            "model": await self._model_for(role, state["settings"]),
            "context": self.runtime.context,
            "prompts": self.config.prompts | state["settings"]["prompts"],
            "state": {key: values[key] for key in self.config.own_keys if key in values},
        }

    def meter(self, role: str, trial: int, state: State) -> Meter:
        """A meter that holds what is left of the run's budgets. It also labels the node's trace."""
        label_run(role=role, trial=trial)
        return Meter(role, trial, *budget_left(state))

    def emit(self, event: str, /, **fields: object) -> None:
        """Write to the `custom` stream."""
        self.runtime.stream_writer({"event": event, **fields})

    async def _model_for(self, role: str, settings: Settings) -> BaseChatModel:
        choices = [settings["model"], self.config.model]
        if role == "reflector":
            choices[:0] = settings["reflector_model"], self.config.reflector_model
        model = next(filter(None, choices), None) or MissingModel()
        if not isinstance(model, str):
            return model
        self._permit(model)  # At each use, because a server's client can also write to the state.
        if model not in self.config.loaded:
            self.config.loaded[model] = await blocking(lambda: load_model(model))
        return self.config.loaded[model]

    def _permit(self, name: str) -> None:
        listed = [each.strip() for each in os.environ.get("REFLEXION_MODELS", "").split(",") if each.strip()]
        if name in (*listed, self.config.model, self.config.reflector_model):
            return
        # `local:X` can name a folder, and a context never names a path.
        if self.runtime.server_info is not None or listed or (is_local(name) and name != "local"):
            raise ValueError(
                f"The model {name!r} is not listed in REFLEXION_MODELS, so a run cannot ask for it."
            )

"""The models that an experiment calls, by their role."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.defaults.agent import AgentActor
from reflexion_graph.engine.models import is_local, load_model
from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.models.prices import Called
from reflexion_graph.engine.runtime.driver import BuiltinRole
from reflexion_graph.engine.text import without_secrets

SINGLE_ROLES = ("model", "reflector_model", "judge_model")
TEMPERATURE = 0.7  # Where no agent is given. At 0, a blind retry would only repeat itself.


class Loading(NamedTuple):
    """How the models that are given by name are loaded: `load_model`'s arguments."""

    base_url: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    seed: int | None = None
    default_temperature: float | None = None


@dataclass(frozen=True)
class ModelSet:
    """A model that is given by name is loaded only once it is needed, so a dry run needs no key."""

    given: Mapping[str, Model]  # By one of `SINGLE_ROLES`, or as `escalate_to[0]` and so on.
    loading: Loading

    @classmethod
    def of(cls, arguments: Mapping[str, Any], loading: Loading) -> "ModelSet":
        single = {role: arguments[role] for role in SINGLE_ROLES if arguments.get(role)}
        ladder = {f"escalate_to[{at}]": each for at, each in enumerate(arguments.get("escalate_to") or [])}
        return cls(single | ladder, loading)

    @property
    def stronger_roles(self) -> list[str]:
        return [role for role in self.given if role not in SINGLE_ROLES]

    @cached_property
    def loaded(self) -> dict[str, BaseChatModel]:
        return {
            role: load_model(model, *self.loading) if isinstance(model, str) else model
            for role, model in self.given.items()
        }

    @property
    def stronger(self) -> list[BaseChatModel]:
        return [self.loaded[role] for role in self.stronger_roles]

    def called(self, role: str) -> Called:
        """A role's model as the price list knows it."""
        if not isinstance(model := self.given[role], str):
            return Called.of(model)
        provider, _, name = model.partition(":")
        if self.loading.base_url or not (name or is_local(model)):
            return Called("openai", model.removeprefix("openai:"))
        return Called(provider, name or model)

    def settings(self) -> dict[str, Any]:
        """What a folder must be resumed with."""
        first = self.loaded.get("model")
        return {
            **{role: name_of(self.loaded.get(role)) for role in SINGLE_ROLES},
            "escalate_to": [name_of(model) for model in self.stronger] or None,
            **{name: getattr(first, name, None) for name in ("temperature", "max_tokens")},
        }

    def described(self) -> dict[str, Any]:
        """How the models were named, for the code that a report prints."""
        address = getattr(self.loaded.get("model"), "openai_api_base", None)
        at_url = self.loading.base_url
        return {
            "model_names": {
                role: f"openai:{name.removeprefix('openai:')}" if at_url else name
                for role, name in self.given.items()
                if isinstance(name, str)
            },
            "base_url": address and without_secrets(address),
            "loading": self.loading._replace(base_url=at_url and without_secrets(at_url))._asdict(),
        }


def name_of(part: Any) -> str | None:
    """What a folder's settings call a model, a role or any other function."""
    if part is None:
        return None
    if isinstance(part, BaseChatModel):
        return str(getattr(part, "model_name", None) or getattr(part, "model", None) or type(part).__name__)
    if isinstance(part, BuiltinRole) and not isinstance(part, AgentActor):
        return "BuiltinRole"  # Whatever its class, since stored folders are compared by this name.
    return str(getattr(part, "__qualname__", type(part).__name__))

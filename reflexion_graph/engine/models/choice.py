"""Which model a role gets in a run."""

import os
from dataclasses import dataclass, field
from typing import TypeAlias

from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.models import ModelCache, is_local
from reflexion_graph.engine.models.missing import MissingModel
from reflexion_graph.engine.settings.context import Settings

Model: TypeAlias = str | BaseChatModel


@dataclass(frozen=True)
class Models:
    """The factory's models. A run's settings can name others."""

    model: Model | None
    reflector_model: Model | None
    escalate_to: list[Model]
    _loaded: ModelCache = field(default_factory=ModelCache)

    def stronger(self, settings: Settings) -> list[Model]:
        """The models that the run may escalate to."""
        if "escalate" not in settings.get("schedule", []):
            return []
        models = list(settings["escalate_to"] or self.escalate_to)
        if not models:
            raise ValueError("The schedule has the move escalate, so name a model with escalate_to.")
        return models

    def choose(self, role: str, settings: Settings, escalations: int = 0) -> Model | None:
        """The role's model, or its name. After more escalations than there are models, the last stays."""
        stronger = list(settings["escalate_to"] or self.escalate_to)
        if escalations and stronger:
            return stronger[min(escalations, len(stronger)) - 1]
        choices = [settings["model"], self.model]
        if role == "reflector":
            choices = [settings["reflector_model"], self.reflector_model, *choices]
        return next((model for model in choices if model), None)

    async def load(self, role: str, settings: Settings, escalations: int, *, served: bool) -> BaseChatModel:
        """The role's chat model. `served` says that the settings may come from a server's client."""
        model = self.choose(role, settings, escalations) or MissingModel()
        if isinstance(model, str):
            self._permit(model, served)  # At each use, because a server's client can also write to the state.
            model = await self._loaded.get(model)
        return model

    def _permit(self, name: str, served: bool) -> None:
        if name in (self.model, self.reflector_model, *self.escalate_to):
            return
        listed = [each.strip() for each in os.environ.get("REFLEXION_MODELS", "").split(",") if each.strip()]
        may_be_a_path = is_local(name) and name != "local"
        if name not in listed and (served or listed or may_be_a_path):
            raise ValueError(
                f"The model {name!r} is not listed in REFLEXION_MODELS, so a run cannot ask for it."
            )

"""Which model a role gets in a run."""

import os
from dataclasses import dataclass, field
from typing import TypeAlias

from langchain_core.language_models import BaseChatModel

from reflexion_graph.context import Settings
from reflexion_graph.models import ModelCache, is_local
from reflexion_graph.models.missing import MissingModel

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
        if not (models := list(settings["escalate_to"] or self.escalate_to)):
            raise ValueError("The schedule has the move escalate, so name a model with escalate_to.")
        return models

    def choose(self, role: str, settings: Settings, escalations: int = 0) -> Model | None:
        if escalations and (models := list(settings["escalate_to"] or self.escalate_to)):
            return models[min(escalations, len(models)) - 1]
        choices = [settings["model"], self.model]
        if role == "reflector":
            choices[:0] = settings["reflector_model"], self.reflector_model
        return next(filter(None, choices), None)

    async def load(self, role: str, settings: Settings, escalations: int, *, served: bool) -> BaseChatModel:
        model = self.choose(role, settings, escalations) or MissingModel()
        if not isinstance(model, str):
            return model
        self._permit(model, served)  # At each use, because a server's client can also write to the state.
        return await self._loaded.get(model)

    def _permit(self, name: str, served: bool) -> None:
        if name in (self.model, self.reflector_model, *self.escalate_to):
            return
        listed = [each.strip() for each in os.environ.get("REFLEXION_MODELS", "").split(",") if each.strip()]
        # `local:X` can name a folder, and a context never names a path.
        if name not in listed and (served or listed or (is_local(name) and name != "local")):
            raise ValueError(
                f"The model {name!r} is not listed in REFLEXION_MODELS, so a run cannot ask for it."
            )

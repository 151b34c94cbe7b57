"""Name the model inside an agent, for the code that a recommendation prints."""

from typing import Any

from langchain_core.language_models import BaseChatModel

from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.variants import declared
from reflexion_graph.experiments.runner.inspection import find_all


def model_of(agent: Any) -> Model:
    """The model that an agent was built on.

    A benchmark lets it reflect and judge where the actor is an agent and no other model is named.
    """
    found = declared(agent)
    config = found.loop.config if found and found.shape != "middleware" else None
    if config and config.models.model:
        return config.models.model
    if models := find_all(config.actor if config else agent, BaseChatModel, first="model"):
        return models[0]
    raise ValueError("The agent holds no chat model that can be seen from outside. Name the model itself.")

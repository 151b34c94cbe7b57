"""Name the model inside an agent, for the code that a recommendation prints."""

from typing import Any

from reflexion_graph.engine.defaults.listing import graph_in
from reflexion_graph.engine.models.choice import Model
from reflexion_graph.engine.variants import declared
from reflexion_graph.experiments.runner.parts import agent_request


def model_of(agent: Any) -> Model:
    """The model of an agent's `Reflexion`, or else the one that `create_agent` was given. None is called.

    A benchmark lets it reflect and judge where the actor is an agent and no other model is named.
    """
    declaration = declared(agent)
    if declaration and declaration.loop.config.models.model:
        return declaration.loop.config.models.model
    actor = declaration.loop.config.actor if declaration and declaration.shape != "middleware" else agent
    if model := agent_request(graph_in(actor)).model:
        return model
    raise ValueError("Only a Reflexion and an agent from create_agent show their model. Name it yourself.")

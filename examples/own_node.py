"""A state key and a node of your own: look a hint up after each failure, for the reflector to use."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from reflexion_graph import Review, create_reflexion_agent


class Hinted(TypedDict):
    hint: NotRequired[str]


def look_up(state: dict[str, Any]) -> Hinted:
    return {"hint": f"The manual says that {state['trials'][-1]['answer']} is the old port."}


def reflector(review: Review) -> str:
    return f"{review.state['hint']} Use the new one."


def build(model: Any, evaluator: Any) -> Any:
    own: dict[str, Any] = {"state_schema": Hinted, "before_reflector": look_up, "reflector": reflector}
    return create_reflexion_agent(model, evaluator=evaluator, **own)

"""What a search adds to the state of the loop."""

from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict

from reflexion_graph.roles import Trial, Usage
from reflexion_graph.state import Pending, State


class Child(TypedDict):
    slot: int
    attempts: list[Pending]
    usage: Usage
    charged: int
    charged_cost: NotRequired[float]
    ending: NotRequired[dict[str, Any]]


def collect(children: list[Child], new: list[Child] | None) -> list[Child]:
    return [] if new is None else [*children, *new]


class SearchState(State):
    """`expanded` is how many trials there were at the last expansion."""

    parents: list[int]
    unreflected: list[int]
    children: Annotated[list[Child], collect]
    queue: list[Pending]
    expanded: int


class Lineage(TypedDict):
    """What a child takes from the tree: the trial `above` it, and how many `trials` there are."""

    above: Trial | None
    reflections: list[str]
    repeated: bool
    trials: int


class Branch(State):
    """What `Send` hands to the actor of one child. It is checkpointed, so it leaves the tree behind."""

    lineage: Lineage
    parent: int
    slot: int

"""What a search adds to the state of the loop."""

from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict

from reflexion_graph.engine.loop.spending import Spending
from reflexion_graph.engine.records import OnceResult
from reflexion_graph.roles import Trial
from reflexion_graph.state import Pending, State


class Child(Spending):
    """What one of the parallel calls of the actor made, and what it spent."""

    slot: int  # Its place among its siblings.
    attempts: list[Pending]
    ending: NotRequired[dict[str, Any]]  # Why it made no attempt, if so.
    once_results: NotRequired[list[OnceResult]]


def collect(children: list[Child], new: list[Child] | None) -> list[Child]:
    """A write adds children, and `None` clears them."""
    return [] if new is None else [*children, *new]


class SearchState(State):
    parents: list[int]  # For each child that is to be made, the trial that it builds on.
    unreflected: list[int]  # The failed trials to reflect on before that.
    children: Annotated[list[Child], collect]
    queue: list[Pending]  # The children's attempts that await their evaluation.
    expanded: int  # How many trials there were at the last expansion.


class Lineage(TypedDict):
    """What a child takes from the tree: the trial `above` it, and how many `trials` there are."""

    above: Trial | None
    reflections: list[str]
    repeated: bool
    rejected_answers: NotRequired[list[str]]  # Of every branch.
    trials: int


class Branch(State):
    """What `Send` hands to the actor of one child. It is checkpointed, so it leaves the tree behind."""

    lineage: Lineage
    parent: int
    slot: int

"""All that an experiment knows of an agent."""

from collections.abc import Mapping
from typing import Any, Literal, Protocol, TypeAlias

from reflexion_graph.engine.runtime.wiring import Graph
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import TaskOptions

# No agent at all; a graph from our factories; a graph that has no loop; a graph that the user wired from the
# nodes of a `Reflexion`; an agent with our middleware.
Shape: TypeAlias = Literal["built-in", "loop", "graph", "wired", "middleware"]


class Measurable(Protocol):
    """An agent that can be run on a task with other arguments for its loop. `shapes.py` makes one.

    An experiment changes some of `arguments`, calls `build`, runs that graph on `input_for(task)`, and reads
    each state with `loop_state`. What is here was declared by the user. Anything else about an agent is
    found by watching it run (`watching.py`), and never from its code.

    Attributes:
        shape: What runs the loop. Reports word their advice by it.
        graph: The user's graph, or `None`.
        arguments: Those of its `Reflexion` that decide a result. Its log and stored lessons are left out.
        in_one_piece: The user's own nodes run too. A run then cannot go on from another run's trial, and its
            cost is that of all its model calls, not only the roles'.
    """

    @property
    def shape(self) -> Shape: ...

    @property
    def graph(self) -> Any: ...

    @property
    def arguments(self) -> Mapping[str, Any]: ...

    @property
    def in_one_piece(self) -> bool: ...

    def build(self, task: BenchTask, arguments: Mapping[str, Any], options: TaskOptions) -> Graph:
        """The graph that runs this task. It calls no model, and raises for arguments that it cannot take.

        `arguments` replace all of the agent's own, and may have a `checkpointer` and a `store`.
        """

    def input_for(self, task: BenchTask) -> dict[str, Any]:
        """The task under the key that the graph takes it by. Only the evaluator may get its reference."""

    def loop_state(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The graph's state as the loop's: at least its `trials`, `status` and `usage`, once it has any."""

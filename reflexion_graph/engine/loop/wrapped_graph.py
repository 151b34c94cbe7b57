"""The loop around a graph of the user's own, whose callers go on seeing that graph's keys.

Those keys may have the names of ours, such as `answer`. So the loop's state is kept apart from them: the
trials and the reflections in `reflexion`, where a person can edit them, and the rest in one private key.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NotRequired, cast

from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.graph import StateGraph
from langgraph.types import Overwrite
from typing_extensions import TypedDict

from reflexion_graph.engine.defaults.graph_actor import GraphActor, as_text, is_conversation
from reflexion_graph.engine.loop.node_context import NodeContext, NodeWork
from reflexion_graph.engine.loop.report import Report, TurnChannel, merge_report, report_changes, with_trials
from reflexion_graph.engine.runtime.wiring import extended, schema_of
from reflexion_graph.engine.validation.tasks import last_request
from reflexion_graph.state import State, Update, best_trial

_IN_THE_REPORT = ("trials", "reflections")


class Reported(TypedDict):
    reflexion: NotRequired[Annotated[Report, TurnChannel(merge_report)]]


class Private(TypedDict):
    _reflexion_run: NotRequired[dict[str, Any]]


@dataclass(frozen=True)
class _Run(NodeContext):
    values: dict[str, Any]

    def own_values(self, state: State) -> dict[str, Any]:
        return dict(self.values)


@dataclass(frozen=True)
class WrappedGraph:
    """Translates between the graph's state and the loop's. `more_keys` is the user's `state_schema`."""

    actor: GraphActor
    more_keys: type[Any] | None

    def state_schema(self) -> Any:
        if "reflexion" in self.actor.keys.state:
            raise ValueError("The graph has the key `reflexion`, in which the loop reports. Rename it.")
        return extended(schema_of(self.actor.keys.state), self.more_keys, Reported, Private)

    def input_schema(self) -> Any:
        builder = getattr(self.actor.graph, "builder", None)
        return extended(builder.input_schema if builder else schema_of(self.actor.keys.input), self.more_keys)

    def output_schema(self) -> Any:
        return extended(schema_of(self.actor.keys.output), self.more_keys, Reported)

    def context_schema(self) -> Any:
        return getattr(self.actor.graph, "context_schema", None)

    def loop_state(self, state: Mapping[str, Any]) -> State:
        report = state["reflexion"]
        return cast(State, {**state["_reflexion_run"], **{key: report[key] for key in _IN_THE_REPORT}})

    async def run(
        self, work: NodeWork, state: Mapping[str, Any], run: NodeContext, *, starts: bool, finishes: bool
    ) -> Update:
        """Run one of the loop's steps on the graph's state."""
        own = {key: value for key, value in state.items() if key not in ("reflexion", "_reflexion_run")}
        before: Mapping[str, Any] = self._input_of(state) if starts else self.loop_state(state)
        changes = await work(before, _Run(run.config, run.runtime, own))
        trials = with_trials(before.get("trials", []), changes.get("trials", []))
        after = {**before, **changes, "trials": trials, "finished": finishes}
        update: Update = {
            "reflexion": report_changes(state.get("reflexion"), after),
            "_reflexion_run": {key: value for key, value in after.items() if key not in _IN_THE_REPORT},
        }
        if finishes and trials:
            for key, value in best_trial(trials).get("state", {}).items():
                update[key] = Overwrite(value) if key in self._with_reducers else value
        return update

    def _input_of(self, state: Mapping[str, Any]) -> Update:
        """The task of a new run, and the playbook that its thread was given before."""
        earlier = state.get("_reflexion_run", {}).get("playbook_assignment")
        return {"task": self._task_in(state)} | ({"playbook_assignment": earlier} if earlier else {})

    def _task_in(self, state: Mapping[str, Any]) -> Any:
        task = state.get(self.actor.task_key)
        if task is None:
            raise ValueError(f"The input needs {self.actor.task_key!r}, which is the task.")
        return last_request(task) if is_conversation(task) else as_text(task)

    @cached_property
    def _with_reducers(self) -> set[str]:
        channels = StateGraph(schema_of(self.actor.keys.state)).channels
        return {
            key for key, each in channels.items() if isinstance(each, BinaryOperatorAggregate | DeltaChannel)
        }

"""The agent that an experiment measures, and the arms that are made from it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from langchain.agents.structured_output import AutoStrategy, OutputToolBinding, ProviderStrategy, ToolStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.pregel.protocol import PregelProtocol

from reflexion_graph.engine.models.prices import require_price
from reflexion_graph.engine.runtime.wiring import Graph
from reflexion_graph.engine.settings.context import DEFAULT_SETTINGS
from reflexion_graph.engine.storage.database import Database
from reflexion_graph.engine.validation.adapters import as_evaluator
from reflexion_graph.engine.validation.structured import ResponseFormat
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.datasets.tasks import Source, read_tasks
from reflexion_graph.experiments.kinds import TaskOptions, prompt_folders
from reflexion_graph.experiments.runner.arm import Arm
from reflexion_graph.experiments.runner.fingerprint import fingerprint
from reflexion_graph.experiments.runner.fixtures import Setup, holds_a_connection
from reflexion_graph.experiments.runner.graphs import agent_for, loop_for
from reflexion_graph.experiments.runner.inspection import find_all, prompt_folders_of
from reflexion_graph.experiments.runner.models import SINGLE_ROLES, ModelSet, name_of
from reflexion_graph.experiments.runner.reuse import Inputs
from reflexion_graph.experiments.runner.scoring import Scoring
from reflexion_graph.experiments.runner.shapes import ROLES, Shape, graph_in
from reflexion_graph.experiments.runner.workers import GraphWorker, LoopWorker, MiddlewareWorker
from reflexion_graph.memory.playbook import Playbook, read_playbook
from reflexion_graph.state import State

_STORED_AS_SETTINGS = (*SINGLE_ROLES, "escalate_to", "prices", "schedule", "max_trials", "max_reflections")
_SHARED_CONNECTION = (
    "The context holds a database connection that all runs share, so they run one at a time. "
    "With --setup, each can have its own."
)


@dataclass(frozen=True, kw_only=True)
class MeasuredAgent:
    """The user's agent, models and roles, however they were given. `measured_agent` makes one."""

    shape: Shape
    graph: Any  # As it was given, or `None`.
    arguments: dict[str, Any]  # Our factory's or the middleware's, as far as they differ from the defaults.
    models: ModelSet
    options: TaskOptions
    context: Any
    scorer: Any
    setup: Setup | None
    given: frozenset[str]  # The arguments that do not come from the agent.
    notes: list[str]  # What of the user's graph is not measured.
    description: dict[str, Any]  # How it was named, for the code that a report prints.

    @property
    def playbook(self) -> Playbook | None:
        return self.arguments.get("playbook")

    @property
    def prices(self) -> dict[str, dict[str, float]]:
        return dict(self.arguments.get("prices", {}))

    @property
    def reflector_model(self) -> BaseChatModel | None:
        return self.models.loaded.get("reflector_model") or self.models.loaded.get("model")

    @property
    def max_trials(self) -> int:
        """The agent's own limit. A graph of the user's own has no loop."""
        default = 1 if self.shape == "graph" else DEFAULT_SETTINGS["max_trials"]
        return int(self.arguments.get("max_trials", default))

    @property
    def has_own_roles(self) -> bool:
        return "actor" in self.arguments or "evaluator" in self.arguments

    @property
    def checks_any_row(self) -> bool:
        """Whether a row needs no answer, tests or rubric, because the user's own code checks it."""
        if self.shape == "graph" and self.scorer is not None:
            return True
        return "evaluator" in self.arguments or self.scoring.response_format is not None

    @cached_property
    def acts_freely(self) -> bool:
        """Whether an attempt is made by an agent, which decides by itself how many calls it takes."""
        return bool(self.tools or find_all(self._actor, PregelProtocol))

    @property
    def can_reflect(self) -> bool:
        return bool({"model", "reflector_model", "reflector"} & self.arguments.keys())

    @cached_property
    def tools(self) -> list[str]:
        """The names of the tools that an attempt may call, as far as they can be seen from outside."""
        # A structured response can come as a tool call too, which changes nothing.
        for_output = {binding.tool.name for binding in find_all(self._actor, OutputToolBinding)}
        return sorted({tool.name for tool in find_all(self._actor, BaseTool)} - for_output)

    @cached_property
    def scoring(self) -> Scoring:
        return Scoring(
            options=self.options,
            scorer=None if self.scorer is None else as_evaluator(self.scorer),
            evaluator=self.arguments.get("evaluator"),
            response_format=self._response_format(),
            model=lambda: self.models.loaded.get("judge_model") or self.models.loaded.get("model"),
            prompts=self.arguments.get("prompts", {}),
        )

    def read_tasks(
        self, source: Source, columns: str | Mapping[str, str] | None, say: Callable[[str], object]
    ) -> list[BenchTask]:
        """Read the tasks, check that each can be scored, and say what of the agent is not measured."""
        rows: Source = source if isinstance(source, str | os.PathLike) else list(source)
        tasks = read_tasks(
            rows,
            custom=self.checks_any_row,
            matches_text=self._matches_text,
            oracle=self.options.oracle,
            columns=columns,
            say=say,
        )
        if self.setup and not self.checks_any_row:  # It builds each world from the row's other columns.
            whole = read_tasks(rows, custom=True, columns=columns)
            tasks = [replace(a, other_columns=b.other_columns) for a, b in zip(tasks, whole, strict=True)]
        if filled := [key for key in self._state_keys if any(key in task.input["data"] for task in tasks)]:
            say(f"These columns are given to the agent as its state keys: {', '.join(filled)}.")
        for task in tasks:
            self.scoring.check(task)
        for note in self.notes:
            say(note)
        return tasks

    def require_prices(self, purpose: str = "cost_budget") -> None:
        """Raise unless each of the agent's models has a price, which the argument `purpose` needs."""
        try:
            for role in self.models.given:
                require_price(self.models.called(role), self.prices)
        except ValueError as error:
            raise ValueError(str(error).replace("cost_budget", purpose)) from None

    def side_effects(self, runs: int) -> str | None:
        """The warning to give before the first call, if the agent may make so many attempts at one task."""
        if self.setup or not self.tools:
            return None
        return (
            f"The agent has tools ({', '.join(self.tools)[:200]}), and each task may run up to {runs} times. "
            "Whatever they change, every later run sees. Give each run a fresh world with --setup FILE:NAME."
        )

    def arm(self, name: str, /, **changes: Any) -> Arm:
        """The agent with its own settings, except for these `changes`.

            agent.arm("first attempts with rules", max_trials=1, playbook=Playbook(text))

        Args:
            name: The arm's name.
            **changes: Arguments of our factories. With `method`, it is a search. `self_tests=False` is for
                the built-in roles for code.
        """
        changes.setdefault("max_trials", self.max_trials)
        if "playbook" in changes:
            changes["playbook"] = read_playbook(changes["playbook"])
        return Arm(name, self._worker(changes), self.scoring, fingerprint(changes), self.context, self.setup)

    def check(self, tasks: Sequence[BenchTask], **changes: Any) -> None:
        """Load the models and build the graphs once, so that a bad argument fails before any call."""
        for task in {task.kind: task for task in tasks}.values():
            if self.shape == "middleware":
                agent_for(task, self.graph, self._arguments(changes))
            else:
                loop_for(task.kind, task.game, self._arguments(changes), self.options)

    def inputs(self, experiment: str, tasks: Sequence[BenchTask], *, needs_prices: bool = False) -> Inputs:
        """All of the agent that produces an experiment's results. It is checked on these tasks first."""
        if needs_prices:
            self.require_prices()
        self.check(tasks)
        own = {name: value for name, value in self.arguments.items() if name not in _STORED_AS_SETTINGS}
        roles = [self._actor, self.scorer, *(self.arguments.get(role) for role in ROLES)]
        uses_built_in_roles = not ("evaluator" in self.arguments and self._actor is not None)
        kinds = {task.kind for task in tasks} if uses_built_in_roles else set()
        shares_a_connection = self.setup is None and holds_a_connection(self.context)
        return Inputs(
            experiment,
            settings={
                **self.models.settings(),
                **asdict(self.options),
                **{name: self.arguments.get(name) for name in ("prices", "schedule", "max_reflections")},
                "max_trials": self.max_trials,
                "parts": {role: name_of(self.arguments[role]) for role in ROLES if role in self.arguments},
                "scorer": name_of(self.scorer),
                "setup": name_of(self.setup),
            },
            parts={
                **own,
                **self.models.loaded,
                "agent": self.graph if self.shape == "middleware" else None,
                "scorer": self.scorer,
                "setup": self.setup,
                "context": self.context,
            },
            prompt_folders=["loop", *prompt_folders(kinds, self.options), *prompt_folders_of(roles)],
            described={**self.models.described(), "agent": {**self.description, "tools": self.tools}},
            one_at_a_time=_SHARED_CONNECTION if shares_a_connection else None,
        )

    @property
    def _actor(self) -> Any:
        """What makes the attempts, unless that is a built-in role."""
        return self.graph if self.shape == "middleware" else self.arguments.get("actor")

    @property
    def _matches_text(self) -> bool:
        """Whether our own comparison of texts checks the answers, so that a cell may list several."""
        if self.scoring.response_format:
            return False
        if "evaluator" not in self.arguments:
            return self.scorer is None
        made_by = getattr(self.arguments["evaluator"], "made_by", None)
        return made_by is not None and made_by[0].__name__ in ("exact_match", "f1")

    @property
    def _state_keys(self) -> list[str]:
        """The keys that an agent over messages takes besides those."""
        builder = getattr(self.graph, "builder", None)
        if not builder or self.shape == "loop":
            return []
        taken = {"messages", *State.__annotations__} if self.shape == "graph" else {"messages"}
        return [key for key in builder.schemas[builder.input_schema] if key not in taken]

    def _response_format(self) -> ResponseFormat | None:
        if "response_format" in self.arguments:
            return ResponseFormat(self.arguments["response_format"])
        if self.shape in ("middleware", "graph"):
            strategies: list[Any] = find_all(self.graph, (ToolStrategy, ProviderStrategy, AutoStrategy))
            return ResponseFormat(strategies[0].schema) if strategies else None
        return None

    def _worker(self, changes: dict[str, Any], *, rehearsing: bool = False) -> GraphWorker:
        arguments = self._arguments(changes)
        # The experiment's store is for lessons. The agent's tools keep their own.
        own_store = None if changes.get("lessons") else getattr(graph_in(self._actor), "store", None)

        def storage(database: Database) -> dict[str, Any]:
            return {"checkpointer": database.checkpointer, "store": own_store or database.store}

        @lru_cache(64)
        def loop(kind: str, game: str | None, database: Database) -> Graph:
            return loop_for(kind, game, arguments | storage(database), self.options)

        def graph_for(task: BenchTask, database: Database) -> Graph:
            if self.shape == "middleware":
                return agent_for(task, self.graph, arguments).copy(storage(database))
            return loop(task.kind, task.game, database)

        rehearsal = None
        if not (rehearsing or self.tools or self.setup):
            rehearsal = self._worker(changes | {"max_trials": 1, "lessons": False}, rehearsing=True)
        models = list({id(model): model for model in self.models.loaded.values()}.values())
        kind = MiddlewareWorker if self.shape == "middleware" else LoopWorker
        return kind(graph_for, models, self._state_keys, rehearsal, has_fixture=self.setup is not None)

    def _arguments(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments with the changes, and with every model loaded."""
        single = {role: model for role, model in self.models.loaded.items() if role in SINGLE_ROLES}
        arguments = self.arguments | single | {"escalate_to": self.models.stronger}
        if self.shape == "middleware" and "model" not in self.given:
            arguments.pop("model", None)  # The agent goes on choosing its own.
        return arguments | dict(changes)

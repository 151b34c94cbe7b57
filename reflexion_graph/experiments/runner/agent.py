"""The agent that an experiment measures, and the arms that are made from it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from reflexion_graph.engine.defaults.actor import answer
from reflexion_graph.engine.defaults.graph_actor import GraphActor, GraphKeys
from reflexion_graph.engine.defaults.listing import graph_in, tools_given_to, tools_in
from reflexion_graph.engine.models.prices import require_price
from reflexion_graph.engine.runtime.driver import BuiltinRole
from reflexion_graph.engine.runtime.wiring import Graph
from reflexion_graph.engine.settings.context import DEFAULT_SETTINGS
from reflexion_graph.engine.storage.database import Database
from reflexion_graph.engine.validation.adapters import as_evaluator
from reflexion_graph.engine.validation.structured import ResponseFormat
from reflexion_graph.experiments.datasets.task import BenchTask, column_notes
from reflexion_graph.experiments.datasets.tasks import Source, read_tasks
from reflexion_graph.experiments.kinds import TaskOptions, prompt_folders
from reflexion_graph.experiments.runner.arm import Arm
from reflexion_graph.experiments.runner.fingerprint import Named, fingerprint
from reflexion_graph.experiments.runner.fixtures import Setup, holds_a_connection
from reflexion_graph.experiments.runner.live_tools import refuse_side_effects
from reflexion_graph.experiments.runner.models import SINGLE_ROLES, ModelSet, name_of
from reflexion_graph.experiments.runner.parts import prompt_folders_of
from reflexion_graph.experiments.runner.protocol import Measurable, Shape
from reflexion_graph.experiments.runner.reading import watching_reference
from reflexion_graph.experiments.runner.reuse import Inputs
from reflexion_graph.experiments.runner.scoring import Scoring
from reflexion_graph.experiments.runner.shapes import ROLES
from reflexion_graph.experiments.runner.watching import ArmWatch, Seen
from reflexion_graph.experiments.runner.workers import GraphWorker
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

    declared: Measurable
    arguments: dict[str, Any]  # Its own and the given ones, as far as they differ from the defaults.
    models: ModelSet
    options: TaskOptions
    context: Any
    scorer: Any
    setup: Setup | None
    live_tools: bool
    given: frozenset[str]  # The arguments that do not come from the agent.
    must_call: frozenset[str]  # Which of `model` and `escalate_to` were given to make the attempts.
    response_schema: Any  # That of an agent from `create_agent`.
    notes: list[str]  # What of the user's graph is not measured.
    description: dict[str, Any]  # How it was named, for the code that a report prints.
    _seen: Seen = field(default_factory=Seen, init=False)

    @property
    def shape(self) -> Shape:
        return self.declared.shape

    @property
    def graph(self) -> Any:
        """As it was given, or `None`."""
        return self.declared.graph

    @property
    def shares_trials(self) -> bool:
        """Whether a run can go on from another's trial. A user's state or fixture cannot be copied."""
        return not self.declared.in_one_piece and self.setup is None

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
    def pass_score(self) -> float:
        return float(self.arguments.get("pass_score", DEFAULT_SETTINGS["pass_score"]))

    @property
    def has_own_roles(self) -> bool:
        return "actor" in self.arguments or "evaluator" in self.arguments

    @property
    def checks_any_row(self) -> bool:
        """Whether a row needs no answer, tests or rubric, because the user's own code checks it."""
        if self.shape == "graph" and self.scorer is not None:
            return True
        return "evaluator" in self.arguments or self.scoring.response_format is not None

    @property
    def acts_freely(self) -> bool:
        """Whether an attempt is made by an agent, which decides by itself how many calls it takes."""
        return bool(self.tools or self.shape == "middleware" or graph_in(self._actor))

    @property
    def can_reflect(self) -> bool:
        return bool({"model", "reflector_model", "reflector"} & self.arguments.keys())

    @cached_property
    def tools(self) -> list[str]:
        """The names of the tools that an attempt may call, as far as they can be seen from outside."""
        return sorted({tool.name for tool in self._tools})

    @property
    def own_store(self) -> Any:
        return next(filter(None, (getattr(graph, "store", None) for graph in self._users_graphs)), None)

    @cached_property
    def scoring(self) -> Scoring:
        schema = self.arguments.get("response_format", self.response_schema)
        return Scoring(
            options=self.options,
            scorer=None if self.scorer is None else as_evaluator(self.scorer),
            evaluator=self.arguments.get("evaluator"),
            response_format=None if schema is None else ResponseFormat(schema),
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
        if (self.setup or self._state_keys) and not self.checks_any_row:
            whole = read_tasks(rows, custom=True, columns=columns)
            tasks = [self._with_columns(task, row) for task, row in zip(tasks, whole, strict=True)]
        if filled := [key for key in self._state_keys if any(key in task.input["data"] for task in tasks)]:
            say(f"These columns are given to the agent as its state keys: {', '.join(filled)}.")
        for task in tasks:
            self.scoring.check(task)
        for note in (*column_notes(tasks), *self.notes):
            say(note)
        return tasks

    def readable_data(self, task: BenchTask) -> dict[str, Any]:
        """What of the task's data the actor gets: all of it, its own state keys, or what our actors read."""
        data = task.input["data"]
        if self.shape == "middleware" or graph_in(self._actor):
            return {key: data[key] for key in self._state_keys if key in data}
        if self._actor is not None and not isinstance(self._actor, BuiltinRole):
            return data
        unread = {"rubric"} if self.options.hide_rubric else set()
        is_read = task.kind != "custom" if self._actor is None else self._actor is not answer
        return {
            key: data[key]
            for key in ("documents", "tests", "rubric")
            if is_read and key in data.keys() - unread
        }

    def require_prices(self, purpose: str = "cost_budget") -> None:
        """Raise unless each of the agent's models has a price, which the argument `purpose` needs."""
        try:
            for role in self.models.given:
                require_price(self.models.called(role), self.prices)
        except ValueError as error:
            raise ValueError(str(error).replace("cost_budget", purpose)) from None

    def check_tools(self) -> None:
        """Raise if the agent shows a tool with side effects, and nothing says that it may run."""
        if not self._may_have_side_effects:
            refuse_side_effects(self._tools)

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
        scoring = self.scoring
        if "evaluator" in changes and scoring.evaluator:  # It is held to the same standard as the others.
            scoring = replace(scoring, referee=scoring.evaluator, pass_score=self.pass_score)
        return Arm(name, self._worker(changes), scoring, fingerprint(changes), self.context, self.setup)

    def check(self, tasks: Sequence[BenchTask], **changes: Any) -> None:
        """Load the models and build the graphs once, so that a bad argument fails before any call."""
        for task in {task.kind: task for task in tasks}.values():
            self.declared.build(task, self._arguments(changes), self.options)

    def inputs(self, experiment: str, tasks: Sequence[BenchTask], *, needs_prices: bool = False) -> Inputs:
        """All of the agent that produces an experiment's results. It is checked on these tasks first."""
        if needs_prices:
            self.require_prices()
        self.check(tasks)
        own = {name: value for name, value in self.arguments.items() if name not in _STORED_AS_SETTINGS}
        roles = [self.scorer, *(self.arguments.get(role) for role in ROLES)]
        of_the_roles = [folder for role in roles for folder in prompt_folders_of(role)]
        uses_built_in_roles = not (
            self.declared.in_one_piece or {"actor", "evaluator"} <= self.arguments.keys()
        )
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
                "agent": self.graph if self.declared.in_one_piece else None,
                "scorer": self.scorer,
                "setup": self.setup,
                "context": self.context,
                **self._named_files,
            },
            prompt_folders=["loop", *prompt_folders(kinds, self.options), *of_the_roles],
            described={**self.models.described(), "agent": {**self.description, "tools": self.tools}},
            one_at_a_time=_SHARED_CONNECTION if shares_a_connection else None,
        )

    @property
    def _actor(self) -> Any:
        return self.arguments.get("actor")

    @cached_property
    def _tools(self) -> list[BaseTool]:
        of_the_graphs = [tool for graph in self._users_graphs for tool in tools_in(graph)]
        return [*of_the_graphs, *tools_given_to(self._actor)]

    @property
    def _may_have_side_effects(self) -> bool:
        return self.live_tools or self.setup is not None

    @property
    def _named_files(self) -> dict[str, Named]:
        """Each part that was given as `FILE:NAME`."""
        spellings = {part: self.description[part] for part in ("evaluator", "scorer", "setup")}
        spellings["agent"] = self.description["spelling"]
        return {f"{part}'s file": Named(spelling) for part, spelling in spellings.items() if spelling}

    @property
    def _users_graphs(self) -> list[Any]:
        """The graphs of the user's own that run."""
        graphs = [self.graph if self.declared.in_one_piece else None, graph_in(self._actor)]
        return [graph for graph in graphs if graph is not None]

    @property
    def _matches_text(self) -> bool:
        """Whether our own comparison of texts checks the answers, so that a cell may list several."""
        if self.scoring.response_format:
            return False
        if "evaluator" not in self.arguments:
            return self.scorer is None
        made_by = getattr(self.arguments["evaluator"], "made_by", None)
        return made_by is not None and made_by[0].__name__ in ("exact_match", "f1")

    @cached_property
    def _state_keys(self) -> list[str]:
        """The keys that the user's graph takes besides its task."""
        if isinstance(actor := self._actor, GraphActor):
            return [key for key in actor.keys.input if key not in (actor.task_key, actor.answer_key)]
        if self.shape == "loop" or not (keys := GraphKeys.of(self.graph)):
            return []
        taken = {"messages"} if self.shape == "middleware" else {"messages", *State.__annotations__}
        return [key for key in keys.input if key not in taken]

    def _with_columns(self, task: BenchTask, row: BenchTask) -> BenchTask:
        """A setup gets all the row's other columns, and a graph those that are named like its keys."""
        if self.setup:
            return replace(task, other_columns=row.other_columns)
        columns = {key: value for key, value in (row.other_columns or {}).items() if key in self._state_keys}
        return replace(task, other_columns=columns or None)

    def _worker(self, changes: dict[str, Any], *, rehearsing: bool = False) -> GraphWorker:
        arguments = self._arguments(changes)
        watch = self._watch(arguments, changes)
        if actor := watch.actor(arguments.get("actor")):
            arguments["actor"] = actor
        if "evaluator" in self.arguments and "evaluator" not in changes:
            arguments["evaluator"] = watching_reference(arguments["evaluator"])
        # The experiment's store is for lessons. The agent's tools keep their own.
        own_store = None if changes.get("lessons") else self.own_store
        loops: dict[object, Graph] = {}

        def graph_for(task: BenchTask, database: Database) -> Graph:
            given = arguments | {"checkpointer": database.checkpointer, "store": own_store or database.store}
            if self.declared.in_one_piece or task.withheld:  # It is built for one task.
                return self.declared.build(task, given, self.options)
            if (key := (task.kind, task.game, database)) not in loops:
                loops[key] = self.declared.build(task, given, self.options)
            return loops[key]

        rehearsal = None
        if not (rehearsing or self.tools or self._may_have_side_effects):
            rehearsal = self._worker(changes | {"max_trials": 1, "lessons": False}, rehearsing=True)
        models = list({id(model): model for model in self.models.loaded.values()}.values())
        keys = self._state_keys
        if isinstance(self._actor, GraphActor) and not self.declared.in_one_piece:
            keys = []  # The actor itself hands its graph those columns.
        return GraphWorker(self.declared, graph_for, watch, models, keys, rehearsal, self.setup is not None)

    def _watch(self, arguments: Mapping[str, Any], changes: Mapping[str, Any]) -> ArmWatch:
        """What the agent was built with may go unused. What an experiment gives it must not."""
        replaces_model = "model" in changes or "model" in self.must_call
        playbook = arguments.get("playbook") if "playbook" in {*changes, *self.given} else None
        return ArmWatch(
            self._seen,
            model=arguments["model"] if replaces_model else None,
            stronger=self.models.stronger if "escalate_to" in self.must_call or "model" in changes else [],
            playbook=playbook.text if playbook else "",
            allows_side_effects=self._may_have_side_effects,
            has_examples=bool(playbook and playbook.examples),
        )

    def _arguments(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments with the changes, and with every model loaded."""
        single = {role: model for role, model in self.models.loaded.items() if role in SINGLE_ROLES}
        arguments = self.arguments | single | {"escalate_to": self.models.stronger}
        if self.shape == "middleware" and "model" not in self.given:
            arguments.pop("model", None)  # The agent goes on choosing its own.
        return arguments | dict(changes)

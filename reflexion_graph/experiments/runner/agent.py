"""The agent that an experiment measures, and the arms that are made from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.pregel.protocol import PregelProtocol

from reflexion_graph.context import DEFAULT_SETTINGS
from reflexion_graph.defaults.actor import answer, well_formed
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.datasets.tasks import Source, read_tasks
from reflexion_graph.experiments.kinds import TaskOptions, Variant, kind_named, prompt_folders
from reflexion_graph.experiments.runner.arm import Arm
from reflexion_graph.experiments.runner.fingerprint import fingerprint
from reflexion_graph.experiments.runner.inspection import find_all, prompt_folders_of
from reflexion_graph.experiments.runner.models import SINGLE_ROLES, ModelSet, name_of
from reflexion_graph.experiments.runner.reuse import Inputs
from reflexion_graph.experiments.runner.scoring import Scoring
from reflexion_graph.experiments.runner.shapes import NOT_IN_EXPERIMENTS, ROLES, Shape, graph_in
from reflexion_graph.experiments.runner.workers import GraphWorker, LoopWorker, MiddlewareWorker
from reflexion_graph.experiments.runner.worlds import Setup, holds_a_connection
from reflexion_graph.graph import create_reflexion_agent
from reflexion_graph.middleware.variants import find_middleware, with_arguments
from reflexion_graph.models.prices import require_price
from reflexion_graph.prompts import Playbook, read_playbook
from reflexion_graph.roles import Evaluation, Submission
from reflexion_graph.runtime.driver import BuiltinRole, call
from reflexion_graph.runtime.wiring import Graph
from reflexion_graph.search.graph import create_search_agent
from reflexion_graph.storage.database import Database
from reflexion_graph.validation.adapters import as_evaluator
from reflexion_graph.validation.structured import ResponseFormat

_STORED_AS_SETTINGS = (*SINGLE_ROLES, "escalate_to", "prices", "schedule", "max_trials", "max_reflections")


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

    @cached_property
    def acts_freely(self) -> bool:
        """Whether an attempt is made by an agent, which decides by itself how many calls it takes."""
        return bool(self.tools or find_all(self._actor, PregelProtocol))  # type: ignore[type-abstract]

    @property
    def can_reflect(self) -> bool:
        return bool({"model", "reflector_model", "reflector"} & self.arguments.keys())

    @cached_property
    def tools(self) -> list[str]:
        """The names of the tools that an attempt may call, as far as they can be seen from outside."""
        return sorted({tool.name for tool in find_all(self._actor, BaseTool)})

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
        # A row needs no answer, tests or rubric if the user checks it.
        custom = "evaluator" in self.arguments or self.scoring.response_format is not None
        custom |= self.shape == "graph" and self.scorer is not None
        tasks = read_tasks(source, custom=custom, oracle=self.options.oracle, columns=columns, say=say)
        if self.setup and not custom:  # It builds each world from the row's other columns.
            whole = read_tasks(source, custom=True, columns=columns)
            tasks = [replace(a, other_columns=b.other_columns) for a, b in zip(tasks, whole, strict=True)]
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
                self._with_middleware(task, changes)
            else:
                self._loop(task.kind, task.game, changes)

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
                **{
                    name: self.arguments.get(name)
                    for name in ("prices", "schedule", "max_trials", "max_reflections")
                },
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

    def _response_format(self) -> ResponseFormat | None:
        if "response_format" in self.arguments:
            return ResponseFormat(self.arguments["response_format"])
        if self.shape in ("middleware", "graph"):
            for strategy in find_all(self.graph, (ToolStrategy, ProviderStrategy, AutoStrategy)):
                return ResponseFormat(strategy.schema)
        return None

    def _worker(self, changes: dict[str, Any], *, rehearsing: bool = False) -> GraphWorker:
        models = list({id(model): model for model in self.models.loaded.values()}.values())
        state_keys = []
        if self.shape in ("middleware", "graph") and (builder := getattr(self.graph, "builder", None)):
            state_keys = [key for key in builder.schemas[builder.input_schema] if key != "messages"]
        # The experiment's store is for lessons. The agent's tools keep their own.
        own_store = None if changes.get("lessons") else getattr(graph_in(self._actor), "store", None)

        def storage(database: Database) -> dict[str, Any]:
            return {"checkpointer": database.checkpointer, "store": own_store or database.store}

        def agent(task: BenchTask, database: Database) -> Graph:
            no_pauses = {"interrupt_before_nodes": (), "interrupt_after_nodes": ()}
            return self._with_middleware(task, changes).copy(storage(database) | no_pauses)

        @lru_cache(64)
        def loop(kind: str, game: str | None, database: Database) -> Graph:
            return self._loop(kind, game, changes | storage(database))

        is_harmless = not (self.tools or self.setup)
        rehearsal = None
        if is_harmless and not rehearsing:
            rehearsal = self._worker(changes | {"max_trials": 1, "lessons": False}, rehearsing=True)
        if self.shape == "middleware":
            return MiddlewareWorker(agent, models, state_keys, rehearsal)
        return LoopWorker(
            lambda task, database: loop(task.kind, task.game, database),
            models,
            state_keys,
            rehearsal,
            scores_between_trials=self.setup is not None,
        )

    def _arguments(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments with the changes, and with every model loaded."""
        single = {role: model for role, model in self.models.loaded.items() if role in SINGLE_ROLES}
        return self.arguments | single | {"escalate_to": self.models.stronger} | dict(changes)

    def _loop(self, kind: str, game: str | None, changes: Mapping[str, Any]) -> Graph:
        arguments = self._arguments(changes)
        judge_model, self_tests = arguments.pop("judge_model", None), arguments.pop("self_tests", True)
        if "response_format" in arguments:
            arguments = {"actor": answer, "evaluator": well_formed} | arguments
        if kind == "custom":
            arguments.setdefault("evaluator", _unchecked)
        elif not {"actor", "evaluator"} <= arguments.keys():
            variant = Variant(kind, game, self_tests)
            arguments = kind_named(kind).roles(variant, self.options, judge_model) | arguments
        return (
            create_search_agent(**arguments) if "method" in arguments else create_reflexion_agent(**arguments)
        )

    def _with_middleware(self, task: BenchTask, changes: Mapping[str, Any]) -> Graph:
        middleware = find_middleware(self.graph)
        assert middleware
        # Only what differs from the defaults is kept in `arguments`, and the middleware's own may differ.
        wanted = {"playbook": None, **DEFAULT_SETTINGS, **NOT_IN_EXPERIMENTS, **self._arguments(changes)}
        wanted["evaluator"] = _knowing(task, wanted["evaluator"])
        arguments = {name: value for name, value in wanted.items() if name in middleware.arguments}
        if "model" in self.given or "model" in changes:
            arguments["model"] = wanted["model"]
        return with_arguments(self.graph, **arguments)


_SHARED_CONNECTION = (
    "The context holds a database connection that all runs share, so they run one at a time. "
    "With --setup, each can have its own."
)


@BuiltinRole
async def _unchecked(submission: Submission) -> Evaluation:
    """Stands in where only a scorer checks the answers."""
    return Evaluation(None, basis="the agent has no evaluator")


def _knowing(task: BenchTask, evaluator: Any) -> BuiltinRole[Submission, Any]:
    """The evaluator, with the row's data and reference, for which a conversation has no place."""
    inner = as_evaluator(evaluator)

    def told(submission: Submission) -> Submission:
        given = task.input
        return replace(
            submission, task={**submission.task, "data": given["data"]}, reference=given["reference"]
        )

    async def prepare(submission: Submission) -> None:
        if isinstance(inner, BuiltinRole) and inner.prepare:
            await inner.prepare(told(submission))

    return BuiltinRole(lambda submission: call(inner, told(submission)), prepare)

"""One benchmark: check everything, run, and write the summary and the report."""

import json
import math
import os
import random
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from reflexion_graph.experiments.bench.learning import lessons_are_lost, refuse_unless_finished
from reflexion_graph.experiments.bench.plan import Plan
from reflexion_graph.experiments.bench.results import Key, Results, Unit
from reflexion_graph.experiments.bench.runner import OutOfBudget, Runner
from reflexion_graph.experiments.bench.served import ServerWorker, check_servable
from reflexion_graph.experiments.bench.strategies import LEARNING
from reflexion_graph.experiments.bench.uploading import upload_experiments
from reflexion_graph.experiments.bench.workers import LocalWorker, Worker
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.datasets.tasks import Source, read_tasks
from reflexion_graph.experiments.kinds import Variant
from reflexion_graph.experiments.runner.agent import ROLES
from reflexion_graph.experiments.runner.fingerprint import digest, file_digest, fingerprint
from reflexion_graph.experiments.runner.pool import Pool, Progress
from reflexion_graph.experiments.runner.reuse import accept_also, claim_settings
from reflexion_graph.experiments.runner.scoring import Scoring
from reflexion_graph.experiments.runner.setup import MODELS, Setup
from reflexion_graph.lessons.exchange import exported
from reflexion_graph.lessons.store import LessonStore
from reflexion_graph.models.prices import require_price
from reflexion_graph.models.usage import total
from reflexion_graph.prompts import DEFAULTS
from reflexion_graph.runtime.extras import require
from reflexion_graph.storage.database import Database
from reflexion_graph.storage.sqlite import file_claim, open_sqlite
from reflexion_graph.text import without_secrets, write_atomically


@dataclass(kw_only=True)
class Benchmark:
    """Making one checks all the input, and calls no model. `run_benchmark` explains the fields."""

    source: Source
    plan: Plan
    setup: Setup
    say: Callable[[str], object]
    columns: str | Mapping[str, str] | None = None
    server: str | None = None
    langsmith: bool = True
    concurrency: int = 4
    cost_budget: float | None = None
    min_solved: float | None = None
    reuse: bool = False

    def __post_init__(self) -> None:
        require("bench", "A benchmark", "scipy", "matplotlib", "jinja2")
        self._check_limits()
        custom = self.setup.reads_any_row
        tasks = read_tasks(
            self.source, custom=custom, oracle=self.plan.oracle, columns=self.columns, say=self.say
        )
        self._digest = digest(task.identity for task in tasks)
        # The order is random even without a limit, because it decides who gets the last spare trials.
        random.Random(self.plan.seed).shuffle(tasks)
        self.tasks = tasks[: self.plan.limit]
        self.scoring = Scoring(self.setup, self.plan)
        for task in self.tasks:
            self.scoring.check(task)
        if "self-refine" in self.plan.strategies and any(map(self.scoring.scores_by_verdict, self.tasks)):
            raise ValueError(
                "`self-refine` would mark its own work: it needs tests, answers or a scorer. Use `feedback`."
            )
        if self.server:
            check_servable(self.server, self.tasks, self.plan, self.setup)
        self.learning: list[BenchTask] = []
        if "lessons" in self.plan.strategies:
            split = self.plan.learn or len(self.tasks) // 3
            if not 0 < split < len(self.tasks):
                raise ValueError(
                    f"`lessons` cannot learn on {split} of {len(self.tasks)} tasks and be scored on the rest."
                )
            self.learning, self.tasks = self.tasks[:split], self.tasks[split:]
        for note in self.setup.notes:
            self.say(note)

    def _check_limits(self) -> None:
        if self.concurrency < 1:
            raise ValueError(f"concurrency must be at least 1, not {self.concurrency}.")
        if self.min_solved is not None and not 0 <= self.min_solved <= 1:
            raise ValueError(f"min_solved is a share from 0 to 1, such as 0.9, not {self.min_solved}.")
        if self.cost_budget is not None:
            if not self.cost_budget > 0:
                raise ValueError(f"cost_budget must be a number of dollars above 0, not {self.cost_budget}.")
            for model in self.setup.given_models.values():
                require_price(self.setup.called(model), self.setup.arguments.get("prices", {}))

    async def run(self, out: Path, progress: Progress = lambda *_: None) -> dict[str, Any]:
        from reflexion_graph.experiments.bench.report import write_report
        from reflexion_graph.experiments.bench.summary import summarize

        self._check_graphs()
        nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise ValueError(f"{nearest}: not a folder that can be written to. Name another with --out.")
        with file_claim(out / "checkpoints" / "lock") as claimed:
            if not claimed:
                raise RuntimeError(f"{out}: another process is writing to it.")
            results = Results(out, claim_settings(out, self._settings(), reuse=self.reuse), resuming=True)
            if reused := len(results.runs):
                self.say(f"Reusing {reused} finished run{'s' * (reused > 1)} from {out}.")
            for note in results.settings["notes"]:
                self.say(note)
            error, stopped = None, False
            try:
                async with open_sqlite(out / "checkpoints" / "runs.sqlite") as database:
                    error = await self._run_all(results, database, Pool(self.concurrency, progress))
            except OutOfBudget:
                stopped = True
            finally:
                accept_also(out, self._fingerprints())
            if error and not results.runs:
                raise error
            summary = summarize(results, self._units()) | {"reused": reused, "out_of_budget": stopped}
            summary["gate"] = self._gate(results, summary)
            write_atomically({out / "summary.json": json.dumps(summary, indent=2).encode()})
            write_report(results, summary)
        if error:
            raise error
        if stopped:
            self.say(
                f"Stopped at the budget of ${self.cost_budget:g}. Run it again with a higher one to go on."
            )
        elif self.langsmith:
            upload_experiments(results)
        return summary

    def _units(self) -> list[Unit]:
        return [(task.id, repeat) for repeat in range(self.plan.repeats) for task in self.tasks]

    def _check_graphs(self) -> None:
        """Load the models and build each graph once, so that a bad argument fails before any call."""
        if getattr(self.setup.models.get("model"), "temperature", None) == 0:
            problem = "A benchmark needs a temperature above 0: at 0, a blind retry only repeats itself."
            if "model" in self.setup.given or self.setup.loading.temperature == 0:
                raise ValueError(problem)
            self.say("The agent's model has a temperature of 0, at which a blind retry only repeats itself.")
        for task in {task.kind: task for task in self.tasks}.values():
            for name in self.plan.strategies:
                self.setup.graph(Variant(task.kind, task.game, name), self.plan.max_trials, self.plan)

    async def _run_all(self, results: Results, database: Database, pool: Pool) -> Exception | None:
        graph_for = partial(
            self.setup.graph, plan=self.plan, checkpointer=database.checkpointer, store=database.store
        )
        worker: Worker = LocalWorker(lru_cache(256)(graph_for), database.checkpointer, self.setup.context)
        if self.server:
            worker = ServerWorker(self.server, self.plan, self.setup.arguments.get("prices"))

        def runner(plan: Plan, tasks: list[BenchTask], results: Results, dollars: float) -> Runner:
            return Runner(
                plan, {task.id: task for task in tasks}, results, worker, self.scoring, pool, dollars
            )

        dollars = self.cost_budget or math.inf
        if self.learning:
            (folder := results.folder / LEARNING).mkdir(exist_ok=True)
            learnt = Results(folder, results.settings | {"strategies": [LEARNING]}, resuming=True)
            store = LessonStore(database.store, "default")
            if lost := await lessons_are_lost(learnt, store):
                refuse_unless_finished(results, self._units())
            plan = replace(self.plan, strategies=[LEARNING], repeats=1)
            if error := await runner(plan, self.learning, learnt, dollars).run("Learning"):
                raise error  # The lessons must be complete before any task is scored with them.
            dollars -= learnt.dollars_spent()
            results.learning = total(*(run.usage for run in learnt.runs.values()))
            if not lost:
                write_atomically({results.folder / "lessons.yaml": exported(await store.lessons()).encode()})
        return await runner(self.plan, self.tasks, results, dollars).run("Equal trials")

    def _gate(self, results: Results, summary: dict[str, Any]) -> dict[str, Any] | None:
        """The agent's own strategy if it was run, else the best. A task that was left out is not solved."""
        if self.min_solved is None:
            return None
        strategies, name = summary["strategies"], self.setup.own_strategy
        name = name if name in strategies else max(strategies, key=lambda each: strategies[each]["solved"])
        keys = [Key(*unit, name) for unit in self._units()]
        share = sum(results.runs[key].solved[-1] for key in keys if key in results.runs) / len(keys)
        return {
            "strategy": name,
            "solved": share,
            "min_solved": self.min_solved,
            "passed": share >= self.min_solved,
        }

    def _settings(self) -> dict[str, Any]:
        """All that produces the results."""
        models, arguments = self.setup.models, self.setup.arguments
        path = str(self.source) if isinstance(self.source, str | os.PathLike) else None
        return {
            **{role: _name_of(models.get(role)) for role in MODELS},
            "escalate_to": [_name_of(model) for role, model in models.items() if role not in MODELS] or None,
            "model_names": self.setup.model_names,
            "base_url": without_secrets(getattr(models.get("model"), "openai_api_base", None) or "") or None,
            "on_a_server": bool(self.server),
            **{name: getattr(models.get("model"), name, None) for name in ("temperature", "max_tokens")},
            "prices": arguments.get("prices"),
            **asdict(self.plan),
            "parts": {role: _name_of(arguments[role]) for role in ROLES if role in arguments},
            "scorer": _name_of(self.setup.scorer),
            "fingerprints": self._fingerprints(),
            "prompts_sha256": digest([DEFAULTS | arguments.get("prompts", {})]),
            "tasks": len(self.tasks),
            "tasks_file": path,
            "tasks_file_sha256": file_digest(Path(path)) if path and Path(path).is_file() else None,
            "tasks_sha256": self._digest,
            "version": version("reflexion-graph"),
        }

    def _fingerprints(self) -> dict[str, list[str]]:
        planned = (*MODELS, "escalate_to", "prices", "schedule", "max_trials", "max_reflections")
        parts = {name: value for name, value in self.setup.arguments.items() if name not in planned}
        parts |= self.setup.models | {"scorer": self.setup.scorer, "context": self.setup.context}
        found = {name: [fingerprint(value)] for name, value in parts.items() if value is not None}
        if columns := [task.other_columns for task in (*self.learning, *self.tasks) if task.other_columns]:
            found["tasks' other columns"] = [digest(columns)[:16]]
        return found


def _name_of(part: Any) -> str | None:
    if part is None:
        return None
    if isinstance(part, BaseChatModel):
        return str(getattr(part, "model_name", None) or getattr(part, "model", None) or type(part).__name__)
    return str(getattr(part, "__qualname__", type(part).__name__))

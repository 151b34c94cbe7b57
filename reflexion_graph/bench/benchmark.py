"""One benchmark: check everything, run, and write the summary and the report."""

import json
import os
import random
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from reflexion_graph.bench import kinds
from reflexion_graph.bench.experiments import upload_experiments
from reflexion_graph.bench.plan import Plan
from reflexion_graph.bench.provenance import digest, file_digest, model_name
from reflexion_graph.bench.results import Results
from reflexion_graph.bench.runner import Runner
from reflexion_graph.bench.served import ServerWorker, check_servable
from reflexion_graph.bench.strategies import LEARNING, STRATEGIES
from reflexion_graph.bench.tasks import BenchTask, Source, read_tasks
from reflexion_graph.bench.workers import LocalWorker
from reflexion_graph.lessons.exchange import exported
from reflexion_graph.lessons.store import LessonStore
from reflexion_graph.prompts import DEFAULTS
from reflexion_graph.runtime.extras import require
from reflexion_graph.runtime.meter import total
from reflexion_graph.runtime.wiring import Graph
from reflexion_graph.storage.database import Database
from reflexion_graph.storage.sqlite import file_claim, open_sqlite
from reflexion_graph.text import without_secrets, write_atomically


@dataclass
class Benchmark:
    """Making one checks all the input, and calls no model."""

    source: Source
    plan: Plan
    models: dict[str, BaseChatModel]
    prompts: dict[str, str]
    parts: dict[str, Any] = field(default_factory=dict)
    server: str | None = None
    langsmith: bool = True

    def __post_init__(self) -> None:
        require("bench", "A benchmark", "scipy", "matplotlib", "jinja2")
        if any(getattr(model, "temperature", None) == 0 for model in self.models.values()):
            raise ValueError(
                "A benchmark needs a temperature above 0: at 0, a blind retry only repeats itself."
            )
        tasks = read_tasks(self.source, custom="evaluator" in self.parts, oracle=self.plan.oracle)
        self.digest = digest(map(asdict, tasks))
        # The order is random even without a limit, because it decides who gets the last spare trials.
        random.Random(self.plan.seed).shuffle(tasks)
        self.tasks = tasks[: self.plan.limit]
        self.learning: list[BenchTask] = []
        if "lessons" in self.plan.strategies:
            split = self.plan.learn or len(self.tasks) // 3
            if not 0 < split < len(self.tasks):
                raise ValueError(
                    f"`lessons` cannot learn on {split} of {len(self.tasks)} tasks and be scored on the rest."
                )
            self.learning, self.tasks = self.tasks[:split], self.tasks[split:]
        self._check_strategies()

    def _check_strategies(self) -> None:
        unscorable = any(task.kind in ("rubric", "custom") for task in self.tasks)
        if "self-refine" in self.plan.strategies and unscorable:
            raise ValueError(
                "`self-refine` would mark its own work: it needs tasks with tests or answers. Use `feedback`."
            )
        if self.server:
            check_servable(self.server, self.tasks, self.plan, self.prompts)
        if any(task.game for task in self.tasks):
            require("games", "A text game", "textworld", "alfworld")
        for task in {task.kind: task for task in self.tasks}.values():
            for strategy in self.plan.strategies:
                self.graph_for(None, task.kind, task.game, strategy)

    def graph_for(self, database: Database | None, kind: str, game: str | None, strategy: str) -> Graph:
        own = {"actor", "evaluator"} <= set(self.parts)
        arguments = {
            **({} if own else kinds.parts_for(kind, game, strategy, self.plan)),
            **self.parts,
            **self.models,
            "prompts": self.prompts,
            "max_trials": self.plan.max_trials,
            "max_reflections": self.plan.max_reflections,
        }
        chosen = STRATEGIES[strategy]
        storage = {"checkpointer": database.checkpointer, "store": database.store} if database else {}
        return chosen.create(**arguments | chosen.change(arguments), **storage, name=strategy)

    def most_calls(self) -> int:
        """An upper bound, the baselines' further trials included."""
        scored = sum(kinds.most_calls(task, self.plan.strategies, self.plan) for task in self.tasks)
        return self.plan.repeats * scored + sum(
            kinds.most_calls(task, [LEARNING], self.plan) for task in self.learning
        )

    def settings(self) -> dict[str, Any]:
        """All that it takes to repeat the run."""
        model = self.models.get("model")
        is_file = isinstance(self.source, str | os.PathLike) and Path(self.source).is_file()
        return {
            **{role: model_name(self.models.get(role)) for role in ("model", "reflector_model")},
            "base_url": without_secrets(getattr(model, "openai_api_base", None) or "") or None,
            "on_a_server": bool(self.server),
            **{name: getattr(model, name, None) for name in ("temperature", "max_tokens")},
            **asdict(self.plan),
            "parts": {
                role: getattr(part, "__qualname__", type(part).__name__) for role, part in self.parts.items()
            },
            "prompts_sha256": digest([DEFAULTS | self.prompts]),
            "tasks": len(self.tasks),
            "tasks_file": str(self.source) if isinstance(self.source, str | os.PathLike) else None,
            "tasks_file_sha256": file_digest(Path(str(self.source))) if is_file else None,
            "tasks_sha256": self.digest,
            "version": version("reflexion-graph"),
        }

    async def run(
        self, out: Path, concurrency: int, progress: Callable[[str, int, int], None] = lambda *_: None
    ) -> dict[str, Any]:
        from reflexion_graph.bench.report import write_report
        from reflexion_graph.bench.summary import summarize

        if concurrency < 1:
            raise ValueError(f"concurrency must be at least 1, not {concurrency}.")
        nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise ValueError(f"{nearest}: not a folder that can be written to. Name another with --out.")
        with file_claim(out / "checkpoints" / "lock") as claimed:
            if not claimed:
                raise RuntimeError(f"{out}: another process is writing to it.")
            results = Results(out, self.settings())
            async with open_sqlite(out / "checkpoints" / "runs.sqlite") as database:
                local = LocalWorker(lru_cache(256)(partial(self.graph_for, database)), database.checkpointer)
                worker = ServerWorker(self.server, self.plan) if self.server else local

                def runner_of(plan: Plan, tasks: list[BenchTask], results: Results) -> Runner:
                    by_id, is_right = {task.id: task for task in tasks}, partial(kinds.is_right, plan=plan)
                    return Runner(plan, by_id, results, worker, is_right, concurrency, progress)

                if self.learning:
                    (out / LEARNING).mkdir(exist_ok=True)
                    learnt = Results(out / LEARNING, results.settings)
                    runner = runner_of(
                        replace(self.plan, strategies=[LEARNING], repeats=1), self.learning, learnt
                    )
                    await runner.run("Learning")
                    if runner.hiccup:  # The lessons must be complete before any task is scored with them.
                        raise runner.hiccup
                    results.learning = total(*(tally.usage for tally in learnt.runs.values()))
                    lessons = exported(await LessonStore(database.store, "default").lessons())
                    write_atomically({out / "lessons.yaml": lessons.encode()})
                runner = runner_of(self.plan, self.tasks, results)
                await runner.run("Equal trials")
            summary = summarize(results, runner.units)
            write_atomically({out / "summary.json": json.dumps(summary, indent=2).encode()})
            write_report(results, summary)
        if runner.hiccup:
            raise runner.hiccup
        if self.langsmith:
            upload_experiments(results)
        return summary

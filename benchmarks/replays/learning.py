"""How often `learn` adopts a playbook, and how true its gain is: python -m benchmarks.replays.learning RUNS

Simulated, on 150 different tasks with the methods `rules` and `examples`. The agent's answers are drawn at
random, and the reflector is a fake model. So this measures the split, the choosing and the proof, and not
the prompts. With --gepa, `gepa` runs alone, with 120 tasks to learn from and 30 to validate on.
"""

import argparse
import asyncio
import logging
import random
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from reflexion_graph import Brief, Evaluation, learn_playbook
from reflexion_graph.experiments.datasets.splitting import related_groups, split_rows
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.learning import Learnt, learn
from reflexion_graph.experiments.learn.options import Options
from reflexion_graph.experiments.learn.plan import plan_for
from reflexion_graph.experiments.learn.proof import slices_of
from reflexion_graph.experiments.learn.sizes import SHARES
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.experiments.runner.experiment import open_experiment
from reflexion_graph.experiments.runner.reuse import Inputs
from reflexion_graph.memory.playbook import Playbook
from reflexion_graph.testing import ScriptedModel

TASKS = 150
GEPA_CALLS = 450  # About the runs that `learn` makes in these worlds.
FEEDBACK = "The total is not rounded."
ADVICE = "Round the total to whole cents"
METHODS = ("examples", "rules")
CASES = ("plain", "near-duplicates", "threads", "outage")
RELATED = 3  # The rows that each task has as near-duplicates, or as the turns of a thread.


class Result(NamedTuple):
    claimed: bool  # Whether a gain was reported.
    error: float  # The reported gain, less the true one.


@dataclass(frozen=True)
class World:
    """Each task is solved by chance, 30% to 70% of the time. The advice adds `gain`, and nothing else does.

    Every playbook gets a draw of its own, so none is truly better than another that holds the advice.
    """

    seed: int
    gain: float
    case: str = "plain"

    def true_gain(self, playbook: str) -> float:
        return self.gain if ADVICE in playbook else 0

    def solves(self, task: str, playbook: str) -> bool:
        chance = random.Random(f"{self.seed} {task}").uniform(0.3, 0.7) + self.true_gain(playbook)
        return random.Random(f"{self.seed} {task} {playbook}").random() < chance

    def reflect(self, request: str) -> str:
        """The advice, in words that differ from one request to the next."""
        ending = "".join(random.Random(f"{self.seed} {request}").choices("abcdefgh", k=8))
        return f"{ADVICE}, as in {ending}."


def _name(number: int) -> str:
    """A word for each number, since tasks that differ only in a number count as one."""
    return "".join("bcdfghjklm"[int(digit)] + "o" for digit in str(number)).title()


def _rows(world: World, count: int) -> list[dict[str, Any]]:
    invoices = [f"Invoice of {_name(number)}" for number in range(count)]
    if world.case == "near-duplicates":
        return [
            {"prompt": f"{invoice}, ticket {RELATED * at + copy}", "answer": "right"}
            for at, invoice in enumerate(invoices)
            for copy in range(RELATED)
        ]
    if world.case == "threads":
        return [_logged(invoice, turn) for invoice in invoices for turn in range(RELATED)]
    return [{"prompt": invoice, "answer": "right"} for invoice in invoices]


def _logged(invoice: str, turn: int) -> dict[str, Any]:
    """One turn of a thread, as a log has it."""
    prompts = [f"{invoice}, the line of {_name(each)}" for each in range(turn + 1)]
    history = [{"role": "user", "content": each} for each in prompts[:-1]]
    task = {"prompt": prompts[-1], "history": history, "data": {}, "reference": "right"}
    record = {"version": 1, "status": "passed", "trials": []}
    return record | {"id": f"{invoice} {turn}", "thread_id": invoice, "task": task}


@dataclass
class Agent:
    """Related rows share their luck, and all are solved once the playbook quotes one of them.

    An outage makes a fifth of the test's runs fail, one after another.
    """

    world: World
    tests: set[str]  # The prompts of the test.
    _tested: int = field(default=0, init=False)

    def solves(self, prompt: str, playbook: str) -> bool:
        if self.world.case == "outage" and prompt in self.tests:
            self._tested += 1
            runs = 2 * len(self.tests)
            start = random.Random(self.world.seed).randrange(runs - runs // 5)
            if start < self._tested <= start + runs // 5:
                return False
        invoice = prompt.partition(",")[0]
        return bool(re.search(rf"{invoice}\b", playbook)) or self.world.solves(invoice, playbook)


def with_learn(world: World, tasks: int = TASKS) -> Result:
    """The shipped split, methods, choice and proof. Only the runs are drawn without a graph, for speed."""
    rows = read_tasks(_rows(world, tasks))
    split = split_rows(rows, shares=SHARES, seed=world.seed)
    groups, slices = related_groups(rows), slices_of(rows, None)
    prompts = {row.id: row.prompt for row in rows}
    agent = Agent(world, {row.prompt for row in split.test})

    def outcome(task_id: str, playbook: str) -> TaskRun:
        solved = agent.solves(prompts[task_id], playbook)
        return TaskRun(
            id=task_id,
            task=prompts[task_id],
            group=groups[task_id],
            slices=slices[task_id],
            solved=solved,
            first_solved=solved,
            attempt="right" if solved else "wrong",
            feedback=FEEDBACK,
            right_answer="right",
        )

    async def run(playbooks: Sequence[Playbook], ids: Sequence[str], stage: str) -> list[list[TaskRun]]:
        """Task by task, as the runner does."""
        by_task = [[outcome(each, playbook.text) for playbook in playbooks] for each in ids]
        return [[runs[at] for runs in by_task] for at in range(len(playbooks))]

    async def learn_in(out: str) -> Learnt:
        async with open_experiment(out, Inputs("learn")) as experiment:
            reflector = ScriptedModel(world.reflect)
            under_test = AgentUnderTest(experiment, run, reflector, options=Options(METHODS))
            return await learn(under_test, plan_for(split, groups))

    with TemporaryDirectory() as out:
        learnt = asyncio.run(learn_in(out))
    assert learnt.chosen
    error = learnt.proof.comparison()["difference"] - world.true_gain(learnt.chosen.text)
    return Result(learnt.adopted, error)


def with_learn_playbook(world: World, tasks: int = TASKS) -> Result:
    """The same with a graph for every run. It gives the same result, a hundred times more slowly."""
    rows = _rows(world, tasks)
    split = split_rows(read_tasks(rows), shares=SHARES, seed=world.seed)
    agent = Agent(world, {row.prompt for row in split.test})

    def actor(brief: Brief) -> str:
        return "right" if agent.solves(brief.task["prompt"], brief.playbook) else "wrong"

    with TemporaryDirectory() as out:
        summary = learn_playbook(
            rows,
            out=out,
            actor=actor,
            evaluator=lambda submission: Evaluation(submission.answer == "right", feedback=FEEDBACK),
            reflector_model=ScriptedModel(world.reflect),
            methods=METHODS,
            quote_runs=True,
            max_trials=1,
            concurrency=1,
            seed=world.seed,
        )
    chosen = next(each["text"] for each in summary["candidates"] if each["method"] == summary["method"])
    return Result(summary["adopted"], summary["difference"] - world.true_gain(chosen))


@dataclass
class GepaAdapter:
    world: World
    propose_new_texts: None = None

    def evaluate(self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        scores = [float(self.world.solves(task, candidate["playbook"])) for task in batch]
        return EvaluationBatch(batch, scores, batch)

    def make_reflective_dataset(self, candidate: Any, batch: Any, components: Any) -> Any:
        return {"playbook": [{"Inputs": task} for task in batch.trajectories]}

    def log(self, message: str) -> None:
        """It would print every step."""


def with_gepa(world: World, tasks: int = TASKS) -> Result:
    """What gepa reports by itself: its best validation score, against that of the prompt it started from."""
    names, adapter = [f"Invoice {number}" for number in range(tasks)], GepaAdapter(world)
    arguments: dict[str, Any] = {"adapter": adapter, "logger": adapter, "reflection_lm": world.reflect}
    result: Any = optimize(
        {"playbook": ""},
        names[tasks // 5 :],
        names[: tasks // 5],
        max_metric_calls=GEPA_CALLS,
        seed=world.seed,
        **arguments,
    )
    reported = result.val_aggregate_scores[result.best_idx] - result.val_aggregate_scores[0]
    return Result(reported > 0, reported - world.true_gain(result.best_candidate["playbook"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=int, help="for each world")
    parser.add_argument("--tasks", type=int, default=TASKS)
    parser.add_argument("--graphs", action="store_true", help="go through `learn_playbook`")
    parser.add_argument("--gepa", action="store_true", help="run `gepa` alone, in the plain case")
    parser.add_argument("--case", choices=CASES, action="append", help="default: all")
    arguments = parser.parse_args()
    method = with_gepa if arguments.gepa else with_learn_playbook if arguments.graphs else with_learn
    logging.getLogger("reflexion_graph").setLevel(logging.ERROR)
    for case in ["plain"] if arguments.gepa else arguments.case or CASES:
        for gain in (0, 0.25):
            results = [method(World(seed, gain, case), arguments.tasks) for seed in range(arguments.runs)]
            errors = [100 * result.error for result in results]
            margin = 1.96 * statistics.pstdev(errors) / len(errors) ** 0.5
            print(
                f"{case}, true gain {100 * gain:.0f}: a gain in {sum(each.claimed for each in results)} of "
                f"{len(results)} runs; reported less true: {statistics.mean(errors):+.1f} ± {margin:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""How often `learn` adopts a playbook, and how true its gain is: python -m benchmarks.replays.learning RUNS

Simulated, on 150 tasks with the defaults of `learn`. The agent's answers are drawn at random,
and the reflector is a fake model. So this measures the choosing and the proof, and not the prompts.
`gepa` alone runs in the same worlds, with 120 tasks to learn from and 30 to validate on.
"""

import argparse
import asyncio
import logging
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from reflexion_graph import Brief, Evaluation, learn_playbook
from reflexion_graph.experiments.datasets.splitting import related_groups, split_rows
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.learning import Learnt, learn
from reflexion_graph.experiments.learn.plan import plan_for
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


def _rows(count: int) -> list[dict[str, str]]:
    return [{"prompt": f"Invoice of {_name(number)}", "answer": "right"} for number in range(count)]


def with_learn(world: World, tasks: int = TASKS) -> Result:
    """The shipped split, methods, choice and proof. Only the runs are drawn without a graph, for speed."""
    rows = read_tasks(_rows(tasks))
    split = split_rows(rows, shares=SHARES, seed=world.seed)
    prompts = {row.id: row.prompt for row in rows}

    def outcome(task_id: str, playbook: str) -> TaskRun:
        solved = world.solves(prompts[task_id], playbook)
        return TaskRun(
            id=task_id,
            task=prompts[task_id],
            solved=solved,
            first_solved=solved,
            attempt="right" if solved else "wrong",
            feedback=FEEDBACK,
            right_answer="right",
        )

    async def run(playbooks: Sequence[Playbook], ids: Sequence[str], stage: str) -> list[list[TaskRun]]:
        return [[outcome(each, playbook.text) for each in ids] for playbook in playbooks]

    async def learn_in(out: str) -> Learnt:
        async with open_experiment(out, Inputs("learn")) as experiment:
            agent = AgentUnderTest(experiment, run, ScriptedModel(world.reflect))
            return await learn(agent, plan_for(split, related_groups(rows)))

    with TemporaryDirectory() as out:
        learnt = asyncio.run(learn_in(out))
    assert learnt.chosen
    error = learnt.proof.comparison()["difference"] - world.true_gain(learnt.chosen.text)
    return Result(learnt.adopted, error)


def with_learn_playbook(world: World, tasks: int = TASKS) -> Result:
    """The same with a graph for every run. It gives the same result, a hundred times more slowly."""

    def actor(brief: Brief) -> str:
        return "right" if world.solves(brief.task["prompt"], brief.playbook) else "wrong"

    with TemporaryDirectory() as out:
        summary = learn_playbook(
            _rows(tasks),
            out=out,
            actor=actor,
            evaluator=lambda submission: Evaluation(submission.answer == "right", feedback=FEEDBACK),
            reflector_model=ScriptedModel(world.reflect),
            max_trials=1,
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
    arguments = parser.parse_args()
    ours = with_learn_playbook if arguments.graphs else with_learn
    logging.getLogger("reflexion_graph").setLevel(logging.ERROR)
    for gain in (0, 0.25):
        for name, method in (("learn", ours), ("gepa alone", with_gepa)):
            results = [method(World(seed, gain), arguments.tasks) for seed in range(arguments.runs)]
            errors = [100 * result.error for result in results]
            margin = 1.96 * statistics.pstdev(errors) / len(errors) ** 0.5
            print(
                f"True gain {100 * gain:.0f}, {name}: a gain in {sum(each.claimed for each in results)} of "
                f"{len(results)} runs; reported less true: {statistics.mean(errors):+.1f} ± {margin:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()

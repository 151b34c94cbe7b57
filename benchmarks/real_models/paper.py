"""The paper's experiments on questions and on games, and tree search on code, with a real model.

    python -m benchmarks.real_models.paper questions URL --data hotpotqa-distractor-100.json --out DIR
    python -m benchmarks.real_models.paper games URL --data valid_unseen --out DIR
    python -m benchmarks.real_models.paper search URL --data sanitized-mbpp.json --out DIR

URL is an OpenAI-compatible server with one model, and the same command resumes. The tasks are fixed in
advance. `--develop N` runs N others, to try a change on: give it a folder of its own.
"""

import argparse
import json
import random
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from reflexion_graph import load_model, run_benchmark
from reflexion_graph.engine.models import served_model
from reflexion_graph.engine.text.words import words

TEMPERATURE = 0.7


class Run(NamedTuple):
    tasks: int
    strategies: str
    max_tokens: int
    settings: dict[str, Any]


RUNS = {
    "questions": Run(30, "retry,feedback,reflexion", 200, {"max_trials": 3, "react": True}),
    "games": Run(12, "retry,reflexion", 200, {"max_trials": 2}),
    "search": Run(20, "reflexion,lats", 400, {"max_trials": 3}),
}


def chosen_tasks(data: Path, out: Path, part: slice) -> Path:
    """A copy of a part of the tasks, which are always shuffled in the same way."""
    tasks = sorted(data.rglob("*.tw-pddl")) if data.is_dir() else json.loads(data.read_text())
    random.Random(0).shuffle(tasks)
    if not data.is_dir():
        (out / data.name).write_text(json.dumps(tasks[part]))
        return out / data.name
    for game in tasks[part]:
        (copy := out / "games" / game.relative_to(data)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(game, copy)
    return out / "games"


def after_a_failure(records: Sequence[dict[str, Any]], max_trials: int) -> str:
    """What became of the runs whose first trial failed. A baseline's further trials are left out."""
    failed = [each for each in records if each["truth"][:1] == [False]]
    rescued = sum(bool(each["solved_after"][:max_trials][-1]) for each in failed)
    later = repeated = unanswered = 0
    for record in failed:
        answers = [words(trial["answer"]) for trial in record["trials"][:max_trials]]
        later += len(answers) - 1
        repeated += sum(bool(answer) and answer in answers[:at] for at, answer in enumerate(answers))
        unanswered += answers[1:].count([])
    return (
        f"Rescued {rescued} of {len(failed)} first failures. "
        f"Of {later} later trials, {repeated} repeated an answer and {unanswered} gave none."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", choices=RUNS)
    parser.add_argument("url")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--develop", type=int, metavar="N")
    parser.add_argument("--strategies", help="in place of the run's own")
    given = parser.parse_args()
    run = RUNS[given.run]
    part = slice(run.tasks, run.tasks + given.develop) if given.develop else slice(run.tasks)

    given.out.mkdir(parents=True, exist_ok=True)
    summary = run_benchmark(
        chosen_tasks(given.data, given.out, part),
        out=given.out / "bench",
        model=load_model(served_model(given.url), given.url, TEMPERATURE, run.max_tokens),
        strategies=given.strategies or run.strategies,
        langsmith=False,
        **run.settings,
    )
    lines = (given.out / "bench/results.jsonl").read_text().splitlines()
    latest = {(each["strategy"], each["task_id"]): each for each in map(json.loads, lines)}
    for name, found in summary["strategies"].items():
        low, high = found["interval"]
        print(f"{name}: {found['solved']} of {found['tasks']} ({low:.0%} to {high:.0%})", end="")
        print(f", {found['tokens']:,} tokens")
        if given.run != "search":
            records = [each for (strategy, _), each in latest.items() if strategy == name]
            print(f"  {after_a_failure(records, run.settings['max_trials'])}")
    for comparison in summary["comparisons"]:
        print(comparison)


if __name__ == "__main__":
    main()

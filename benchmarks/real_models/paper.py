"""The paper's experiment on questions, and tree search on code, with a real model.

    python -m benchmarks.real_models.paper questions URL --data hotpotqa-distractor-100.json --out DIR
    python -m benchmarks.real_models.paper search URL --data sanitized-mbpp.json --out DIR

URL is an OpenAI-compatible server with one model, and the same command resumes. The tasks are fixed in
advance. `--develop N` runs N others, to try a change on: give it a folder of its own.
"""

import argparse
import json
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from reflexion_graph import load_model, run_benchmark
from reflexion_graph.engine.models import served_model
from reflexion_graph.engine.text.words import words

TEMPERATURE = 0.7

Record: TypeAlias = dict[str, Any]


def with_one_test_hidden(task: Record) -> Record:
    """An MBPP task whose other tests are shown. A search needs scores that it can trust, and in steps."""
    tests = [*task["test_imports"], *task["test_list"]]
    shown, scored = "\n".join(tests[:-1]), "\n".join(tests)
    return {"id": task["task_id"], "prompt": task["prompt"], "tests": shown, "hidden_tests": scored}


class Run(NamedTuple):
    tasks: int
    as_row: Callable[[Record], Record]
    strategies: str
    max_tokens: int
    settings: dict[str, Any]


RUNS = {
    "questions": Run(30, dict, "retry,feedback,reflexion", 200, {"max_trials": 3, "react": True}),
    "search": Run(20, with_one_test_hidden, "reflexion,lats", 300, {"max_trials": 3}),
}


def latest_records(folder: Path) -> list[Record]:
    records = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    return list({(each["strategy"], each["task_id"]): each for each in records}.values())


def after_a_failure(records: Sequence[Record], max_trials: int) -> str:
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


def print_summary(summary: dict[str, Any], records: Sequence[Record], max_trials: int) -> None:
    for name, found in summary["strategies"].items():
        low, high = found["interval"]
        print(f"{name}: {found['solved']} of {found['tasks']} ({low:.0%} to {high:.0%})", end="")
        print(f", {found['tokens']:,} tokens")
        if name not in ("single", "lats", "beam"):
            print(f"  {after_a_failure([each for each in records if each['strategy'] == name], max_trials)}")
    for comparison in summary["comparisons"]:
        print(comparison, flush=True)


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
    tasks = json.loads(given.data.read_text())
    random.Random(0).shuffle(tasks)
    chosen = tasks[run.tasks :][: given.develop] if given.develop else tasks[: run.tasks]

    summary = run_benchmark(
        [run.as_row(task) for task in chosen],
        out=given.out,
        model=load_model(served_model(given.url), given.url, TEMPERATURE, run.max_tokens),
        strategies=given.strategies or run.strategies,
        langsmith=False,
        **run.settings,
    )
    print_summary(summary, latest_records(given.out), run.settings["max_trials"])


if __name__ == "__main__":
    main()

"""Replay recorded completions through the real graph, code evaluator and sandbox.

A recording cannot react to feedback, so this measures how attempts are chosen, not reflection.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.fake_models import is_for
from reflexion_graph import code_tests, create_reflexion_agent, write_code
from reflexion_graph.testing import ScriptedModel


def replay(run: dict[str, Any], examples: bool) -> dict[str, Any]:
    completions = iter(run["completions"])
    tests = "\n".join(run["self_tests"])
    model = ScriptedModel(lambda request: tests if is_for("tester", request) else next(completions))
    agent = create_reflexion_agent(
        model,
        actor=write_code(),
        evaluator=code_tests(examples=examples, timeout=3),
        max_trials=len(run["completions"]),
        max_reflections=0,  # There are none in the recording.
    )
    result = agent.invoke({"task": run["prompt"]})
    return {
        "task_id": run["task_id"],
        "run": run.get("run", 0),
        "answer": result["answer"],
        "status": result["status"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--no-examples", dest="examples", action="store_false")
    arguments = parser.parse_args()
    runs = [json.loads(line) for line in arguments.recordings.read_bytes().splitlines() if line.strip()]
    with ThreadPoolExecutor(2) as pool, arguments.out.open("w") as out:
        for answer in pool.map(lambda run: replay(run, arguments.examples), runs):
            print(json.dumps(answer), file=out, flush=True)


if __name__ == "__main__":
    main()

"""Run the demo with ten seeds on the real embedded model, and count how the runs end.

    python -m benchmarks.real_models.demo_seeds --out reflect.jsonl
    python -m benchmarks.real_models.demo_seeds --out retry.jsonl --schedule retry

Other flags go to the demo. The same command continues where it stopped.
"""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

DEMO = Path(__file__).parents[2] / "examples/demo/run.py"


def run_demo(seed: int, flags: list[str]) -> dict[str, Any]:
    with TemporaryDirectory() as home:
        command = [sys.executable, str(DEMO), "--seed", str(seed), "--json", *flags]
        environment = os.environ | {"REFLEXION_HOME": home}
        output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return {"seed": seed, **json.loads(output)}


def outcome(run: dict[str, Any]) -> str:
    return f"passed in trial {len(run['trials'])}" if run["status"] == "passed" else "did not pass"


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, required=True, help="a JSON Lines file of whole runs")
    parser.add_argument("--seeds", type=int, default=10, help="use the seeds from 1 to this one")
    arguments, flags = parser.parse_known_args()
    arguments.out.touch()
    runs = [json.loads(line) for line in arguments.out.read_text().splitlines()]
    for seed in range(len(runs) + 1, arguments.seeds + 1):
        runs.append(run_demo(seed, flags))
        with arguments.out.open("a") as file:
            print(json.dumps(runs[-1]), file=file)
    for ending, count in sorted(Counter(map(outcome, runs)).items()):
        print(f"{ending}: {count} of {len(runs)}")

"""Replay real models' graded replies through the real graph, and compare `exact_match` with the labels.

Each reply goes through the default actor, whose answer is the whole reply, and through `chain_of_thought`.
A recording cannot react to our prompts, so this measures only how answers are found and compared.
"""

import argparse
import gzip
import json
from pathlib import Path
from typing import Any

from reflexion_graph import Actor, chain_of_thought, create_reflexion_agent, exact_match
from reflexion_graph.testing import ScriptedModel

HALVES = {"all": slice(None), "even": slice(0, None, 2), "odd": slice(1, None, 2)}


def read(recording: Path) -> list[dict[str, Any]]:
    with gzip.open(recording) as lines:
        return [json.loads(line) for line in lines]


def replay(rows: dict[int, dict[str, Any]], actor: Actor | None) -> dict[str, Any]:
    """The disagreements, as rows counted from 0."""
    model = ScriptedModel([row["reply"] for row in rows.values()])
    agent = create_reflexion_agent(model, actor=actor, evaluator=exact_match(), max_trials=1)
    passed = {}
    for at, row in rows.items():
        result = agent.invoke({"task": {"prompt": "Recorded.", "reference": row["reference"]}})
        passed[at] = result["status"] == "passed"
    disputed = [at for at, row in rows.items() if passed[at] != row["right"]]
    return {
        "disagreement": round(len(disputed) / len(rows), 4),
        "passed_but_labelled_wrong": [at for at in disputed if passed[at]],
        "failed_but_labelled_right": [at for at in disputed if not passed[at]],
    }


def main(recording: Path, half: str = "all") -> dict[str, Any]:
    rows = dict(list(enumerate(read(recording)))[HALVES[half]])
    return {
        "replies": len(rows),
        "default actor": replay(rows, None),
        "chain_of_thought": replay(rows, chain_of_thought()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="graded-answers.jsonl.gz")
    parser.add_argument("half", nargs="?", choices=HALVES, default="all", help="which rows")
    arguments = parser.parse_args()
    print(json.dumps(main(arguments.recording, arguments.half)))

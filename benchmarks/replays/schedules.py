"""Replay recorded attempts of a cheap and a strong model through the loop and its accounting."""

import argparse
import gzip
import json
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.messages.ai import UsageMetadata

from reflexion_graph import create_reflexion_agent
from reflexion_graph.testing import ScriptedModel

PRICES = {"cheap": {"input": 0.5, "output": 1.5}, "strong": {"input": 10.0, "output": 30.0}}
COLUMNS = ((5, 0), (2, 5), (1, 5), (0, 5))  # Cheap attempts, then strong ones.
TASKS = 164


def replies(row: dict[str, Any], name: str) -> list[AIMessage]:
    """Each reply says whether its attempt passed the examples."""
    made = []
    for attempt in row[name]["attempts"]:
        read, written = attempt["input_tokens"], attempt["output_tokens"]
        usage = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
        text = "passes" if attempt["passed_examples"] else "fails"
        made.append(AIMessage(text, usage_metadata=usage, response_metadata={"model_name": name}))
    return made


def column(rows: list[dict[str, Any]], cheap: int, strong: int) -> tuple[float, float]:
    """The fraction that is solved, and the dollars for 164 tasks."""
    waiting: dict[str, list[AIMessage]] = {}
    cheap_model = ScriptedModel(lambda _: waiting["cheap"].pop(0))
    strong_model = ScriptedModel(lambda _: waiting["strong"].pop(0))
    agent = create_reflexion_agent(
        cheap_model if cheap else strong_model,
        evaluator=lambda submission: submission.answer == "passes",
        schedule=[*["retry"] * (cheap - 1), "escalate", "retry"] if cheap and strong else ["retry"],
        escalate_to=strong_model,
        max_trials=cheap + strong,
        prices=PRICES,
    )
    solved, dollars = 0, 0.0
    for row in rows:
        waiting.update({name: replies(row, name) for name in PRICES})
        result: Any = agent.invoke({"task": row["task_id"]})
        best = result["trials"][result["trials"][-1]["best"] - 1]
        if row[best["model"]]["last_is_right"]:
            solved += 1
        dollars += result["usage"]["cost"]
    return solved / len(rows), dollars * TASKS / len(rows)


def read(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="humaneval-two-models.jsonl.gz")
    recorded = read(parser.parse_args().recording)
    for cheap, strong in COLUMNS:
        solved, cost = column(recorded, cheap, strong)
        print(f"{cheap} cheap, then {strong} strong: {solved:.1%} solved for ${cost:.2f}")

"""How a real model does with the same four examples in three layouts, on Banking77's training messages.

    python -m benchmarks.real_models.example_layouts URL banking77.csv.gz

Ten messages of each intent are the examples, and other training messages are the tasks.
"""

import argparse
import csv
import gzip
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage

from reflexion_graph import Brief, Playbook, create_reflexion_agent, load_model

Row = dict[str, str]


def banking_rows(path: Path, split: str) -> list[Row]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split]
    random.Random(0).shuffle(rows)
    return rows


def ten_of_each(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """The first ten rows of each intent, and the others."""
    seen: dict[str, int] = defaultdict(int)
    chosen: tuple[list[Row], list[Row]] = [], []
    for row in rows:
        seen[row["answer"]] += 1
        chosen[seen[row["answer"]] > 10].append(row)
    return chosen


def instructions(rows: list[Row]) -> str:
    intents = ", ".join(sorted({row["answer"] for row in rows}))
    return f"Classify the bank customer's message. Reply with only one of these intents: {intents}."


def marked_turns(brief: Brief) -> BaseMessage:
    return brief.model.invoke(brief.messages)


def plain_turns(brief: Brief) -> BaseMessage:
    turns = [
        turn for each in brief.examples[::-1] for turn in (("user", each["prompt"]), ("ai", each["answer"]))
    ]
    return brief.model.invoke([("system", brief.prompts["actor"]), *turns, ("user", brief.task["prompt"])])


def one_block(brief: Brief) -> BaseMessage:
    request = f"{brief.task['prompt']}\n\n{brief.example}"
    return brief.model.invoke([("system", brief.prompts["actor"]), ("user", request)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("messages", type=Path)
    parser.add_argument("--tasks", type=int, default=60)
    arguments = parser.parse_args()
    examples, others = ten_of_each(banking_rows(arguments.messages, "train"))
    model = load_model("default", arguments.url, 0, 24).model_copy(update={"stop": ["\n"]})
    shared: dict[str, Any] = {
        "evaluator": lambda submission: submission.answer == submission.reference,
        "playbook": Playbook(examples=examples, embeddings="local"),
        "prompts": {"actor": instructions(examples)},
        "max_trials": 1,
    }
    tasks = [
        {"task": {"prompt": row["prompt"], "reference": row["answer"]}} for row in others[: arguments.tasks]
    ]
    for layout in (marked_turns, plain_turns, one_block):
        agent = create_reflexion_agent(model, actor=layout, **shared)
        results = [agent.invoke(task) for task in tasks]
        right = sum(result["status"] == "passed" for result in results)
        tokens = sum(result["usage"]["input_tokens"] or 0 for result in results) / len(tasks)
        print(f"{layout.__name__}: {right} of {len(tasks)} right, at {tokens:.0f} prompt tokens", flush=True)


if __name__ == "__main__":
    main()

"""The support agent through `bench`, on a real model that makes real tool calls.

    python -m benchmarks.real_models.support URL --out DIR

URL is an OpenAI-compatible server with one model. The same command resumes. The script also checks that each
refund was paid in the database of the run that asked for it, and in no other.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from examples.support_agent import agent as support
from reflexion_graph import load_model, run_benchmark
from reflexion_graph.engine.models import served_model

TASKS = Path(support.__file__).with_name("tasks.csv")
TEMPERATURE, MAX_TOKENS = 0.7, 150


@contextmanager
def watched_shop(ledger: Path, task: Any) -> Iterator[support.Shop]:
    """A new shop, whose refunds are added to `ledger` before it is deleted."""
    with support.new_shop(task) as shop:
        try:
            yield shop
        finally:
            receipts = [receipt for (receipt,) in shop.run("SELECT receipt FROM refunds")]
            with ledger.open("a") as file:
                file.write(json.dumps({"prompt": task["prompt"], "receipts": receipts}) + "\n")


def read_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def steps_of(record: dict[str, Any]) -> list[dict[str, Any]]:
    """A trial's steps include those of the turn's earlier trials."""
    return list(record["trials"][-1]["steps"]) if record["trials"] else []


def receipts_of(record: dict[str, Any]) -> frozenset[str]:
    results = [step["observation"] for step in steps_of(record) if step["action"].startswith("refund(")]
    return frozenset(support.RECEIPT.findall(" ".join(results)))


def misplaced_refunds(records: list[Any], shops: list[Any]) -> list[str]:
    """The runs that have no database of their own with exactly the receipts that their tool returned."""
    unclaimed = Counter((shop["prompt"], frozenset(shop["receipts"])) for shop in shops)
    misplaced = []
    for record in records:
        key = record["task"]["prompt"], receipts_of(record)
        if unclaimed[key] > 0:
            unclaimed[key] -= 1
        else:
            misplaced.append(f"{record['task_id']} ({record['strategy']})")
    return misplaced


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--limit", type=int, default=20, help="how many tasks (default: 20)")
    parser.add_argument("--concurrency", type=int, default=1, help="the server's slots")
    arguments = parser.parse_args(argv)

    arguments.out.mkdir(parents=True, exist_ok=True)
    ledger = arguments.out / "shops.jsonl"
    model = load_model(served_model(arguments.url), arguments.url, TEMPERATURE, MAX_TOKENS)
    summary = run_benchmark(
        TASKS,
        out=arguments.out,
        agent=support.build(model),
        setup=partial(watched_shop, ledger),
        scorer=support.scorer,
        strategies="single,feedback",
        limit=arguments.limit,
        seed=0,
        concurrency=arguments.concurrency,
        langsmith=False,
    )

    records = read_lines(arguments.out / "results.jsonl")
    for name, figures in summary["strategies"].items():
        runs = [record for record in records if record["strategy"] == name]
        calls = sum(len(steps_of(record)) for record in runs)
        refunds = sum(len(receipts_of(record)) for record in runs)
        print(
            f"{name}: solved {figures['solved']} of {figures['tasks']}, {calls} tool calls, {refunds} refunds"
        )
        print(f"  usage: {figures['usage']}\n  the evaluator against the scorer: {figures['audit']}")
    print(summary["warning"] or "No warning.", summary["recommendation"]["text"], sep="\n")
    misplaced = misplaced_refunds(records, read_lines(ledger))
    if misplaced:
        raise SystemExit(
            f"These runs' refunds are not those of a database of their own: {', '.join(misplaced)}"
        )
    print(
        f"Each of the {len(records)} runs had a database of its own, with exactly the refunds that it paid."
    )


if __name__ == "__main__":
    main()

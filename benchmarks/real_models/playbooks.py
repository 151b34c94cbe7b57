"""`learn` on a real model, with the tasks and limits fixed in advance.

    python -m benchmarks.real_models.playbooks banking URL --out DIR --tasks banking77-transfers.csv
    python -m benchmarks.real_models.playbooks shop URL --out DIR

URL is an OpenAI-compatible server with one model. The same command resumes. After `banking`, the same
arguments with `others` run the methods that were not chosen on its test tasks, and `lessons` runs those.
"""

import argparse
import csv
import json
import random
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage
from langgraph.store.sqlite import SqliteStore

from examples.shop_api import agent as shop
from reflexion_graph import (
    Brief,
    Lessons,
    Submission,
    create_reflexion_agent,
    exact_match,
    learn_playbook,
    load_model,
    run_benchmark,
)
from reflexion_graph.engine.models import served_model
from reflexion_graph.experiments.learn.learn_text import figures, headline

Row = dict[str, Any]

ROUNDS = 2
BANKING_SIZES = {"train": 60, "validation": 24, "test": 100}
SHOP_SIZES = {"train": 30, "validation": 12}


def model_at(url: str, temperature: float, max_tokens: int) -> BaseChatModel:
    return load_model(served_model(url), url, temperature, max_tokens)


def with_sides(rows: list[Row], sizes: dict[str, int]) -> list[Row]:
    """The first rows, each with the side that it is on."""
    sides = [side for side, size in sizes.items() for _ in range(size)]
    return [{**row, "split": side} for row, side in zip(rows, sides, strict=False)]


def banking_rows(path: Path) -> list[Row]:
    """The test tasks are drawn from the published test set, and the others from its training set."""
    with path.open(encoding="utf-8") as file:
        rows = [{"id": str(number), **row} for number, row in enumerate(csv.DictReader(file), 1)]
    random.Random(0).shuffle(rows)
    learning = {side: BANKING_SIZES[side] for side in ("train", "validation")}
    tests = [row for row in rows if row["split"] == "test"][: BANKING_SIZES["test"]]
    return with_sides([row for row in rows if row["split"] == "train"], learning) + tests


def ask_for_the_intent(brief: Brief) -> BaseMessage:
    """Given the bare message, the model often answers the customer."""
    *start, request = brief.messages
    return brief.model.invoke([*start, HumanMessage(f"{request.text}\n\nIntent, and nothing else:")])


def classifier(url: str, rows: list[Row], **arguments: Any) -> Any:
    """It is told the intents' names. Its reply is stopped where it would go on to explain itself."""
    intents = ", ".join(sorted({row["answer"] for row in rows if row["split"] != "test"}))
    prompt = f"Classify the bank customer's message. Reply with only one of these intents: {intents}."
    model = model_at(url, 0, 24).model_copy(update={"stop": ["\n\n"]})
    arguments = {"actor": ask_for_the_intent, "max_trials": 1, **arguments}
    return create_reflexion_agent(model, evaluator=exact_match(), prompts={"actor": prompt}, **arguments)


def banking(url: str, out: Path, rows: list[Row]) -> None:
    summary = learn_playbook(
        rows,
        out=out / "learn",
        agent=classifier(url, rows),
        reflector_model=model_at(url, 0, 600),
        methods="rules,examples,gepa",
        rounds=ROUNDS,
        concurrency=1,
    )
    show(summary)


def others(url: str, out: Path, rows: list[Row]) -> None:
    """These figures choose nothing: the playbook was adopted or not before they were known."""
    summary = json.loads((out / "learn/summary.json").read_text())
    tests = [row for row in rows if row["id"] in summary["split"]["test"]]
    for candidate in summary["candidates"][1:]:
        if (method := candidate["method"]) != summary["method"]:
            (path := out / f"{method}.md").write_text(candidate["text"], "utf-8")
            agent = classifier(url, rows, playbook=path)
            found = run_benchmark(tests, out=out / method, agent=agent, strategies="single", concurrency=1)
            print(method, json.dumps(found["strategies"]["single"]))


def lessons(url: str, out: Path, rows: list[Row]) -> None:
    """Lessons from the same training tasks, in as many trials as the other methods had rounds."""
    results = out / "lessons.jsonl"
    results.touch()
    done = [json.loads(line) for line in results.read_text().splitlines()]
    with SqliteStore.from_conn_string(str(out / "lessons.sqlite")) as store:
        shared = {"store": store, "reflector_model": model_at(url, 0, 120), "schedule": ["revise"]}
        agents = {
            "train": classifier(url, rows, lessons=Lessons(withhold=0), max_trials=ROUNDS, **shared),
            "test": classifier(url, rows, lessons=Lessons(withhold=0, frozen=True), **shared),
        }
        for row in [row for row in rows if row["split"] in agents][len(done) :]:
            result = agents[row["split"]].invoke(
                {"task": {"prompt": row["prompt"], "reference": row["answer"]}}
            )
            done.append({**row, "status": result["status"], "usage": result["usage"]})
            with results.open("a") as file:
                print(json.dumps(done[-1]), file=file)
    for side in agents:
        runs = [each for each in done if each["split"] == side]
        passed = len([each for each in runs if each["status"] == "passed"])
        calls = sum(each["usage"]["calls"] for each in runs)
        tokens = sum(each["usage"]["input_tokens"] + each["usage"]["output_tokens"] for each in runs)
        print(f"{side}: {passed} of {len(runs)} right, in {calls} calls and {tokens} tokens")


def shop_rows() -> list[Row]:
    """The 60 test tasks are those that `real_runs.py` scores. No other task has an answer."""
    given, more = (
        [json.loads(line) for line in Path(shop.__file__).with_name(name).read_text().splitlines()]
        for name in ("tasks.jsonl", "more_tasks.jsonl")
    )
    random.Random(0).shuffle(given)
    random.Random(0).shuffle(more)
    learning = [{key: row[key] for key in ("id", "endpoint", "prompt")} for row in given[:12] + more]
    return with_sides(learning, SHOP_SIZES) + [{**row, "split": "test"} for row in given[12:]]


def shop_scorer(submission: Submission) -> bool:
    """Where a task has no answer, only the API's verdict is known."""
    return bool(shop.api(submission).passed) if submission.reference is None else shop.scorer(submission)


def shop_run(url: str, out: Path) -> None:
    """One trial a task, so all that the reflector has to go by is the API's error message."""
    summary = learn_playbook(
        shop_rows(),
        out=out,
        agent=shop.graph,
        model=model_at(url, 0.7, 200),
        reflector_model=model_at(url, 0, 200),
        scorer=shop_scorer,
        max_trials=1,
        methods="rules,examples",
        rounds=ROUNDS,
    )
    show(summary)


def show(summary: dict[str, Any]) -> None:
    print(headline(summary), *figures(summary), *summary["warnings"], sep="\n")
    for candidate in summary["candidates"]:
        print({key: value for key, value in candidate.items() if key != "text"})


def main() -> None:
    on_banking = {"banking": banking, "others": others, "lessons": lessons}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", choices=[*on_banking, "shop"])
    parser.add_argument("url")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tasks", type=Path, help="Banking77's messages, with prompt, answer and split")
    arguments = parser.parse_args()
    if arguments.run == "shop":
        shop_run(arguments.url, arguments.out)
    elif arguments.tasks is None:
        parser.error("name the file of messages with --tasks")
    else:
        on_banking[arguments.run](arguments.url, arguments.out, banking_rows(arguments.tasks))


if __name__ == "__main__":
    main()

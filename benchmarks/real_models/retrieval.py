"""`learn --methods retrieval` on a real model, with the tasks and limits fixed in advance.

    python -m benchmarks.real_models.retrieval geoquery URL --data geoquery.jsonl --out DIR
    python -m benchmarks.real_models.retrieval banking URL --data banking77.csv.gz --out DIR
    python -m benchmarks.real_models.retrieval shop URL --out DIR

URL is an OpenAI-compatible server with one model, and the same command resumes. GeoQuery's database,
geography.sqlite, must be beside its file. `banking-770` has ten examples of each intent. `geoquery-fixed` and
`geoquery-gepa` learn in those other ways, and test on 100 of the test rows.
`shop` has no answers to learn from.
"""

import argparse
import json
import random
import re
import sqlite3
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.real_models.example_layouts import banking_rows, instructions, ten_of_each
from benchmarks.real_models.playbooks import ask_for_the_intent, shop_rows, shop_scorer
from examples.shop_api import agent as shop_api
from reflexion_graph import (
    Evaluation,
    Playbook,
    Submission,
    create_reflexion_agent,
    exact_match,
    learn_playbook,
    load_model,
    run_benchmark,
)

Row = dict[str, Any]

BANKING_TESTS, COMPARED_TESTS = 150, 100
MOST_STEPS = 2_000  # Thousands of SQLite's steps, after which a query is given up.


def model_at(url: str, max_tokens: int, *stop: str) -> Any:
    return load_model("default", url, 0, max_tokens).model_copy(update={"stop": list(stop) or None})


def result_of(database: Path, reply: str) -> set[Any] | None:
    """The rows that the reply's first query returns, or `None` if it has none that runs."""
    if not (query := re.search(r"\b(?:SELECT|WITH)\b[^;`]*", reply)):
        return None
    steps = count()
    with closing(sqlite3.connect(f"{database.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        connection.set_progress_handler(lambda: next(steps) > MOST_STEPS, 1000)
        try:
            return set(connection.execute(query[0]))
        except sqlite3.Error:
            return None


def runs(database: Path, submission: Submission) -> Evaluation:
    return Evaluation(result_of(database, submission.answer) is not None, feedback="The query does not run.")


def has_the_right_rows(database: Path, submission: Submission) -> bool:
    return result_of(database, submission.answer) == result_of(database, submission.reference)


def geoquery_agent(url: str, database: Path) -> Any:
    with closing(sqlite3.connect(database)) as connection:
        tables = connection.execute(
            "SELECT t.name, group_concat(c.name, ', ') FROM sqlite_master t, pragma_table_info(t.name) c "
            "WHERE t.type = 'table' GROUP BY t.name"
        ).fetchall()
    schema = "\n".join(f"{name}({columns})" for name, columns in tables)
    prompt = (
        "Write one SQLite query that answers the question about US geography. Reply with the query alone. "
        f"Names in the database are in lower case. Its tables are:\n{schema}"
    )
    model = model_at(url, 160, ";", "\n```\n")
    return create_reflexion_agent(
        model, evaluator=partial(runs, database), prompts={"actor": prompt}, max_trials=1
    )


def geoquery(run: str, url: str, data: Path, out: Path) -> dict[str, Any]:
    published = {str(at): json.loads(line) for at, line in enumerate(data.read_text().splitlines(), 1)}
    rows = [
        {"id": at, "prompt": row["prompt"], "answer": row["sql"], "split": row["split"]}
        for at, row in published.items()
    ]
    tests = [row for row in rows if row["split"] == "test"]
    compared = random.Random(0).sample(tests, COMPARED_TESTS)
    methods = {"geoquery": "retrieval", "geoquery-fixed": "rules,examples", "geoquery-gepa": "gepa"}[run]
    if methods != "retrieval":
        rows = [row for row in rows if row["split"] != "test"] + compared
    database = data.with_name("geography.sqlite")
    summary = learn_playbook(
        rows,
        out=out,
        agent=geoquery_agent(url, database),
        scorer=partial(has_the_right_rows, database),
        reflector_model=model_at(url, 1500),
        methods=methods,
        rounds=2,
        # Room for four examples. By default `learn` takes eight here, which a CPU reads for twice as long.
        playbook_limit=1000 if methods == "retrieval" else 4000,
    )

    known = {row["pattern"] for row in published.values() if row["split"] == "train"}
    parts = {
        "with a known pattern": {row["id"] for row in tests if published[row["id"]]["pattern"] in known},
        "without one": {row["id"] for row in tests if published[row["id"]]["pattern"] not in known},
        "compared with the other methods": {row["id"] for row in compared},
    }
    records = [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]
    for name, ids in parts.items():
        for side, arm in (("before", "no playbook"), ("after", f"playbook {summary['playbook_hash']}")):
            solved = [
                each["solved"] for each in records if each["strategy"] == arm and each["task_id"] in ids
            ]
            print(f"Test rows {name}, {side}: {solved.count(True)} of {len(solved)}")
    return summary


def banking(run: str, url: str, data: Path, out: Path) -> dict[str, Any]:
    training = banking_rows(data, "train")
    if run == "banking-770":
        training, _ = ten_of_each(training)
    prompts = {"actor": instructions(training)}
    agent = create_reflexion_agent(
        model_at(url, 24, "\n"),
        actor=ask_for_the_intent,
        evaluator=exact_match(),
        prompts=prompts,
        max_trials=1,
    )
    tests = banking_rows(data, "test")[:BANKING_TESTS]
    return learn_playbook([*training, *tests], out=out, agent=agent, methods="retrieval")


def shop(url: str, out: Path) -> dict[str, Any]:
    """The examples are the agent's own repaired runs. They are then tested once more, without their notes."""
    rows, model = shop_rows(), load_model("default", url, 0.7, 200)
    agent = partial(create_reflexion_agent, model, evaluator=shop_api.api, prompts={"actor": shop_api.PROMPT})
    summary = learn_playbook(rows, out=out / "learn", agent=agent(), scorer=shop_scorer, methods="retrieval")
    print(f"First attempts: {summary['first_attempts']}")
    if summary["adopted"]:
        examples = [json.loads(line) for line in (out / "learn/examples.jsonl").read_text().splitlines()]
        for example in examples:
            example.pop("note", None)
        search = {key: summary["retrieval"][key] for key in ("count", "embeddings")}
        without_notes = run_benchmark(
            [row for row in rows if row["split"] == "test"],
            out=out / "without-notes",
            agent=agent(playbook=Playbook(examples=examples, **search)),
            scorer=shop_scorer,
            strategies="single",
        )
        print(f"First attempts without the notes: {without_notes['strategies']['single']}")
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "run", choices=["geoquery", "geoquery-fixed", "geoquery-gepa", "banking", "banking-770", "shop"]
    )
    parser.add_argument("url")
    parser.add_argument("--data", type=Path, help="the file of GeoQuery or of Banking77")
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    if given.run == "shop":
        summary = shop(given.url, given.out)
    elif given.data is None:
        parser.error("name the file of tasks with --data")
    else:
        learn = geoquery if given.run.startswith("geoquery") else banking
        summary = learn(given.run, given.url, given.data, given.out)
    for key in (
        "adopted",
        "method",
        "tasks",
        "before",
        "after",
        "interval",
        "nearest",
        "per_task",
        "learning_spent",
        "retrieval",
    ):
        print(f"{key}: {summary[key]}")


if __name__ == "__main__":
    main()

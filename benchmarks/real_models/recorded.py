"""Learn from a log and its feedback alone, beside learning by running the agent again, on a real model.

    python -m benchmarks.real_models.recorded URL --out DIR

URL is an OpenAI-compatible server with one model. The same command resumes. The tasks and limits are fixed in
advance, and each result is printed as soon as it is known.

The shop's agent has one attempt and no check of its own. The API's reply comes later, as feedback. Both ways
of learning get the same tasks, and nothing but that reply to go by.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from benchmarks.real_models.playbooks import model_at
from examples.shop_api import agent as shop
from reflexion_graph import Submission, add_feedback, create_reflexion_agent, learn_playbook
from reflexion_graph.experiments.recorded.reader import RecordedRuns
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.report.formatting import points, points_range
from reflexion_graph.experiments.statistics import compare

Row = dict[str, Any]

ROUNDS = 2
ANSWER_TOKENS, RULE_TOKENS = 60, 120


def rows_by_endpoint(name: str) -> list[list[Row]]:
    rows = defaultdict(list)
    for line in Path(shop.__file__).with_name(name).read_text().splitlines():
        row = json.loads(line)
        rows[row["endpoint"]].append(row)
    return list(rows.values())


def logged(
    model: BaseChatModel, rows: list[Row], log: Path, playbook: str | None = None
) -> list[RecordedRun]:
    """Serve the tasks that the log does not have yet."""

    def finished() -> list[RecordedRun]:
        return [run for run in RecordedRuns(log) if not run.crashed] if log.exists() else []

    agent = create_reflexion_agent(
        model,
        evaluator=lambda _: True,
        prompts={"actor": shop.PROMPT},
        max_trials=1,
        log=log,
        playbook=playbook,
    )
    for row in rows[len(finished()) :]:
        agent.invoke({"task": row["prompt"]})
    return finished()


def submitted(model: BaseChatModel, row: Row, run: RecordedRun) -> Submission:
    task: Any = {"prompt": row["prompt"], "data": {"endpoint": row["endpoint"]}}
    return Submission(task=task, model=model, answer=run.attempt.answer, reference=row.get("answer"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("--out", type=Path, required=True)
    add = parser.add_argument
    add(
        "--learn",
        type=int,
        choices=range(1, 5),
        default=2,
        help="tasks to learn from, for each of 6 endpoints",
    )
    add("--unseen", type=int, choices=range(1, 13), default=3, help="tasks to measure on, for each endpoint")
    arguments = parser.parse_args()
    out, model = arguments.out, model_at(arguments.url, 0, ANSWER_TOKENS)
    out.mkdir(parents=True, exist_ok=True)
    without_answers = rows_by_endpoint("more_tasks.jsonl")
    training = [row for rows in without_answers for row in rows[: arguments.learn]]
    unseen = [row for rows in rows_by_endpoint("tasks.jsonl") for row in rows[: arguments.unseen]]
    learning: Any = {
        "reflector_model": model_at(arguments.url, 0, RULE_TOKENS),
        "concurrency": 1,
        "reuse": True,
    }

    def measured(name: str, playbook: str | None) -> list[float]:
        runs = logged(model, unseen, out / f"unseen-{name}.jsonl", playbook)
        return [shop.scorer(submitted(model, *each)) for each in zip(unseen, runs, strict=True)]

    def report(name: str, summary: dict[str, Any], calls: int) -> None:
        print(f"{name}: {len(summary['rules'])} rules in {calls} calls.", flush=True)
        print(*(f"  - {rule['text']}" for rule in summary["rules"]), sep="\n")
        print(*(f"  left out: {each}" for each in summary["rules_left_out"]), sep="\n", flush=True)
        after = measured(name, summary["playbook"])
        gain = compare(after, before)
        print(
            f"{name}: {sum(after)} of {len(unseen)} unseen tasks, {points(gain['difference'])} points "
            f"({points_range(gain['interval'])}), for {calls} calls.",
            flush=True,
        )

    log = out / "runs.jsonl"
    for row, run in zip(training, logged(model, training, log), strict=True):
        if run.feedback is None:
            reply = shop.api(submitted(model, row, run))
            add_feedback(log, run.id, score=float(bool(reply.passed)), comment=reply.feedback or None)
    before = measured("none", None)
    print(f"No playbook: {sum(before)} of {len(unseen)} unseen tasks.", flush=True)

    summary = learn_playbook(log, out=out / "recorded", **learning)
    report("recorded", summary, summary["usage"]["calls"])

    # `learn` needs a few tasks to choose and to test by. Their runs are not counted, and decide nothing here.
    spare = [rows[-1] | {"split": "test"} for rows in without_answers]
    spare.append(without_answers[0][-2] | {"split": "validation"})
    summary = learn_playbook(
        [row | {"split": "train"} for row in training] + spare,
        out=out / "again",
        agent=shop.graph,
        model=model,
        max_trials=1,
        methods="rules",
        rounds=ROUNDS,
        **learning,
    )
    made = summary["candidates"][1:]
    report("again", summary, len(training) + sum(each["runs"] + each["reflections"] for each in made))


if __name__ == "__main__":
    main()

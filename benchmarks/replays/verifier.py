"""The code verifier on GPT-4's recorded solutions, and the reference solutions of each task format."""

import argparse
from collections import Counter
from pathlib import Path

from reflexion_graph import Trial, code_tests, create_reflexion_agent
from reflexion_graph.engine.tables import read_rows
from reflexion_graph.experiments.datasets.columns import TaskColumns
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.prompts import DEFAULTS
from reflexion_graph.tasks.code.language import RunOptions
from reflexion_graph.tasks.code.python import PYTHON
from reflexion_graph.tasks.code.rust import RUST
from reflexion_graph.testing import ScriptedModel

PATIENT = RunOptions(seconds=60)


def confusion(data: Path) -> None:
    hidden = {task.id: task.hidden_tests or "" for task in read_tasks(data / "code/HumanEval.jsonl.gz")}
    counts: Counter[tuple[str, str, str]] = Counter()
    for _, run in read_rows(data / "recorded/humaneval-gpt4.jsonl", TaskColumns()):
        code = PYTHON.extract(run["one_shot"], run["prompt"])
        label = "right" if PYTHON.run(code, hidden[run["task_id"]], PATIENT).passed else "wrong"
        # The paper's rule: every self-written test must pass, as it was written.
        paper = all(_passes(code, test) for test in run["self_tests"])
        counts["paper", label, "passed" if paper else "failed"] += 1
        model = ScriptedModel([code, "\n".join(run["self_tests"])])
        agent = create_reflexion_agent(model, evaluator=code_tests(), max_trials=1)
        trial = agent.invoke({"task": run["prompt"]})["trials"][0]
        counts["ours", label, _verdict(trial)] += 1
    for key in sorted(counts):
        print(*key, counts[key])


def _verdict(trial: Trial) -> str:
    if trial["passed"] is None:
        return "unverified"
    if trial["passed"]:
        return "passed"
    only_self_tests_failed = trial["feedback"].startswith(DEFAULTS["self_tests_failed"].partition("{")[0])
    return "doubted" if only_self_tests_failed else "failed"


def _passes(code: str, test: str) -> bool:
    try:
        return PYTHON.run(code, [test], RunOptions()).passed
    except SyntaxError:
        return False


def rust(data: Path) -> None:
    hidden = {
        task.id: task.hidden_tests or "" for task in read_tasks(data / "code/humaneval-rs-hardest50.jsonl")
    }
    runs = [run for _, run in read_rows(data / "recorded/humaneval-rs-hardest50-gpt4.jsonl", TaskColumns())]
    same = 0
    for run in runs:
        report = RUST.run(RUST.extract(run["solution"], ""), hidden[run["name"]], PATIENT)
        if report.passed == run["is_solved"]:
            same += 1
        else:
            messages = [each.message for each in report.results]
            print(f"{run['name']}, logged as {run['is_solved']}:", report.problem, *messages)
    print(f"{same} of {len(runs)} verdicts match the logged ones")


def references(data: Path) -> None:
    for name in ("HumanEval.jsonl.gz", "HumanEvalPlus.jsonl.gz", "sanitized-mbpp.json", "mbpp.jsonl"):
        tasks = read_tasks(data / "code" / name)
        failed = 0
        for task, (_, row) in zip(tasks, read_rows(data / "code" / name, TaskColumns()), strict=True):
            code = row.get("code") or row["prompt"] + row["canonical_solution"]
            PYTHON.rehearse(task.hidden_tests or "", PATIENT)  # It must not refuse tests that can pass.
            report = PYTHON.run(code, task.hidden_tests or "", PATIENT)
            if not report.passed:
                failed += 1
                print(task.id, report.problem, *(each.message[:200] for each in report.results))
        print(f"{name}: {len(tasks) - failed} of {len(tasks)} reference solutions pass", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=("confusion", "rust", "references"))
    parser.add_argument("data", type=Path, help="a folder with code/ and recorded/")
    arguments = parser.parse_args()
    checks = {"confusion": confusion, "rust": rust, "references": references}
    checks[arguments.check](arguments.data)

"""What the tests of `bench` share. Import the fixtures that a module needs."""

import itertools
import json
import re

import pytest
from conftest import overridden

from reflexion_graph.experiments.bench import report
from reflexion_graph.experiments.runner import pool
from reflexion_graph.testing import ScriptedModel

QUESTIONS = [{"question": f"Question {n}?", "answer": f"secret{n}"} for n in range(8)]
PRICES = {"cheap": {"input": 1, "output": 2}, "dear": {"input": 20, "output": 40}}


class NamedModel(ScriptedModel):
    model_name: str


def student(knows):
    """Answers rightly when `knows(request)`, and otherwise differently each time."""
    serial = itertools.count()

    def reply(request):
        if "You study" in request:
            return f"Think harder, note {next(serial)}."
        if "You draw" in request:
            return "When a question comes, think harder."
        if "Question" not in request or "PASS" in request:
            return "1. FAIL: judged wrong"
        number = re.search(r"Question (\d+)\?", request)[1]
        return f"secret{number}" if knows(request) else f"guess {next(serial)}"

    return reply


def learns(request):
    return "harder" in request


def records(folder, name="results.jsonl"):
    return [json.loads(line) for line in (folder / name).read_text().splitlines()]


def solved(summary):
    return {name: each["solved"] for name, each in summary["strategies"].items()}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """No waiting between tries, and no charts, which take most of a small benchmark's time."""
    monkeypatch.setattr(pool, "PAUSES", (0,))
    for chart in ("by_cost", "by_trials"):
        monkeypatch.setattr(report, chart, lambda summary: None)


@pytest.fixture
def bench(cli, provider, tmp_path):
    """`reflexion bench` on three questions, against a fake model that needs one reflection for each."""
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, QUESTIONS[:3])))
    provider.replies = student(learns)

    def run(*flags):
        return cli(*overridden(run.arguments, flags))

    run.arguments = ["bench", "tasks.jsonl", "--out", "out", "--max-trials", "2", *provider.flags]
    run.arguments += ["--strategies", "single,reflexion"]
    return run

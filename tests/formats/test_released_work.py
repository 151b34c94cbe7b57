"""The benchmarks, turns and lessons that release 0.1.0 left behind open, and go on from where they stopped."""

import gzip
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from formats import unfinished_work as work

from reflexion_graph.testing import ScriptedModel

RELEASE = Path(__file__).parent / "1"


def restore(fixture, connection):
    connection.executescript(gzip.decompress((RELEASE / fixture).read_bytes()).decode())


@pytest.fixture
def resume(cli, provider, tmp_path, monkeypatch):
    """Puts a stored benchmark in the working folder, and runs its command again."""
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    provider.replies = work.student

    def run(name):
        shutil.copytree(RELEASE / name / "out", tmp_path / "out")
        (tmp_path / "out/checkpoints").mkdir()
        with closing(sqlite3.connect(tmp_path / "out/checkpoints/runs.sqlite")) as connection:
            restore(f"{name}/runs.sql.gz", connection)
        (tmp_path / "tasks.csv").write_text(work.TASKS)
        (tmp_path / "agent.py").write_text(work.AGENT)
        return cli(*work.bench_arguments(name), "--reuse")

    return run


def without_instructions(request):
    """The reflector's prompts may be worded otherwise than in the release."""
    return re.sub(
        r"(?s)(?<=You study a failed attempt).*?(The failed attempt:.*Feedback on it:.*?)\n\n.*",
        r"\1",
        request,
    )


@pytest.mark.parametrize("name", work.BENCHMARKS)
def test_an_unfinished_benchmark_makes_only_the_requests_that_were_left(resume, provider, name):
    done = resume(name)
    assert done.status == 0, done.err
    left = json.loads((RELEASE / name / "remaining.json").read_text())
    made, further = provider.requests[: len(left)], provider.requests[len(left) :]
    assert list(map(without_instructions, made)) == list(map(without_instructions, left))
    # The reflector's longer prompt may buy the baseline one more trial, which is an attempt and its verdict.
    assert len(further) <= 2 and all("same attempt more than once" in each for each in further[:1])
    summary = done.json()
    solved = {strategy: figures["solved"] for strategy, figures in summary["strategies"].items()}
    assert solved == {"single": 0, "feedback": 0, "reflexion": 3}
    assert (summary["reused"], summary["settings"]["notes"]) == (5, [])


@pytest.mark.parametrize("name", work.TURNS)
def test_a_turn_of_the_middleware_resumes_and_repeats_no_call(name):
    before, _, after = work.TURNS[name]
    model, ledger = ScriptedModel(after), []
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        restore(f"turns/{name}.sql.gz", connection)
        result = work.refunding_agent(model, connection, ledger).invoke(None, work.THREAD)

    turn = result["reflexion"]
    assert (turn["status"], turn["reflections"]) == ("passed", ["I left the receipt out."])
    assert [trial["answer"] for trial in turn["trials"]] == ["It is paid.", work.ANSWER]
    assert (len(model.requests), turn["usage"]["calls"]) == (len(after), len(before) + len(after))
    assert ledger == []
    if work.ANSWER in after:
        assert "I left the receipt out." in model.requests[after.index(work.ANSWER)]

    receipts = ["R-1", "R-2"] if name == "after-a-tool-call-of-the-retry" else ["R-1"]
    texts = [message.text for message in result["messages"] if message.text]
    assert texts == ["Refund order A1.", *receipts, work.ANSWER]


@pytest.fixture
def lesson_store(home):
    with closing(sqlite3.connect(home / "reflexion.sqlite")) as connection:
        restore("lesson-store.sql.gz", connection)


def test_a_lesson_store_lists_what_it_held(cli, lesson_store):
    released = json.loads((RELEASE / "lesson-store.json").read_text())
    listed = cli("lessons", "list", "--json", "--lessons", "sums").json()
    assert [{key: lesson[key] for key in released[0]} for lesson in listed] == released


def test_a_lesson_store_advises_a_new_run_and_counts_its_use(cli, provider, lesson_store):
    lesson = work.LESSONS["What is six times seven?"]
    provider.replies = ["Answer: 42", "none"]
    question = ["ask", "When in doubt, what is six times seven?", "--expect", 42]
    assert cli(*question, "--lessons", "sums", "--withhold", 0, *provider.flags).status == 0
    assert lesson in provider.requests[0]
    assert "When in doubt, guess." not in provider.requests[0]
    uses = {
        each["text"]: each["uses"] for each in cli("lessons", "list", "--json", "--lessons", "sums").json()
    }
    assert uses[lesson] == 2

"""Each limit in docs/security.md refuses its input by name, before any model call."""

import gzip
from pathlib import Path

import pytest

from reflexion_graph import create_reflexion_agent
from reflexion_graph.tasks.questions import reading
from reflexion_graph.validation import results


def of_size(name, size):
    with Path(name).open("wb") as file:
        file.truncate(size)
    return name


def holding(name, content):
    Path(name).write_bytes(content)
    return name


def tasks(count=1):
    return holding("tasks.csv", b"question,answer\n" + b"Why?,42\n" * count)


def project(size):
    of_size("data.bin", size)
    return holding("a.py", b"x = 1\n")


PAST_A_LIMIT = {
    "prompt": (lambda: ["ask", "x" * 1_000_001], "1,000,000"),
    "specification": (lambda: ["code", of_size("spec.md", 1_000_001)], "1,000,000"),
    "tests": (lambda: ["code", "Write f.", "--tests", of_size("tests.py", 1_000_001)], "1,000,000"),
    "trials": (lambda: ["ask", "Why?", "--max-trials", 1001], "1,000"),
    "criteria": (lambda: ["write", "A poem", "--rubric", "\n".join(f"Says {n}" for n in range(101))], "100"),
    "document": (lambda: ["ask", "Why?", "--docs", of_size("a.txt", 100_000_001)], "100,000,000"),
    "task file": (lambda: ["bench", of_size("tasks.csv", 200_000_001), "--out", "out"], "200,000,000"),
    "unpacked task file": (
        lambda: ["bench", holding("tasks.csv.gz", gzip.compress(b" " * 10**6) * 201), "--out", "out"],
        "200,000,000",
    ),
    "tasks": (lambda: ["bench", tasks(100_001), "--out", "out"], "100,000"),
    "repeats": (lambda: ["bench", tasks(), "--repeats", 10**9, "--out", "out"], "10,000"),
    "files to edit": (lambda: ["fix", holding("a.py", b"#" * 400_001), "--check", "false"], "400,000"),
    "project": (lambda: ["fix", project(3 << 30), "--check", "false"], "2 GB"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_an_input_past_its_limit_is_refused(cli, provider, name):
    arguments, limit = PAST_A_LIMIT[name]
    done = cli(*arguments(), *provider.flags)
    assert (done.status, limit in done.err, provider.requests) == (2, True, []), done.err


def test_a_long_lesson_and_a_large_file_of_them_are_refused(cli):
    assert "400 characters" in cli("lessons", "add", " ".join(f"word{n}" for n in range(80))).err
    assert "50,000,000" in cli("lessons", "import", of_size("lessons.yaml", 50_000_001)).err


def test_too_many_documents_are_refused(cli, provider, monkeypatch):
    monkeypatch.setattr(reading, "MAX_DOCUMENTS", 3)
    done = cli("ask", "Why?", "--docs", holding("a.jsonl", b'"text"\n' * 4), *provider.flags)
    assert (done.status, "limit is 3 documents" in done.err) == (2, True)


@pytest.mark.parametrize(
    "part", [{"data": {"a": "x" * 99}}, {"reference": "x" * 99}, {"history": ["x" * 99]}]
)
def test_the_rest_of_a_task_has_a_limit_too(monkeypatch, part):
    monkeypatch.setattr(results, "MAX_JSON", 100)
    with pytest.raises(ValueError, match="the limit is 100"):
        create_reflexion_agent(evaluator=bool).invoke({"task": {"prompt": "Why?", **part}})

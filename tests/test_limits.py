"""Each limit in docs/security.md refuses its input by name, before any model call."""

import gzip
import re
from pathlib import Path

import pytest

from reflexion_graph import create_reflexion_agent
from reflexion_graph.engine.validation import results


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


def criteria(count):
    return "\n".join(f"Says {number}" for number in range(count))


def states(phrase, message):
    """Whether the message has the phrase, and not as a part of a longer number: 100 is not in 100,000."""
    return re.search(rf"(?<![\d,]){re.escape(phrase)}(?!,?\d)", message) is not None


# By name: a command whose input is just past the limit, and the words in which the error states the limit.
PAST_A_LIMIT = {
    "prompt": (lambda: ["ask", "x" * 1_000_001], "the limit is 1,000,000"),
    "specification": (lambda: ["code", of_size("spec.md", 1_000_001)], "limit of 1,000,000 bytes"),
    "tests": (
        lambda: ["code", "Write f.", "--tests", of_size("tests.py", 1_000_001)],
        "limit of 1,000,000 bytes",
    ),
    "trials": (lambda: ["ask", "Why?", "--max-trials", 1001], "at most 1,000"),
    "criteria": (lambda: ["write", "A poem", "--rubric", criteria(101)], "from 1 to 100"),
    "document": (
        lambda: ["ask", "Why?", "--docs", of_size("a.txt", 100_000_001)],
        "limit of 100,000,000 bytes",
    ),
    "documents": (
        lambda: ["ask", "Why?", "--docs", holding("a.jsonl", b'"text"\n' * 200_001)],
        "200,000 documents",
    ),
    "task file": (
        lambda: ["bench", of_size("tasks.csv", 200_000_001), "--out", "out"],
        "limit of 200,000,000 bytes",
    ),
    "unpacked task file": (
        lambda: ["bench", holding("tasks.csv.gz", gzip.compress(b" " * 10**6) * 201), "--out", "out"],
        "limit of 200,000,000 bytes",
    ),
    "tasks": (lambda: ["bench", tasks(100_001), "--out", "out"], "limit of 100,000"),
    "repeats": (lambda: ["bench", tasks(), "--repeats", 10_001, "--out", "out"], "at most 10,000"),
    "files to edit": (
        lambda: ["fix", holding("a.py", b"#" * 400_001), "--check", "false"],
        "at most 400,000 bytes",
    ),
    "project": (lambda: ["fix", project(3 << 30), "--check", "false"], "2 GB"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_an_input_past_its_limit_is_refused(cli, provider, name):
    arguments, limit = PAST_A_LIMIT[name]
    done = cli(*arguments(), *provider.flags)
    assert (done.status, provider.requests) == (2, []), done.err
    assert states(limit, done.err), done.err


@pytest.mark.parametrize("message", ["at most 1000", "at most 100,000", "at most 1,100", "at most 2100."])
def test_a_longer_number_does_not_state_the_limit(message):
    assert not states("100", message)


# By name: a command whose input is exactly at the limit, and the replies with which it passes.
AT_A_LIMIT = {
    "prompt": (["ask", "x" * 1_000_000, "--expect", 42], ["Answer: 42"]),
    "trials": (["ask", "Why?", "--expect", 42, "--max-trials", 1000], ["Answer: 42"]),
    "criteria": (
        ["write", "A poem", "--rubric", criteria(100)],
        ["A poem.", "\n".join(f"{number}. PASS: It does." for number in range(1, 101))],
    ),
}


@pytest.mark.parametrize("name", AT_A_LIMIT)
def test_an_input_at_its_limit_is_taken(cli, provider, name):
    arguments, replies = AT_A_LIMIT[name]
    provider.replies = list(replies)
    done = cli(*arguments, *provider.flags)
    assert done.status == 0, done.err[-1000:]


def test_a_lesson_may_have_400_characters_and_no_more(cli):
    lesson = " ".join(f"word{number}" for number in range(80))
    assert cli("lessons", "add", lesson[:400]).status == 0
    refused = cli("lessons", "add", lesson[:401])
    assert (refused.status, states("400 characters", refused.err)) == (2, True)


def test_a_large_file_of_lessons_is_refused(cli):
    refused = cli("lessons", "import", of_size("lessons.yaml", 50_000_001))
    assert (refused.status, states("limit of 50,000,000 bytes", refused.err)) == (2, True)


@pytest.mark.parametrize(
    "part", [{"data": {"a": "x" * 99}}, {"reference": "x" * 99}, {"history": ["x" * 99]}]
)
def test_the_rest_of_a_task_has_a_limit_too(monkeypatch, part):
    assert results.MAX_JSON == 300_000_000
    monkeypatch.setattr(results, "MAX_JSON", 100)  # To pass the real one would take a gigabyte of memory.
    with pytest.raises(ValueError, match=r"the limit is 100(?!,?\d)"):
        create_reflexion_agent(evaluator=bool).invoke({"task": {"prompt": "Why?", **part}})

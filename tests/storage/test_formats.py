"""What earlier releases stored still opens."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from cli_runs import newest_run
from conftest import ROOT

FIXTURES = ROOT / "tests/formats"


@pytest.fixture
def version_1(home):
    with sqlite3.connect(home / "reflexion.sqlite") as connection:
        connection.executescript((FIXTURES / "1/home.sql").read_text())
    yield connection
    connection.close()


def test_runs_and_lessons_of_format_1_open_whole(cli, provider, version_1):
    paused, passed = cli("runs", "list", "--json").json()
    assert (paused["status"], passed["status"]) == ("paused", "passed")
    assert [
        trial["answer"] for trial in cli("runs", "show", passed["run_id"], "--json").json()["trials"]
    ] == ["41", "42"]
    provider.replies = ["42", "none"]
    resumed = cli("runs", "resume", paused["run_id"], "--json", *provider.flags).json()
    assert (resumed["status"], resumed["reflections"]) == ("passed", ["Think harder next time."])
    assert [(row["text"], row["uses"]) for row in cli("lessons", "list", "--json").json()] == [
        ("When counting, go slowly.", 1)
    ]
    assert cli("lessons", "import", FIXTURES / "1/lessons.yaml", "--lessons", "new").status == 0


def test_a_search_of_format_1_resumes_inside_an_expansion(cli, provider, home):
    with closing(sqlite3.connect(home / "reflexion.sqlite")) as connection:
        connection.executescript((FIXTURES / "1/search.sql").read_text())
    provider.replies = ["42"]
    resumed = cli("runs", "resume", newest_run(cli), "--json", *provider.flags).json()
    assert [(trial["answer"], trial["parent"]) for trial in resumed["trials"]] == [("41", 0), ("42", 1)]
    assert "Count them again." in provider.requests[0]


def test_benchmark_results_of_format_1_open_whole(cli, tmp_path):
    shutil.copytree(FIXTURES / "1/bench", tmp_path / "out")
    assert cli("export", "out", "--format", "preference", "-o", "data.jsonl", "--json").json()["train"] == 1
    (tmp_path / "out/settings.json").write_text('{"format": 2}')
    assert "newer" in cli("export", "out", "--format", "sft", "-o", "other.jsonl").err


@pytest.mark.parametrize(("key", "field"), [("format", "version"), ("texts", "format")])
def test_a_store_from_a_newer_version_is_refused(cli, version_1, key, field):
    with version_1:
        version_1.execute("UPDATE store SET value = ? WHERE key = ?", (json.dumps({field: 2}).encode(), key))
    before = list(version_1.iterdump())
    done = cli("lessons", "add", "When in doubt, upgrade.")
    assert (done.status, "newer" in done.err, list(version_1.iterdump())) == (3, True, before)

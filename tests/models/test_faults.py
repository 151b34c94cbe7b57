import ctypes
import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from conftest import ROOT, need
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.sqlite.base import MIGRATIONS
from servers import LangSmith, failure, postgres, postgres_programs, wait_until

from reflexion_graph import create_reflexion_agent
from reflexion_graph.models import load_model

COMMAND = [sys.executable, "-m", "reflexion_graph.cli"]
ASK = ["ask", "Six sevens?", "--expect", "42"]
FIXTURES = ROOT / "tests/formats"


def run_id(cli, *flags):
    return cli("runs", "list", "--json", *flags).json()[0]["run_id"]


@pytest.mark.parametrize("hiccup", [failure(429, headers={"Retry-After": "0.1"}), failure(500)])
def test_a_hiccup_is_retried_and_counted_once(cli, provider, hiccup):
    provider.replies = [hiccup, hiccup, "42"]
    assert (cli(*ASK, "--json", *provider.flags).json()["usage"]["calls"], len(provider.requests)) == (1, 3)


@pytest.mark.parametrize(
    ("fault", "requests", "message"),
    [
        (failure(500), 3, "answered with an error"),
        (failure(404, "no such model"), 1, "does not know the model"),
        (
            failure(
                400,
                "context_length_exceeded: the maximum context length is 8",
                code="context_length_exceeded",
            ),
            1,
            "prompt too long",
        ),
        (lambda handler: handler.send(b'{"choices": ['), 1, "not JSON"),
        ("hang", 3, "did not answer in time"),
    ],
)
def test_a_lasting_fault_is_named_and_the_run_resumes(cli, provider, monkeypatch, fault, requests, message):
    if fault == "hang":
        fault = provider.hang
        monkeypatch.setenv("REFLEXION_REQUEST_TIMEOUT", "1")
    provider.replies = lambda request: fault
    done = cli(*ASK, *provider.flags)
    assert (done.status, len(provider.requests), message in done.err) == (3, requests, True), done.err
    provider.replies = ["42"]
    assert cli("runs", "resume", run_id(cli)).out == "42\n"


def test_half_a_stream_is_a_fault_and_never_an_answer(provider):
    half = json.dumps({"id": "1", "choices": [{"index": 0, "delta": {"role": "assistant", "content": "4"}}]})
    provider.replies = [
        lambda handler: handler.send(f"data: {half}\n\n".encode(), kind="text/event-stream"),
        "42",
    ]
    agent = create_reflexion_agent(
        load_model("any", provider.url), evaluator=bool, checkpointer=InMemorySaver()
    )
    thread = {"configurable": {"thread_id": "1"}}
    with pytest.raises(Exception, match="stream"):
        list(agent.stream({"task": "x"}, thread, stream_mode="messages"))
    assert agent.invoke(None, thread)["answer"] == "42"


def test_a_key_that_a_provider_repeats_is_in_no_output_checkpoint_or_trace(provider, home):
    key = "sk-0123456789abcdef"
    provider.replies = [failure(401, f"Incorrect API key provided: {key}")]
    with LangSmith() as langsmith:
        environment = (
            os.environ | langsmith.environment | {"OPENAI_API_KEY": key, "LANGSMITH_TRACING": "true"}
        )
        done = subprocess.run([*COMMAND, *ASK, *provider.flags], env=environment, capture_output=True)
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    for place in (done.stderr, stored, langsmith.received):
        assert (b"Incorrect API key" in place, key.encode() in place) == (True, False)


def test_a_full_disk_is_a_fault_and_the_run_resumes(cli, provider):
    provider.replies = lambda request: (
        "Count them again." if "You study" in request else "42" if "again" in request else "x " * 400_000
    )

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    done = subprocess.run(
        [*COMMAND, *ASK, *provider.flags], capture_output=True, text=True, preexec_fn=small_disk
    )
    assert (done.returncode, "disk" in done.stderr, "Traceback" in done.stderr) == (3, True, False), (
        done.stderr[-2000:]
    )
    assert cli("runs", "resume", run_id(cli)).out == "42\n"


def test_a_damaged_database_or_an_unusable_folder_is_named_and_left_alone(cli, provider, home, monkeypatch):
    (file := home / "reflexion.sqlite").write_bytes(b"not a database" * 100)
    for folder in (home, file):
        monkeypatch.setenv("REFLEXION_HOME", str(folder))
        done = cli(*ASK, *provider.flags)
        assert (done.status, f"{folder}/reflexion.sqlite cannot be opened" in done.err) == (3, True)
    assert (file.read_bytes(), provider.requests) == (b"not a database" * 100, [])


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (ASK, 3),
        (["write", "A poem", "--rubric", "Is short", "-o", "locked/poem.txt"], 2),
        (["bench", "tasks.csv", "--out", "locked"], 2),
        (["bench", "tasks.csv", "--out", "locked/new"], 2),
    ],
)
def test_a_read_only_folder_is_named_before_any_call(cli, provider, tmp_path, monkeypatch, arguments, status):
    def obey_modes():
        if os.geteuid() == 0:
            ctypes.CDLL(None).prctl(24, 1)  # PR_CAPBSET_DROP, CAP_DAC_OVERRIDE

    (tmp_path / "tasks.csv").write_text("question,answer\nSix sevens?,42\n")
    monkeypatch.setenv("REFLEXION_HOME", str(locked := tmp_path / "locked"))
    assert cli("runs", "list").status == 0
    before = {path: path.is_file() and path.read_bytes() for path in locked.rglob("*")}
    for path in (*before, locked):
        path.chmod(0o555)
    done = subprocess.run(
        [*COMMAND, *arguments, *provider.flags], capture_output=True, text=True, preexec_fn=obey_modes
    )
    assert (done.returncode, "locked" in done.stderr, done.stderr.count("\n")) == (status, True, 1), (
        done.stderr
    )
    assert {path: path.is_file() and path.read_bytes() for path in locked.rglob("*")} == before
    assert provider.requests == []


@pytest.mark.parametrize("applied", range(1, len(MIGRATIONS) + 1))
def test_a_kill_while_the_database_is_first_made_leaves_it_usable(cli, home, applied):
    with closing(sqlite3.connect(home / "reflexion.sqlite", isolation_level=None)) as connection:
        connection.executescript("".join(MIGRATIONS[:applied]) + "CREATE TABLE store_migrations (v INTEGER);")
        connection.executemany("INSERT INTO store_migrations VALUES (?)", [[v] for v in range(applied - 1)])
    assert cli("lessons", "add", "When counting, go slowly.").status == 0
    assert "go slowly" in cli("lessons", "list").out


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
    resumed = cli("runs", "resume", run_id(cli), "--json", *provider.flags).json()
    assert [(trial["answer"], trial["parent"]) for trial in resumed["trials"]] == [("41", 0), ("42", 1)]
    assert "Count them again." in provider.requests[0]


def test_benchmark_results_of_format_1_open_whole(cli, tmp_path):
    shutil.copytree(FIXTURES / "1/bench", tmp_path / "out")
    assert cli("export", "out", "--format", "preference", "-o", "data.jsonl", "--json").json()["train"] == 1
    (tmp_path / "out/settings.json").write_text('{"format": 2}')
    assert "newer" in cli("export", "out", "--format", "sft", "-o", "data.jsonl").err


@pytest.mark.parametrize(("key", "field"), [("format", "version"), ("texts", "format")])
def test_a_store_from_a_newer_version_is_refused(cli, version_1, key, field):
    with version_1:
        version_1.execute("UPDATE store SET value = ? WHERE key = ?", (json.dumps({field: 2}).encode(), key))
    before = list(version_1.iterdump())
    done = cli("lessons", "add", "When in doubt, upgrade.")
    assert (done.status, "newer" in done.err, list(version_1.iterdump())) == (3, True, before)


def test_runs_and_lessons_live_in_postgres_and_one_process_at_a_time_has_a_run(
    cli, provider, home, monkeypatch
):
    need(postgres_programs(), "Postgres")
    provider.replies = ["41", "Count them again.", provider.hang, "42", "When counting, go slowly."]
    with postgres() as url:
        with subprocess.Popen([*COMMAND, *ASK, "--lessons", "--database", url, *provider.flags]) as process:
            wait_until(lambda: len(provider.requests) == 3)
            monkeypatch.setenv("REFLEXION_DATABASE", url)
            assert "another process" in cli("runs", "resume", run_id(cli)).err
            process.kill()
        wait_until(lambda: cli("runs", "list", "--json").json()[0]["status"] == "interrupted")
        assert cli("runs", "resume", run_id(cli), "--json").json()["usage"]["calls"] == 4
        assert "go slowly" in cli("lessons", "list").out
        assert cli("runs", "delete", run_id(cli)).status == 0
    down = cli("runs", "list")
    assert (down.status, "Postgres" in down.err, "pa55word" in down.err, list(home.iterdir())) == (
        3,
        True,
        False,
        [],
    )

"""SQLite and Postgres, and their faults."""

import asyncio
import ctypes
import os
import resource
import sqlite3
import subprocess
from contextlib import closing

import pytest
from cli_runs import ASK, COMMAND, newest_run
from conftest import need
from langgraph.store.sqlite.base import MIGRATIONS
from servers import postgres, postgres_programs, wait_until

from reflexion_graph.engine.storage.opening import open_database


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
    assert cli("runs", "resume", newest_run(cli)).out == "42\n"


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


def test_runs_and_lessons_live_in_postgres_and_one_process_at_a_time_has_a_run(
    cli, provider, home, monkeypatch
):
    need(postgres_programs(), "Postgres")
    provider.replies = ["41", "Count them again.", provider.hang, "42", "When counting, go slowly."]
    with postgres() as url:
        with subprocess.Popen([*COMMAND, *ASK, "--lessons", "--database", url, *provider.flags]) as process:
            wait_until(lambda: len(provider.requests) == 3)
            monkeypatch.setenv("REFLEXION_DATABASE", url)
            assert "another process" in cli("runs", "resume", newest_run(cli)).err
            process.kill()
        wait_until(lambda: cli("runs", "list", "--json").json()[0]["status"] == "interrupted")
        assert cli("runs", "resume", newest_run(cli), "--json").json()["usage"]["calls"] == 4
        assert "go slowly" in cli("lessons", "list").out
        assert cli("runs", "delete", newest_run(cli)).status == 0
    down = cli("runs", "list")
    assert (down.status, "Postgres" in down.err, "pa55word" in down.err, list(home.iterdir())) == (
        3,
        True,
        False,
        [],
    )


def test_a_closed_database_leaves_no_task_running():
    async def tasks_left():
        async with open_database():
            pass
        return asyncio.all_tasks() - {asyncio.current_task()}

    assert asyncio.run(tasks_left()) == set()

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from formats.paused_runs import CASES, agent_for, thread
from langgraph.types import Command

RELEASE = Path(__file__).parent / "1"


def load(name, connection):
    connection.executescript(gzip.decompress((RELEASE / name).read_bytes()).decode())


@pytest.mark.parametrize("name", CASES)
def test_a_run_that_stopped_inside_a_role_resumes_and_repeats_no_call(name):
    _, before, after = CASES[name]
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        load("paused.sql.gz", connection)
        given = Command(resume="yes") if name == "human" else None
        result = agent_for(name, after, connection).invoke(given, thread(name))
    assert result["status"] == "passed"
    assert result["usage"]["calls"] == len(before) + len(after)


@pytest.mark.parametrize(
    ("command", "replies"),
    [("code", ["def one(): return 1"]), ("ask", ["Answer: 1932"]), ("write", ["Short."])],
)
def test_a_paused_command_resumes(cli, provider, home, command, replies):
    with closing(sqlite3.connect(home / "reflexion.sqlite")) as connection:
        load("commands.sql.gz", connection)
    (run,) = [each for each in cli("runs", "list", "--json").json() if each["command"] == command]
    provider.replies = replies
    result = cli("runs", "resume", run["run_id"], "--json", *provider.flags).json()
    assert [trial["passed"] for trial in result["trials"]] == [False, True]
    assert "I missed the point." in provider.requests[0]

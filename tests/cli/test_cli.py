import io
import os
import re
import signal
import subprocess
import sys

import pytest
from conftest import overridden
from servers import failure, free_port, wait_until

RIGHT, WRONG = "def add(a, b):\n    return a + b", "def add(a, b):\n    return a - b"
REFLECTION = "I subtracted where I should add."
COMMAND = [sys.executable, "-m", "reflexion_graph.cli"]


@pytest.fixture
def job(provider, tmp_path):
    (tmp_path / "tests.py").write_text("assert add(1, 2) == 3\n")
    provider.replies = [WRONG, REFLECTION, RIGHT]
    return ["code", "Write add(a, b).", "--tests", str(tmp_path / "tests.py"), *provider.flags]


def only_run(cli):
    (run,) = cli("runs", "list", "--json").json()
    return run


def test_a_second_trial_takes_three_calls_and_only_the_answer_is_on_standard_output(
    cli, job, provider, tmp_path
):
    done = cli(*job, "-o", "add.py")
    assert (done.status, done.out, len(provider.requests)) == (0, f"{RIGHT}\n", 3)
    assert (tmp_path / "add.py").read_text() == done.out
    assert REFLECTION in provider.requests[2]
    shown = [
        done.err.index(text)
        for text in ("Trial 1", "a - b", "expected 3, got -1", REFLECTION, "Trial 2", "passed: trial 2")
    ]
    assert shown == sorted(shown)


def test_a_run_that_never_passes_exits_with_1(cli, job):
    done = cli(*job, "--max-trials", 1, "--json")
    assert (done.status, done.json()["status"]) == (1, "out_of_trials")
    assert set(done.json()) == {"run_id", "answer", "details", "status", "reflections", "trials", "usage"}


def test_without_tests_the_model_writes_them_and_the_server_names_its_model(cli, provider):
    provider.replies = [RIGHT, "assert add(1, 1) == 2"]
    done = cli("code", "Write add(a, b).", "--base-url", provider.url)
    assert (done.status, provider.bodies[0]["model"]) == (0, "stand-in")
    assert "self-written" in done.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_files_are_read_as_people_save_them(cli, provider, tmp_path, encoding):
    (tmp_path / "spec.md").write_bytes("Écris add.\r\n".encode(encoding))
    (tmp_path / "t.py").write_bytes("assert add('caf', 'é') == 'caf\\xe9'\r\n".encode(encoding))
    provider.replies = [RIGHT]
    assert cli("code", "spec.md", "--tests", "t.py", *provider.flags).status == 0
    assert "Écris add.\n" in provider.requests[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["spec.md"], "spec.md: No such file"),
        ([" "], "task is empty"),
        (["Add.", "--tests", "none.py"], "none.py: No such file"),
        (["Add.", "--tests", "empty.py"], "empty.py: there are no tests"),
        (["Add.", "-o", "no/folder.py"], "cannot be written"),
        (["empty.py", "-o", "empty.py"], "would be overwritten"),
        (["Add.", "--language", "cobol"], "Choose from: python, rust"),
    ],
)
def test_bad_input_is_one_line_before_any_model_call(cli, provider, tmp_path, arguments, message):
    (tmp_path / "empty.py").touch()
    done = cli("code", *arguments, *provider.flags)
    assert (done.status, done.err.count("\n"), provider.requests) == (2, 1, [])
    assert message in done.err


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("openai:any", "Set OPENAI_API_KEY"),
        ("nonsense", "PROVIDER:MODEL"),
        ("no:such", "PROVIDER:MODEL"),
        ("cohere:any", "langchain-cohere"),
    ],
)
def test_a_model_that_cannot_be_used_is_one_line_with_the_next_step(cli, model, message):
    done = cli("code", "Add.", "--model", model)
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert message in done.err


def test_a_dead_server_is_an_error_and_the_run_resumes_on_another(cli, job, provider):
    dead = f"http://127.0.0.1:{free_port()}"
    done = cli(*overridden(job, ["--base-url", f"{dead}/v1"]))
    run_id = only_run(cli)["run_id"]
    assert done.status == 3
    assert all(
        text in done.err.splitlines()[-1]
        for text in (dead, "cannot be reached", f"reflexion runs resume {run_id}")
    )
    assert cli("runs", "resume", run_id, "--base-url", provider.url).status == 0


def test_after_an_outage_no_finished_call_is_repeated(cli, job, provider):
    provider.replies[2:2] = [failure(500)] * 3
    assert cli(*job).status == 3
    assert only_run(cli)["status"] == "interrupted"
    done = cli("runs", "resume", only_run(cli)["run_id"], "--json")
    assert (done.status, done.json()["usage"]["calls"], len(provider.requests)) == (0, 3, 6)


@pytest.mark.parametrize(("kill", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_after_a_kill_no_finished_call_is_repeated(cli, job, provider, kill, status):
    provider.replies.insert(2, provider.hang)
    default = "import signal, sys; signal.signal(2, signal.default_int_handler); from reflexion_graph.cli import main"
    with subprocess.Popen(
        [sys.executable, "-c", f"{default}; sys.exit(main())", *job], stderr=subprocess.PIPE, text=True
    ) as process:
        wait_until(lambda: len(provider.requests) == 3)
        run = only_run(cli)
        second = cli("runs", "resume", run["run_id"])
        process.send_signal(kill)
        errors = process.communicate(timeout=30)[1]
    assert (run["status"], second.status, "another process" in second.err) == ("running", 3, True)
    assert (process.returncode, "Traceback" in errors) == (status, False)
    assert ("runs resume" in errors) == (kill == signal.SIGINT)
    strict = os.environ | {"LANGGRAPH_STRICT_MSGPACK": "true", "PYTHONWARNINGS": "error::UserWarning"}
    done = subprocess.run(
        [*COMMAND, "runs", "resume", run["run_id"]], capture_output=True, text=True, env=strict
    )
    assert (done.returncode, done.stdout, len(provider.requests)) == (0, f"{RIGHT}\n", 4)
    assert "serializ" not in done.stderr.lower()


def test_a_paused_run_can_be_read_edited_resumed_and_deleted(cli, job, provider, tmp_path):
    paused = cli(*job, "--pause", "--json", "-o", "add.py")
    run_id = paused.json()["run_id"]
    assert (paused.status, only_run(cli)["status"]) == (4, "paused")
    assert REFLECTION in cli("runs", "show", run_id).out
    assert cli("runs", "resume", run_id, "--reflection", "Use plus.").status == 0
    assert ("Use plus." in provider.requests[2], REFLECTION in provider.requests[2]) == (True, False)
    shown = cli("runs", "show", run_id, "--json").json()
    assert (shown["status"], shown["reflections"], shown["trials"][0]["reflection"]) == (
        "passed",
        ["Use plus."],
        "Use plus.",
    )

    (tmp_path / "add.py").write_text("edited since")
    assert cli("runs", "resume", run_id).out == f"{RIGHT}\n"
    assert (tmp_path / "add.py").read_text() == "edited since"
    assert cli("runs", "resume", run_id, "--reflection", "Too late.").status == 2
    assert run_id in cli("runs", "list").out
    assert cli("runs", "delete", run_id).status == 0
    assert (cli("runs", "list", "--json").json(), cli("runs", "show", run_id).status) == ([], 2)


def test_a_models_text_cannot_steer_the_terminal(cli, job, provider):
    provider.replies[1] = "Try [bold]this[/red] \x1b]0;title\x07 way."
    done = cli(*job, "--json")
    for text in (done.err, cli("runs", "show", done.json()["run_id"]).out):
        assert r"Try [bold]this[/red] \x1b]0;title\x07 way." in text


def test_every_argument_has_help(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    commands = [[]]
    for command in commands:
        text = cli(*command, "--help").out.partition("\n\n")[2]
        text = re.sub(r"\n {5,}", "  ", text)  # The help of a long name starts on the next line.
        for indent, name, description in re.findall(r"(?m)^( +)(-\S+(?: \S+)*|\S+)(?:  +(.+))?$", text):
            if len(indent) == 4:
                commands.append([*command, name])
            is_heading = f"  {name}\n    " in text  # Of a list of commands.
            assert description or is_heading, (command, name)
    assert len(commands) > 20


def test_a_question_can_come_from_standard_input(cli, provider, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Six sevens?")))
    provider.replies = ["42"]
    assert cli("ask", "-", "--expect", "42", *provider.flags).out == "42\n"
    assert "Six sevens?" in provider.requests[0]


def test_help_and_the_package_import_nothing_heavy():
    code = "import sys, reflexion_graph.cli as c\ntry: c.main(['--help'])\nfinally: print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"langgraph", "langchain_core", "rich", "scipy", "mistralrs"} & set(loaded)

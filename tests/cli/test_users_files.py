import argparse
import fcntl
import json
import os
from pathlib import Path

import pytest

import reflexion_graph as rg
from reflexion_graph.cli import build_parser
from reflexion_graph.experiments.learn.files import examples_name, write_playbook
from reflexion_graph.testing import ScriptedModel

MINE = "prompt,answer,note\nWhat I typed,,by hand, with a stray comma\n"
WRITERS = {
    "tasks": ["export", "runs.jsonl", "--format", "tasks"],
    "labels": ["export", "runs.jsonl", "--format", "labels"],
    "report": ["runs", "report", "runs.jsonl"],
    "lessons": ["lessons", "export"],
    "consolidate": ["lessons", "consolidate"],
    "code": ["code", "Write add(a, b).", "--no-self-tests", "--max-trials", 1],
    "write": ["write", "A note.", "--rubric", "Is short", "--max-trials", 1],
}


def log_a_run(path="runs.jsonl"):
    agent = rg.create_reflexion_agent(actor=lambda _: "42", evaluator=lambda _: True, log=path)
    agent.invoke({"task": "Six times seven?"})


def bench(model=None):
    model = model or ScriptedModel(lambda _: "Yes.")
    rows = [{"prompt": "Is it so?", "answer": "Yes."}]
    return rg.run_benchmark(rows, out="out", model=model, strategies="single", reuse=True)


def mode(path):
    return Path(path).stat().st_mode & 0o777


@pytest.fixture(autouse=True)
def usual_umask(cli):
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("name", WRITERS)
def test_an_existing_file_is_replaced_only_with_force_and_keeps_its_mode(cli, provider, name):
    log_a_run()
    (mine := Path("mine.csv")).write_text(MINE)
    provider.replies = ["def add(a, b):\n    return a + b"] * 9
    command = [
        *WRITERS[name],
        "-o",
        mine,
        *(provider.flags if name in ("consolidate", "code", "write") else []),
    ]
    refused = cli(*command)
    assert (refused.status, mine.read_text(), provider.requests) == (2, MINE, [])
    assert "--force" in refused.err
    cli(*command, "--force")
    assert (mine.read_text() != MINE, mode(mine)) == (True, 0o644)


def test_the_validation_file_of_training_data_is_not_emptied(cli):
    bench()
    Path("data.validation.jsonl").write_text(MINE)
    assert cli("export", "out", "--format", "sft", "-o", "data.jsonl").status == 2
    assert Path("data.validation.jsonl").read_text() == MINE


def test_a_file_that_was_written_during_a_pause_stays(cli, provider):
    Path("tests.py").write_text("assert add(1, 2) == 3\n")
    provider.replies = ["def add(a, b):\n    return 0", "I did not add.", "def add(a, b):\n    return a + b"]
    assert cli("code", "Add.", "--tests", "tests.py", "--pause", "-o", "add.py", *provider.flags).status == 4
    Path("add.py").write_text(MINE)
    done = cli("runs", "resume", "last")
    (beside,) = Path().glob("add_r*.py")
    assert (Path("add.py").read_text(), beside.read_text()) == (MINE, done.out)
    assert beside.name in done.err


def test_our_own_page_is_made_again_until_somebody_edits_it():
    for _ in range(2):
        log_a_run()
        rg.report_runs("runs.jsonl", out=(page := Path("runs.html")))
    assert "2 of 2 runs" in page.read_text()
    page.write_text(page.read_text().replace("2 of 2 runs", "All the runs"))
    with pytest.raises(ValueError, match="--force"):
        rg.report_runs("runs.jsonl", out=page)


@pytest.mark.parametrize("has_results", [False, True])
@pytest.mark.parametrize("name", ["report.html", "summary.json", "lessons.yaml", "settings.json"])
def test_a_persons_file_in_a_results_folder_is_refused_before_any_call(name, has_results):
    if has_results:
        assert bench()["settings"]["id"] == bench()["settings"]["id"]
    Path("out").mkdir(exist_ok=True)
    Path("out", name).write_text(MINE)
    for _ in range(2):
        with pytest.raises(ValueError, match="out"):
            bench(model := ScriptedModel(lambda _: "Yes."))
        assert (Path("out", name).read_text(), model.requests) == (MINE, [])


def test_a_folder_without_hashes_keeps_a_copy_of_what_is_replaced():
    bench()
    Path("out/checkpoints/written.txt").unlink()
    Path("out/summary.json").write_text(MINE)
    bench()
    assert Path("out/summary.json.1.bak").read_text() == MINE


@pytest.mark.parametrize("adopted", [True, False])
def test_edited_examples_stay_and_the_measured_ones_lie_beside_their_playbook(adopted):
    out, name = Path("out"), examples_name(adopted=adopted)
    write_playbook(out, "Old.", adopted=not adopted, examples="old\n")
    first = write_playbook(out, "Rule.", adopted=adopted, examples="first\n")
    assert write_playbook(out, "Rule.", adopted=adopted, examples="second\n") == first
    assert {path.name for path in out.glob("*.*")} == {first.name, name}
    (out / name).write_text(MINE)
    measured = write_playbook(out, "Rule.", adopted=adopted, examples="second\n")
    assert measured.with_name(name).read_text() == "second\n"
    write_playbook(out, "Other.", adopted=not adopted)
    assert ((out / name).read_text(), first.read_text()) == (MINE, "Rule.\n")


def test_files_that_hold_users_text_are_for_their_owner_only(cli):
    log_a_run()
    bench()
    write_playbook(Path("out"), "Rule.", adopted=True, examples="{}\n")
    for name in ("tasks", "labels", "report", "lessons"):
        assert cli(*WRITERS[name], "-o", f"{name}.txt").status == 0
    files = [path for path in Path().rglob("*") if path.is_file() and path.stat().st_size]
    assert {"runs.jsonl", "runs.sqlite", "results.jsonl", "report.html"} <= {path.name for path in files}
    assert [path for path in files if mode(path) != 0o600] == []


@pytest.mark.parametrize("new_file", [False, True])
@pytest.mark.parametrize(
    "rotate", [Path.unlink, lambda path: path.rename("runs.1")], ids=["removed", "moved"]
)
def test_no_record_is_lost_if_the_log_is_rotated_while_a_writer_waits(monkeypatch, rotate, new_file):
    log_a_run(log := Path("runs.jsonl"))
    lock = fcntl.flock

    def rotate_first(*arguments):
        monkeypatch.setattr(fcntl, "flock", lock)
        rotate(log)
        if new_file:
            log.touch()
        lock(*arguments)

    monkeypatch.setattr(fcntl, "flock", rotate_first)
    log_a_run(log)
    assert json.loads(log.read_text())["answer"] == "42"


@pytest.mark.parametrize(
    "arguments",
    [
        ["ask", "Why?", "--playbook", "a.md", "--playbook", "b.md"],
        ["bench", "tasks.csv", "-o", "a", "--out", "b"],
        ["runs", "report", "runs.jsonl", "--out=a.html", "-o", "b.html"],
        ["runs", "resume", "last", "--pause", "--no-pause"],
        ["code", "Add.", "--width", 3, "--width", 4],
        ["write", "A note.", "--rubric", "Is short", "--price", "m=1,2", "--price", "m=3,4"],
    ],
)
def test_a_flag_that_is_given_twice_is_refused(cli, arguments):
    done = cli(*arguments)
    assert (done.status, "was given twice" in done.err) == (2, True)


def test_no_command_has_a_flag_that_keeps_only_its_last_value():
    parsers = [build_parser()]
    for parser in parsers:
        for action in parser._actions:
            assert type(action) not in (argparse._StoreAction, argparse.BooleanOptionalAction), action
            if isinstance(action, argparse._SubParsersAction):
                parsers.extend(action.choices.values())
    assert len(parsers) > 20

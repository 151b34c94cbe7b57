import csv

import pytest
from conftest import ROOT

from reflexion_graph import create_reflexion_agent, run_benchmark
from reflexion_graph.experiments.datasets.tasks import read_tasks
from reflexion_graph.testing import ScriptedModel

FORMULA = '=HYPERLINK("http://localhost","{}")'


def rows_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def log(tmp_path):
    """20 runs, whose first attempts are formulas and fail. Only the first was given a reference."""
    agent = create_reflexion_agent(
        ScriptedModel([]),
        actor=lambda brief: (FORMULA if brief.trial == 1 else "reply {}").format(brief.task["data"]["n"]),
        evaluator=lambda submission: submission.answer.startswith("reply"),
        schedule=["retry"],
        log=tmp_path / "runs.jsonl",
    )
    for n in range(20):
        agent.invoke({"task": {"prompt": f"-{n}?", "data": {"n": n}, "reference": None if n else "zero"}})
    return tmp_path / "runs.jsonl"


@pytest.mark.parametrize("name", ["tasks.csv", "tasks.xlsx", "tasks.jsonl"])
def test_a_logs_tasks_read_back_as_they_were_and_without_its_answers(cli, log, tmp_path, name):
    done = cli("export", log, "--format", "tasks", "-o", name, "--json")
    assert done.json() == {"rows": 20, "without_answer": 19, "left_out": {}}
    exported = read_tasks(tmp_path / name, custom=True)
    assert [task.input for task in exported] == [task.input for task in read_tasks(log, custom=True)]
    assert [task.answer for task in exported] == ["zero", *[None] * 19]


def test_a_sheet_is_a_seeded_sample_that_can_be_labelled_and_audited(cli, log, tmp_path):
    def sheet(*flags):
        cli("export", log, "--format", "labels", "-o", "labels.csv", "--force", *flags)
        return rows_in(tmp_path / "labels.csv")

    assert {row["verdict"] for row in sheet("--final")} == {"pass"}
    assert sheet("--sample", 10) == sheet("--sample", 10) != sheet("--sample", 10, "--seed", 1)
    rows = sheet()
    assert (len(rows), {row["label"] for row in rows}) == (40, {""})
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "-"))]

    for row in rows[:20]:
        row["label"] = "Yes" if row["answer"].startswith("reply") else "no"
    write_rows(tmp_path / "labels.csv", rows)
    summary = cli("audit", "labels.csv", "--out", "audit", "--json").json()
    assert (summary["rows"], summary["errors"]["of"], summary["true_share"]["estimate"]) == (40, 20, 0.5)

    again = cli("export", log, "--format", "labels", "-o", "labels.csv")
    assert (again.status, "--force" in again.err) == (2, True)


def test_answers_that_were_filled_in_are_not_overwritten(cli, log, tmp_path):
    export = ["export", log, "--format", "tasks", "-o", "tasks.csv"]
    assert [cli(*export).status, cli(*export, "--force").status] == [0, 0]
    write_rows(tmp_path / "tasks.csv", [row | {"answer": "mine"} for row in rows_in(tmp_path / "tasks.csv")])
    assert cli(*export).status == 2


def test_a_first_trial_that_strategies_share_is_labelled_once(cli, tmp_path):
    run_benchmark(
        ["One?", "Two?"],
        out=tmp_path / "results",
        model=ScriptedModel(lambda request: "Yes."),
        evaluator=lambda submission: True,
        strategies="single,retry",
    )
    done = cli("export", "results", "--format", "labels", "-o", "labels.csv", "--json")
    assert done.json() == {"rows": 2, "left_out": {"duplicate": 2}}


def test_stored_runs_become_a_task_file_for_the_built_in_roles(cli, provider, tmp_path):
    provider.replies = ["Answer: 41", "Hello."]
    cli("ask", "6 * 7?", "--expect", 42, "--max-trials", 1, *provider.flags)
    cli("write", "Greet me.", "--rubric", "At most 5 words", *provider.flags)
    cli("export", "runs", "--format", "tasks", "-o", "tasks.csv")
    writing, question = read_tasks(tmp_path / "tasks.csv")
    assert (writing.given["data"], question.answer) == ({"rubric": ["At most 5 words"]}, "42")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "sft", "-o", "out.jsonl"], "never taken for the right one"),
        (["--format", "tasks", "-o", "runs.jsonl"], "would be overwritten"),
        (["--format", "tasks", "-o", "out.csv", "--sample", 5], "only for --format labels"),
    ],
)
def test_what_cannot_be_done_with_a_log_is_refused(cli, tmp_path, flags, message):
    (tmp_path / "runs.jsonl").write_bytes((ROOT / "tests/formats/log-1.jsonl").read_bytes())
    done = cli("export", "runs.jsonl", *flags)
    assert (done.status, message in " ".join(done.err.split())) == (2, True)

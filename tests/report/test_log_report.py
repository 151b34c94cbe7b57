import json

import pytest
from pages import ATTACK, Page

from reflexion_graph import create_reflexion_agent, report_runs
from reflexion_graph.testing import ScriptedModel

TASKS = ["easy"] * 4 + ["slow"] * 2 + [f"hard {n}" for n in range(3)] + [ATTACK]


class Priced(ScriptedModel):
    model_name: str = "priced"


def evaluator(submission):
    task = submission.task["prompt"]
    if task == "easy" or (task == "slow" and submission.trials):
        return True
    if task == "slow":
        return {"passed": False, "feedback": "The receipt is missing."}
    if task == ATTACK:
        return {"passed": False, "feedback": f"\x1b[2J{ATTACK}"}
    return {"passed": False, "feedback": f"Order A-{task[-1]} was not refunded."}


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "runs.jsonl"
    agent = create_reflexion_agent(
        Priced(lambda request: "Done."),
        evaluator=evaluator,
        schedule=["retry"],
        max_trials=2,
        prices={"priced": {"input": 1000, "output": 1000}},
        log=path,
    )
    for task in TASKS:
        agent.invoke({"task": task})
    return path.read_text().splitlines(keepends=True)


@pytest.fixture
def log(lines, tmp_path):
    (tmp_path / "runs.jsonl").write_text("".join(lines))
    return tmp_path / "runs.jsonl"


def rewrite(log, number, **changes):
    records = [json.loads(line) for line in log.read_text().splitlines()]
    records[number - 1] |= changes
    log.write_text("".join(json.dumps(each) + "\n" for each in records))


def test_it_says_what_fails_most_why_and_what_that_cost(log, lines):
    summary, records = report_runs(log), [json.loads(line) for line in lines]
    costs = [each["usage"]["cost"] for each in records]
    assert (summary["runs"], summary["passed"], summary["passed_at_once"]) == (10, 6, 4)
    assert summary["statuses"] == {"passed": 6, "out_of_trials": 4}
    assert summary["cost"] == pytest.approx(sum(costs))
    assert (summary["usage"]["calls"], summary["first_trials_usage"]["calls"]) == (16, 10)

    commonest = summary["failures"][0]
    assert (commonest["feedback"], commonest["count"]) == ("Order A-0 was not refunded.", 3)
    assert commonest["cost"] == pytest.approx(sum(costs[6:9]))
    assert commonest["examples"] == [each["id"] for each in records[6:9]]
    assert [(each["feedback"], each["count"]) for each in summary["rescued"]] == [
        ("The receipt is missing.", 2)
    ]


def test_the_command_prints_short_answers_or_what_python_returns(cli, log):
    done = cli("runs", "report", log)
    assert done.status == 0
    assert done.out.startswith("Passed by your evaluator: 6 of 10 runs (60%), 4 of them at the first trial.")
    assert "4 ran out of trials" in done.out
    assert "Order A-0 was not refunded." in done.out
    assert "\x1b" not in done.out
    assert cli("runs", "report", log, "--json").json() == report_runs(log)


def test_each_count_of_the_page_opens_its_runs(cli, log, tmp_path):
    rewrite(log, 1, playbook="abc")
    assert cli("runs", "report", log, "-o", "new/runs.html").status == 0
    page = Page(tmp_path / "new/runs.html")
    page.check_counts()
    opened = page.opened("Failed runs with cause 1")
    assert [task.text() for task in opened.values()] == [f"Taskhard {n}" for n in range(3)]
    assert [(row["Playbook"], row["Runs"]) for row in page.rows("playbooks")] == [("abc", "1"), ("none", "9")]
    assert not page.all("img, script")


def test_the_page_of_a_long_log_has_true_counts_and_the_latest_runs(lines, tmp_path):
    passed, failed = json.loads(lines[0]), json.loads(lines[6])
    rarer = ["colour", "size", "price", "date", "address", "name", "weight", "currency", "tax", "stock"]
    records = [passed] + [
        failed | {"trials": [trial | {"feedback": feedback} for trial in failed["trials"]]}
        for feedback in ["Nothing was refunded."] * 205 + rarer
    ]
    log = tmp_path / "runs.jsonl"
    log.write_text("".join(json.dumps(each | {"id": str(at)}) + "\n" for at, each in enumerate(records)))
    report_runs(log, out=tmp_path / "runs.html")
    page = Page(tmp_path / "runs.html")
    assert {row["Ending"]: row["Runs"] for row in page.rows("endings")} == {
        "Passed": "1",
        "Ran out of trials": "215",
    }
    assert list(page.opened("Failed runs with cause 1")) == [f"Run {number}" for number in range(7, 207)]
    assert "Rarer causes: 1 of 215 failed runs" in page.text()
    assert "The page holds 211 of the 216 runs" in page.text()


def test_an_error_is_kept_apart_from_wrong_answers(log):
    rewrite(log, 7, status="unverified", reason="TimeoutError: the judge did not answer.")
    rewrite(log, 8, status="out_of_budget", trials=[], answer=None)
    summary = report_runs(log)
    assert [each["feedback"] for each in summary["ended_early"]] == [
        "TimeoutError: the judge did not answer."
    ]
    assert summary["counts"] == {"failures": 3, "rescued": 2, "ended_early": 1}


def test_a_repeated_record_counts_once_and_a_torn_line_is_named(log, lines):
    log.write_text("".join([*lines[:3], lines[3][:80] + "\n", *lines[2:]]))
    summary = report_runs(log)
    assert (summary["runs"], summary["damaged_lines"]) == (10, [4])
    assert "line 4" in summary["warnings"][0]


def test_an_unknown_cost_is_said_and_does_not_hide_the_known_ones(log, lines):
    rewrite(log, 1, usage=json.loads(lines[0])["usage"] | {"cost": None})
    summary = report_runs(log)
    assert summary["cost"] > 0
    assert summary["warnings"] == ["The cost of 1 run is unknown, so the sums are too low."]


def test_an_empty_log_has_no_runs(cli, tmp_path):
    (tmp_path / "runs.jsonl").touch()
    assert cli("runs", "report", "runs.jsonl", "-o", "runs.html").out == "The log has no runs yet.\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["report", "missing.jsonl"], "missing.jsonl: No such file"),
        (["report", "tasks.csv"], "tasks.csv, line 1: not a record of a run"),
        (["report", "runs.jsonl", "-o", "./runs.jsonl"], "is the log itself"),
        (["report", "runs.jsonl", "-o", "."], "is a folder"),
        (["report", "runs.jsonl", "-o", "tasks.csv/runs.html"], "not a folder"),
        (["list", "runs.jsonl"], "`reflexion runs report runs.jsonl`"),
        (["show", "runs.jsonl"], "`reflexion runs report runs.jsonl`"),
    ],
)
def test_bad_input_is_named_and_leaves_the_log_alone(cli, log, lines, arguments, message):
    log.with_name("tasks.csv").write_text("question,answer\n")
    done = cli("runs", *arguments)
    assert (done.status, log.read_text()) == (2, "".join(lines))
    assert message in done.err


def test_a_record_of_the_wrong_shape_is_named(log):
    rewrite(log, 7, id="seventh", trials="none")
    with pytest.raises(ValueError, match="the record 'seventh' is not as log= writes them"):
        report_runs(log)

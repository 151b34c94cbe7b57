import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from pages import ATTACK, Page

from reflexion_graph import ReflexionMiddleware, add_feedback, create_reflexion_agent, judge, report_runs
from reflexion_graph.testing import ScriptedModel, tool_call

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
    shown = [step.prev.text() + step.text() for step in opened.values()]
    assert shown == [f"2. Userhard {n}3. AgentDone." for n in range(3)]
    assert [(row["Playbook"], row["Runs"]) for row in page.rows("playbooks")] == [
        ("playbook abc", "1"),
        ("no playbook", "9"),
    ]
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


def write_log(path, records):
    path.write_text("".join(json.dumps(each | {"id": str(at)}) + "\n" for at, each in enumerate(records)))
    return path


def failing_with(lines, feedback):
    record = json.loads(lines[6])
    return record | {"trials": [trial | {"feedback": feedback} for trial in record["trials"]]}


def counts(summary):
    return [(each["feedback"], each["count"]) for each in summary["failures"]]


@pytest.mark.parametrize(
    ("common", "rare"),
    [
        ("A refund was due, but none was paid", "No refund was due, but one was paid"),
        ("Did not call update_flights", "Did not call update_baggage"),
        ("Did not call `update_flights`", "Did not call `update_baggage`"),
    ],
)
def test_mistakes_in_nearly_the_same_words_stay_apart(lines, tmp_path, common, rare):
    log = write_log(
        tmp_path / "runs.jsonl", [failing_with(lines, each) for each in [rare] * 3 + [common] * 20]
    )
    assert counts(report_runs(log)) == [(common, 20), (rare, 3)]


@pytest.mark.parametrize("show_reference", [False, True])
def test_each_failed_criterion_of_a_judge_is_a_cause_and_a_run_can_have_several(tmp_path, show_reference):
    criteria = ["Meets rule 1", "Meets rule 2", "Is short (for an email)", "Is short (for a text)"]
    reasons = iter(f"{each} {'very ' * n}bad" for n in range(9) for each in ("1) is", "It is (so)", ":( so"))
    failed = [[0, 1, 2, 3], [0, 1, 2], [0, 1], [0]]
    verdicts = [
        "\n".join(
            f"{at + 1}. " + (f"FAIL: {next(reasons)}" if at in own else "PASS: fine") for at in range(4)
        )
        for own in failed
    ]
    checker = judge(criteria, model=ScriptedModel(verdicts), show_reference=show_reference)
    log = tmp_path / "runs.jsonl"
    agent = create_reflexion_agent(ScriptedModel(["Hi."] * 4), evaluator=checker, max_trials=1, log=log)
    for _ in failed:
        agent.invoke({"task": {"prompt": "Write.", "reference": "Hello."}})
    summary = report_runs(log, out=tmp_path / "runs.html")
    assert counts(summary) == [(f"FAIL: {each}", 4 - at) for at, each in enumerate(criteria)]
    assert summary["counts"]["failures"] == 4
    page = Page(tmp_path / "runs.html")
    assert page.text("#failures li").startswith("4 of 4 failed runs")
    assert ("It is (so) bad" in page.text("#failures")) is not show_reference


def test_many_small_groups_are_said_to_be_split_and_suggest_a_model(lines, tmp_path):
    wordings = [f"The reply is {'very ' * at}rude." for at in range(16)] * 3
    log = write_log(
        tmp_path / "runs.jsonl", [failing_with(lines, each) for each in wordings + ["Late."] * 10]
    )
    report_runs(log, out=tmp_path / "runs.html")
    page = Page(tmp_path / "runs.html")
    assert "many small groups" in page.text("#failures .warning")
    assert page.text("#next li").endswith("runs.jsonl --model MODEL.")


def month(lines, rate_on):
    """Twenty runs on each of 28 days. The playbook changes on day 15, and again on day 22."""
    chance, records = random.Random(0), []
    for at in range(28 * 20):
        day, time = at // 20 + 1, datetime(2026, 3, 1, tzinfo=UTC) + timedelta(days=at / 20)
        playbook = ("a" * 64, "first.md") if day < 15 else ("b" * 64 if day < 22 else "c" * 64, "playbook.md")
        record = json.loads(lines[0 if chance.random() < rate_on(day) else 6])
        records.append(
            record | {"time": time.isoformat(), "playbook": playbook[0], "playbook_name": playbook[1]}
        )
    return records


def test_a_fall_is_said_first_above_a_chart_with_each_playbooks_name_and_dates(lines, tmp_path):
    log = write_log(tmp_path / "runs.jsonl", month(lines, lambda day: 0.99 if day < 22 else 0.3))
    summary = report_runs(log, out=tmp_path / "runs.html")
    assert summary["text"][0].startswith("The pass rate fell from 99.3% to 31% around 2026-03-22")
    assert "from playbook.md (bbbbbbbb) to playbook.md (cccccccc)" in summary["text"][0]
    page = Page(tmp_path / "runs.html")
    assert page.text("main > .warning").startswith(summary["text"][0])
    assert [each.text() for each in page.all("#trend .span figcaption")] == [
        "first.md 2026-03-01 to 2026-03-14",
        "playbook.md (bbbbbbbb) 2026-03-15 to 2026-03-21",
        "playbook.md (cccccccc) 2026-03-22 to 2026-03-28",
    ]
    assert [each.text() for each in page.all("#trend figcaption b")] == ["Pass rate", "Cost a run"]
    assert len(page.all("#trend rect.bad")) == 7


def test_noise_is_no_change_and_a_fall_that_was_fixed_is_a_rise(lines, tmp_path):
    steady = write_log(tmp_path / "steady.jsonl", month(lines, lambda day: 0.7))
    assert report_runs(steady)["change"] is None
    fixed = write_log(tmp_path / "fixed.jsonl", month(lines, lambda day: 0.2 if 15 <= day < 22 else 0.9))
    assert report_runs(fixed)["text"][0].startswith("The pass rate rose from 2")


def test_feedback_outranks_the_evaluator_and_gives_its_own_cause(log, lines):
    add_feedback(log, json.loads(lines[0])["id"], score=0, comment="It paid twice.")
    add_feedback(log, json.loads(lines[6])["id"], score=1)
    add_feedback(log, "nobody", score=1)
    summary = report_runs(log)
    assert (summary["passed"], summary["feedback"]["false_passes"], summary["unknown_feedback"]) == (6, 1, 1)
    assert counts(summary)[:2] == [("Order A-1 was not refunded.", 2), ("It paid twice.", 1)]


def test_a_run_opens_its_whole_conversation_at_the_error_with_what_the_user_got(tmp_path):
    def refund(order: str) -> str:
        """Refund an order."""
        return "Error: the order is closed" if order == "A11" else "Refunded. " + "Details. " * 100

    replies = [each for n in range(12) for each in (tool_call("refund", order=f"A{n}"), f"Answer {n}.")]
    log = tmp_path / "runs.jsonl"
    loop = ReflexionMiddleware(
        evaluator=lambda submission: submission.answer != "Answer 11.",
        max_trials=1,
        on_failure="A person will call you.",
        log=log,
    )
    agent = create_agent(ScriptedModel(replies), [refund], middleware=[loop], checkpointer=InMemorySaver())
    for n in range(12):
        agent.invoke({"messages": [("user", f"Turn {n}.")]}, {"configurable": {"thread_id": "chat"}})
    rewrite(log, 12, trace_id="trace-17")
    assert counts(report_runs(log, out=tmp_path / "runs.html"))[-1] == (
        "refund: Error: the order is closed",
        1,
    )

    page = Page(tmp_path / "runs.html")
    page.check_counts()
    step = page.target(page.all("#failures li")[-1].css("a")[-1])
    assert step.text() == '46. Agentrefund({"order": "A11"})'
    run = step.parent.parent
    assert all(f"Turn {n}." in step.parent.text() and f'"A{n}"' in step.parent.text() for n in range(12))
    assert (
        "48. Agent: an answer that was not sentAnswer 11.What the user gotA person will call you."
        in run.text()
    )
    assert "Trace id: trace-17" in run.text()
    assert [link.text() for link in run.css(".turns a")] == [f"Run {n}" for n in range(1, 12)]


def test_the_page_has_a_bounded_size_however_long_the_runs_are(lines, tmp_path, monkeypatch):
    monkeypatch.setattr("reflexion_graph.experiments.runs.conversations.PAGE_LIMIT", 200_000)
    record = json.loads(lines[6])
    long = record | {"task": record["task"] | {"prompt": "<" * 10_000}}
    report_runs(write_log(tmp_path / "runs.jsonl", [long] * 50), out=tmp_path / "runs.html")
    assert (tmp_path / "runs.html").stat().st_size < 230_000
    assert "The page holds 4 of the 50 runs" in Page(tmp_path / "runs.html").text()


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


def test_since_leaves_out_older_runs_and_says_if_none_is_left(cli, log):
    rewrite(log, 1, time="2020-01-01T00:00:00+00:00")
    assert cli("runs", "report", log, "--since", "2021-01-01", "--json").json()["runs"] == 9
    assert report_runs(log, since="2999-01-01")["text"] == ["There are no runs since 2999-01-01 00:00 UTC."]


def test_an_empty_log_has_no_runs(cli, tmp_path):
    (tmp_path / "runs.jsonl").touch()
    assert cli("runs", "report", "runs.jsonl", "-o", "runs.html").out == "The log has no runs yet.\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["report", "missing.jsonl"], "missing.jsonl: No such file"),
        (["report", "tasks.csv"], "tasks.csv: there are no answers in it"),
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

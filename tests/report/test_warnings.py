"""A benchmark says what decided its figures, and says first if that cannot be trusted."""

import json

import pytest
from langchain_core.exceptions import ContextOverflowError
from pages import Page
from pages import no_charts as no_charts

from reflexion_graph import run_benchmark
from reflexion_graph.cli.bench_output import show_summary
from reflexion_graph.testing import ScriptedModel


@pytest.fixture
def bench(tmp_path, capfd):
    """Gives a benchmark's summary, its text in the terminal and its page."""

    def run(tasks, **arguments):
        summary = run_benchmark(tasks, out=tmp_path, **{"strategies": "single,feedback"} | arguments)
        assert summary == json.loads((tmp_path / "summary.json").read_text())
        capfd.readouterr()
        show_summary(summary)
        page = Page(tmp_path / "report.html")
        page.check_counts()
        return summary, capfd.readouterr().out, page

    return run


def test_without_a_truth_nothing_is_called_solved_and_there_is_no_audit(bench):
    summary, terminal, page = bench(["What is 1+1?"], actor=lambda brief: "banana", evaluator=lambda s: True)
    assert summary["strategies"]["single"]["audit"]["false_passes"] is None
    assert summary["truth"]["label"] == "passed by your evaluator"
    shown = " ".join(page.text(f"#{each}") for each in ("ship", "trust", "reflecting", "failures", "tasks"))
    for text in (terminal, shown, summary["recommendation"]["text"], summary["verdict"]):
        assert "passed by your evaluator" in text.lower()
        assert "solved" not in text.lower()
        assert "false pass" not in text.lower()
    assert "Not audited" in terminal
    assert "Not audited" in shown


@pytest.mark.parametrize(
    ("evaluator", "solved", "outcome"),
    [
        (lambda submission: True, 10, "go by the rows' answers"),
        (lambda submission: submission.reference is not None, 24, "go by the evaluator"),
    ],
)
def test_a_disagreement_with_the_rows_answers_is_said_first(bench, evaluator, solved, outcome):
    summary, terminal, page = bench(
        [{"question": str(n), "answer": "$227.70"} for n in range(24)],
        actor=lambda brief: "$227.70" if int(brief.task["prompt"]) < 10 else "$22770",
        evaluator=evaluator,
    )
    assert summary["strategies"]["single"]["solved"] == solved
    for text in (terminal, summary["warning"], page.text("#problem")):
        assert text.startswith(
            "The rows' answers disagree with your evaluator. Of 24 attempts that it passed, 14"
        )
        assert outcome in text
    assert len(page.opened("Verdicts that the row's answer contradicts")) == 14


def test_an_evaluator_that_passes_wrong_attempts_is_named_first_as_the_problem(bench):
    summary, terminal, page = bench(
        [str(n) for n in range(20)],
        actor=lambda brief: brief.task["prompt"],
        evaluator=lambda submission: submission.answer != "0",
        scorer=lambda submission: int(submission.answer) >= 13,
    )
    for text in (terminal, summary["warning"], page.text(".warning, .answer")):
        assert text.startswith("Your evaluator is the problem: it passed 12 of 13 wrong first attempts.")
    assert summary["recommendation"]["text"].startswith("Check your evaluator first.")
    assert "enough" not in terminal


def test_a_good_evaluator_with_one_slip_raises_no_alarm(bench):
    summary, _, page = bench(
        [str(n) for n in range(10)],
        actor=lambda brief: brief.task["prompt"],
        evaluator=lambda submission: int(submission.answer) >= 4,
        scorer=lambda submission: int(submission.answer) >= 5,
    )
    assert summary["warning"] is None
    assert list(page.opened("First trial, false passes")) == ["5"]


def test_an_evaluator_that_fails_right_attempts_gets_a_warning(bench):
    summary, _, _ = bench(
        list("abc"),
        actor=lambda brief: "x",
        evaluator=lambda s: False,
        scorer=lambda s: True,
        strategies="single",
    )
    assert summary["warning"].startswith("Your evaluator failed 3 of 3 right attempts.")


def test_it_shows_how_often_each_trial_s_passes_were_right_and_says_when_they_do_harm(bench):
    # Each task is its own script: the answers of its trials.
    scripts = ["right"] * 4 + ["bad right"] * 3 + ["bad sly"] + ["bad bad sly"] * 2 + ["bad bad right"]
    summary, terminal, page = bench(
        scripts,
        actor=lambda brief: brief.task["prompt"].split()[brief.trial - 1],
        evaluator=lambda submission: submission.answer != "bad",
        scorer=lambda submission: submission.answer == "right",
    )
    assert summary["strategies"]["feedback"]["passes_by_trial"] == [
        {"trial": 1, "right": 4, "wrong": 0},
        {"trial": 2, "right": 3, "wrong": 1},
        {"trial": 3, "right": 1, "wrong": 2},
    ]
    assert [row["Passes that were right"] for row in page.rows("audit")] == ["100%", "75%", "33%"]
    assert "these were right: 4 of 4 at trial 1, 3 of 4 at trial 2 and 1 of 3 at trial 3." in terminal
    assert "From trial 3 on, feedback added more wrong passes (2) than right ones (1)." in terminal


@pytest.mark.parametrize(("refused", "tasks"), [("a", 2), ("abc", 0)])
def test_a_task_whose_scorer_s_request_is_too_long_is_unscored_and_that_is_said(bench, refused, tasks):
    def scorer(submission):
        if submission.task["prompt"] in refused:
            raise ContextOverflowError("too long")
        return True

    summary, terminal, page = bench(
        list("abc"), actor=lambda brief: "x", evaluator=lambda s: True, scorer=scorer
    )
    figures = summary["strategies"]["single"]
    assert (figures["solved"], figures["tasks"], figures["unscored"]) == (tasks, tasks, len(refused))
    assert terminal.startswith(f"The scorer's own request was refused or too long on {len(refused)} task")
    assert len(page.opened("Left out")) == len(refused)


def test_a_baseline_that_could_not_spend_its_budget_is_not_said_to_have_spent_equally(bench):
    def reply(request):
        return "Think harder. " * 200 if "You study" in request else f"guess {len(model.requests)}"

    model = ScriptedModel(reply)
    summary, _, _ = bench(
        ["Go."], model=model, evaluator=lambda s: False, strategies="retry,reflexion", max_trials=2
    )
    ours, theirs = summary["comparisons"][0]["tokens"]
    assert theirs < ours / 2
    assert summary["verdict"].startswith("At unequal spending")
    assert (
        f"for {ours:,} against {theirs:,} tokens a task. Here retry took up to 10 trials, and still could not"
        in summary["verdict"]
    )

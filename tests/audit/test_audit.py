import json
import re
from contextlib import nullcontext

import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import ContextOverflowError
from pages import ATTACK, Page
from pydantic import BaseModel

from reflexion_graph import Evaluation, ReflexionMiddleware, audit_evaluator, create_reflexion_agent, judge
from reflexion_graph.testing import ScriptedModel

# Ten right answers and ten wrong ones. An evaluator that looks for "sure" errs on two of each.
ROWS = [
    {"prompt": f"Task {n}", "answer": f"{'sure' if n < 8 or n >= 18 else 'hm'} {n}", "label": n < 10}
    for n in range(20)
]
PRICES = {"judge": {"input": 1000, "output": 1000}}


class NamedModel(ScriptedModel):
    model_name: str = "judge"


def sounds_sure(submission):
    return "sure" in submission.answer


def judges_by_tone(request):
    return "1. PASS: it is confident" if "sure" in request else "1. FAIL: it hesitates"


def counts(summary):
    return [summary[name][key] for name in ("false_passes", "false_failures") for key in ("count", "of")]


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    return tmp_path / "labels.jsonl"


@pytest.mark.parametrize(
    ("column", "expected", "unverified"),
    [
        ("gpt4", [85, 663, 138, 814], 10),
        ("davinci003", [92, 671, 149, 816], 0),
        ("bem", [71, 671, 217, 816], 0),
    ],
)
def test_recorded_verdicts_give_the_published_counts(cli, data, column, expected, unverified):
    done = cli(
        "audit", data / "judged/nq301.jsonl", "--columns", f"verdict={column}", "--out", "out", "--json"
    )
    summary = done.json()
    assert (done.status, counts(summary), summary["unverified"]) == (0, expected, unverified)
    assert summary["true_share"]["estimate"] == pytest.approx(816 / 1487)


def as_in_openevals(*, outputs, **others):
    return {"key": "tone", "score": "sure" in outputs}


@pytest.mark.parametrize(
    "given",
    [
        lambda model: {"evaluator": sounds_sure},
        lambda model: {"evaluator": as_in_openevals},
        lambda model: {"evaluator": judge(), "model": model},
        lambda model: {"rubric": ["It is right", "At most 9 words"], "model": model},
        lambda model: {"agent": create_reflexion_agent(model, evaluator=judge())},
        lambda model: {"agent": create_agent(model, middleware=[ReflexionMiddleware(judge())])},
        lambda model: {
            "agent": create_reflexion_agent(model, evaluator=lambda s: 0.8 * sounds_sure(s), pass_score=0.7)
        },
    ],
)
def test_any_evaluator_is_audited_as_the_loop_would_call_it(tmp_path, given):
    assert counts(audit_evaluator(ROWS, out=tmp_path, **given(ScriptedModel(judges_by_tone)))) == [
        2,
        10,
        2,
        10,
    ]


def test_an_evaluator_from_openevals_gets_the_reference(tmp_path):
    from openevals.exact import exact_match

    rows = [row | {"reference": f"sure {n}"} for n, row in enumerate(ROWS)]
    assert counts(audit_evaluator(rows, out=tmp_path, evaluator=exact_match)) == [2, 10, 2, 10]


def test_an_agents_response_format_is_checked_first(tmp_path):
    class Total(BaseModel):
        amount: int

    agent = create_reflexion_agent(
        ScriptedModel([]), response_format=Total, evaluator=lambda s: s.output.amount > 0
    )
    answers = [({"amount": 5}, True), ({"amount": 6}, False), ("five", False)]
    rows = [{"prompt": "Total?", "answer": answer, "label": label} for answer, label in answers]
    assert counts(audit_evaluator(rows, out=tmp_path, agent=agent)) == [1, 2, 0, 1]


def test_setup_gives_each_verdict_its_context(tmp_path):
    summary = audit_evaluator(
        ROWS,
        out=tmp_path,
        evaluator=lambda s: int(s.context) <= 10,
        setup=lambda task: nullcontext(task["id"]),
    )
    assert counts(summary) == [0, 10, 0, 10]


def test_the_summary_says_what_follows(tmp_path):
    rows = [
        *ROWS,
        *({"prompt": f"More {n}", "answer": "sure" if n % 4 else "hm", "label": ""} for n in range(20)),
    ]
    summary = audit_evaluator(rows, out=tmp_path, evaluator=sounds_sure)
    assert "can reach about 80% right answers (49% to 94%)" in summary["conclusion"]
    # 35 wrong answers are the fewest whose interval at 20% leaves out 10%, and half of the labels are wrong.
    assert "About 50 more random labels" in summary["advice"][0]
    assert summary["true_share"]["estimate"] == pytest.approx(25 / 40 * 0.8 + 15 / 40 * 0.2)
    assert json.loads((tmp_path / "summary.json").read_text()) == summary


def test_labels_that_cannot_be_a_random_sample_get_a_warning(tmp_path):
    rows = [{"label": n < 10 if n < 20 else None, "verdict": n < 30} for n in range(60)]
    assert "drawn at random" in audit_evaluator(rows, out=tmp_path)["warnings"][0]


def test_a_missing_verdict_and_an_error_are_counted_apart_and_the_page_shows_each(tmp_path):
    def evaluator(submission):
        if submission.answer == "hm 12":
            raise ContextOverflowError("too long")
        return Evaluation(None if submission.answer == "sure 0" else sounds_sure(submission), feedback=ATTACK)

    summary = audit_evaluator([row | {"note": "A guess."} for row in ROWS], out=tmp_path, evaluator=evaluator)
    assert (counts(summary), summary["unverified"], summary["faults"]) == ([2, 9, 2, 9], 1, 1)
    page = Page(tmp_path / "report.html")
    page.check_counts()
    opened = {title: list(page.opened(title)) for title in ("False passes", "No verdict", "Errors")}
    assert opened == {"False passes": ["19", "20"], "No verdict": ["1"], "Errors": ["13"]}
    shown = page.opened("False passes")["19"].parent.text()
    assert all(text in shown for text in ("sure 18", "A guess.", ATTACK))
    assert not page.all("script, img")


def test_the_budget_stops_an_audit_and_a_resume_repeats_no_call(tmp_path):
    model = NamedModel(judges_by_tone)
    audit = {"out": tmp_path, "evaluator": judge(), "model": model, "prices": PRICES, "concurrency": 1}
    first = audit_evaluator(ROWS, **audit, cost_budget=0.5, max_false_passes=1)
    assert (first["out_of_budget"], first["gate"]["passed"]) == (True, False)
    assert 0 < first["rows"] < 20
    second = audit_evaluator(ROWS, **audit)
    assert (counts(second), second["reused"], len(model.requests)) == ([2, 10, 2, 10], first["rows"], 20)
    assert second["per_verdict"]["cost"] == pytest.approx(second["per_verdict"]["tokens"] / 1000)


def test_more_labels_cost_no_call_but_another_answer_or_evaluator_is_never_given_an_old_verdict(tmp_path):
    model = ScriptedModel(judges_by_tone)
    audit = {"out": tmp_path, "evaluator": judge(), "model": model}
    audit_evaluator([row | {"label": None} if n % 2 else row for n, row in enumerate(ROWS)], **audit)
    assert (counts(audit_evaluator(ROWS, **audit)), len(model.requests)) == ([2, 10, 2, 10], 20)
    edited = [ROWS[0] | {"answer": "hm"}, *ROWS[1:]]
    assert (counts(audit_evaluator(edited, **audit)), len(model.requests)) == ([2, 10, 3, 10], 21)
    with pytest.raises(ValueError, match="change to the evaluator"):
        audit_evaluator(ROWS, **audit | {"evaluator": judge("It is polite")})


def test_the_command_gates_on_false_passes_and_a_dry_run_calls_nothing(cli, provider, labels):
    provider.replies = judges_by_tone
    audit = ["audit", labels, "--rubric", "It is right", "--out", "out", *provider.flags]
    assert (cli(*audit, "--dry-run", "--json").json()["verdicts"], provider.requests) == (20, [])
    done = cli(*audit, "--max-false-passes", 0.1)
    assert (done.status, bool(re.search(r"False passes.* 2 of 10", done.out))) == (1, True)
    assert (cli(*audit, "--max-false-passes", 0.2).status, len(provider.requests)) == (0, 20)


def test_an_evaluator_that_gives_no_verdicts_does_not_pass_the_gate(tmp_path):
    summary = audit_evaluator(ROWS, out=tmp_path, evaluator=lambda s: Evaluation(None), max_false_passes=0.5)
    assert (summary["gate"]["passed"], summary["unverified"]) == (False, 20)
    assert "nothing is known" in summary["conclusion"]


def test_an_error_in_the_evaluator_is_no_verdict(cli, labels, tmp_path):
    (tmp_path / "mine.py").write_text("def check(submission):\n    return 1 / 0\n")
    done = cli("audit", labels, "--evaluator", "mine.py:check", "--out", "out")
    assert (done.status, "ZeroDivisionError" in done.err, (tmp_path / "out/summary.json").exists()) == (
        3,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "there is nothing to audit"),
        ({"pass_score": 0.5}, "no effect on the verdicts in a column"),
        ({"evaluator": judge()}, "needs a model"),
        ({"evaluator": sounds_sure, "rubric": "Right"}, "only one of"),
        ({"evaluator": sounds_sure, "improve": True}, "only a judge"),
        ({"evaluator": sounds_sure, "show_reference": True}, "show_reference"),
        ({"evaluator": sounds_sure, "max_false_passes": 10}, "rate from 0 to 1"),
        ({"evaluator": judge(), "methods": "rules", "model": ScriptedModel([])}, "only with --improve"),
        ({"show_reference": True, "model": ScriptedModel([])}, 'no row has a "reference"'),
    ],
)
def test_a_setting_that_cannot_work_is_refused_before_any_call(tmp_path, given, message):
    with pytest.raises(ValueError, match=message):
        audit_evaluator(ROWS, out=tmp_path / "out", **given)
    assert not (tmp_path / "out").exists()

import pytest
from pages import Page

from reflexion_graph import audit_evaluator, judge
from reflexion_graph.testing import ScriptedModel


def rows(right, wrong, false_failures=0, false_passes=0):
    verdicts = [(True, n >= false_failures) for n in range(right)] + [
        (False, n < false_passes) for n in range(wrong)
    ]
    return [
        {"prompt": f"Task {n}", "answer": f"Answer {n}", "group": n, "label": label, "verdict": verdict}
        for n, (label, verdict) in enumerate(verdicts)
    ]


def lenient_judge(out):
    evaluator = judge("It is right.", model=ScriptedModel(lambda _: "1. PASS: it looks fine"))
    return audit_evaluator(rows(39, 20), evaluator=evaluator, out=out)


def test_a_judge_that_passes_every_wrong_answer_cannot_be_trusted(tmp_path):
    summary, page = lenient_judge(tmp_path), Page(tmp_path / "report.html")
    assert summary["conclusion"].startswith(
        "This evaluator cannot be trusted: it passes 20 of 20 wrong answers."
    )
    assert page.text(".answer") == summary["conclusion"]
    assert "can reach" not in page.text()
    assert "--improve" in page.text("#next") == summary["next_step"]


@pytest.mark.parametrize(
    ("counts", "conclusion", "step"),
    [
        (
            (40, 40, 1, 0),
            "the evaluator can be trusted: it passes 0 of 40 wrong answers",
            "use the evaluator",
        ),
        ((10, 10, 0, 0), "not yet clear whether this evaluator can be trusted", "label more answers"),
        ((40, 40, 0, 12), "cannot be trusted: it passes 12 of 40 wrong answers", "read the disagreements"),
        ((40, 40, 30, 0), "cannot be trusted: it fails 30 of 40 right answers", "read the disagreements"),
        ((40, 40, 40, 0), "cannot be trusted. It passed no labelled answer", "read the disagreements"),
        ((2, 40, 1, 0), "not yet clear whether this evaluator can be trusted", "label more answers"),
    ],
)
def test_the_conclusion_says_whether_to_trust_the_evaluator_and_what_to_do(
    tmp_path, counts, conclusion, step
):
    summary = audit_evaluator(rows(*counts), out=tmp_path)
    assert conclusion in summary["conclusion"]
    assert summary["next_step"].startswith(f"Next, {step}")


def test_a_disagreement_shows_the_turns_before_its_request(tmp_path):
    history = [{"role": "user", "content": "I paid twice."}, {"role": "assistant", "content": "I am sorry."}]
    audit_evaluator([row | {"history": history} for row in rows(1, 1, false_passes=1)], out=tmp_path)
    assert "user: I paid twice. assistant: I am sorry." in Page(tmp_path / "report.html").text(".case")

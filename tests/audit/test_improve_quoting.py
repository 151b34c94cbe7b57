"""What `--improve` may put into a judge's playbook. The judge is scripted."""

import pytest

from reflexion_graph import Playbook, audit_evaluator, judge
from reflexion_graph.experiments.datasets.saving import ORIGIN
from reflexion_graph.testing import ScriptedModel

ROLES = ("user", "assistant", "user")
EXPORTED = [
    {"prompt": f"Customer question {n}", "answer": f"Reply {n}", "label": n % 2, ORIGIN: "runs.jsonl"}
    for n in range(16)
]


def improve(out, **given):
    model = ScriptedModel(lambda request: "1. PASS: fine" if "<answer>" in request else "Be strict.")
    return audit_evaluator(EXPORTED, out=out, model=model, improve=True, rounds=1, **given)


@pytest.mark.parametrize("quote_runs", [False, True])
def test_an_exported_sheet_is_quoted_only_on_request(quote_runs, tmp_path):
    candidates = improve(tmp_path, quote_runs=quote_runs)["candidates"]
    assert len(candidates) > 1
    assert any("Customer question" in each["text"] for each in candidates) == quote_runs


def test_examples_alone_are_refused_for_an_exported_sheet(tmp_path):
    with pytest.raises(ValueError, match="pass --quote-runs"):
        improve(tmp_path, methods="examples")


def test_a_judge_that_retrieves_examples_is_not_improved_without_them(tmp_path):
    playbook = Playbook("Be fair.", examples=[{"prompt": "A question", "answer": "PASS"}])
    with pytest.raises(ValueError, match="also has examples"):
        improve(tmp_path, evaluator=judge(playbook=playbook))


def test_a_conversation_is_shown_whole_to_the_reflector_and_in_an_example(tmp_path):
    def conversation(n):
        said = ["I am allergic to nuts." if n % 2 == 0 else "I eat anything.", "Noted.", "Which cake?"]
        return [{"role": role, "content": text} for role, text in zip(ROLES, said, strict=True)]

    rows = [
        {"messages": conversation(n), "answer": f"The walnut one, {chr(97 + n)}.", "label": n % 2, "group": n}
        for n in range(16)
    ]
    model = ScriptedModel(lambda request: "1. PASS: fine" if "<answer>" in request else "Be strict.")
    summary = audit_evaluator(rows, out=tmp_path, model=model, improve=True, rounds=1, quote_runs=True)
    written_from = next(each for each in model.requests if "playbook: short rules" in each)
    examples = next(each["text"] for each in summary["candidates"] if each["method"] == "examples")
    for text in (written_from, examples):
        assert "allergic to nuts" in text and "Which cake?" in text and "The walnut one" in text

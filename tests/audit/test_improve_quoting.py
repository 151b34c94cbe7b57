"""What `--improve` may put into a judge's playbook. The judge is scripted."""

import pytest

from reflexion_graph import Playbook, audit_evaluator, judge
from reflexion_graph.experiments.datasets.saving import ORIGIN
from reflexion_graph.testing import ScriptedModel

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

"""The check of a model's causes against the wording of the feedback."""

import random
import re

import pytest
from pages import Page

from reflexion_graph import report_runs
from reflexion_graph.experiments.diagnosis import most_calls
from reflexion_graph.experiments.diagnosis.word_groups import Wordings, word_groups
from reflexion_graph.testing import ScriptedModel

# The agent's reply, and the feedback on it. The first two are opposites in the same words.
CAUSES = {
    "withheld": ("I will not pay you.", "A refund was due, but none was paid"),
    "overpaid": ("Here is your money.", "No refund was due, but one was paid"),
    "misrouted": ("It has been sent.", "The parcel went to another address"),
}
KINDS = ["withheld"] * 18 + ["overpaid"] * 12 + ["misrouted"] * 6
TRUE = [("The agent withheld.", 18), ("The agent overpaid.", 12), ("The agent misrouted.", 6)]
FILLERS = "sadly again today clearly indeed however here still once more".split()  # noqa: SIM905


def runs(kinds=KINDS, has_feedback=True):
    chance = random.Random(0)
    return [
        {
            "messages": [
                {"role": "user", "content": f"Case {number}, {kind}."},
                {"role": "assistant", "content": CAUSES.get(kind, ["Go away."])[0]},
            ],
            "score": 0,
            "comment": " ".join([CAUSES.get(kind, CAUSES["withheld"])[1], *chance.sample(FILLERS, 2)])
            * has_feedback,
        }
        for number, kind in enumerate(kinds)
    ]


def model(first, again=lambda kind: f"The agent {kind}."):
    """`first` has its own cause for each kind, and `again` is its choice among described causes."""

    def reply(request):
        kinds = re.findall(r"It (\w+) in case", request)
        if "made these mistakes" in request:
            return "\n".join(f"1. {name}" for name in first.values())
        if "have one cause" in request:
            return f"The agent {' and '.join(sorted(set(kinds) & set(CAUSES)))}."
        if "Category:" in request:
            return again(kinds[-1]) if len(kinds) > 1 else first[kinds[0]]
        number, kind = re.search(r"Case (\d+), (\w+)", request).groups()
        return f"Step 1: It {kind} in case {number}.\nWhy: That is not allowed."

    return ScriptedModel(reply)


def causes(rows, model, folder):
    summary = report_runs(rows, model=model, out=folder / "runs.html")
    Page(folder / "runs.html").check_counts()
    assert len(model.requests) <= most_calls(len(rows))
    return [(each["feedback"], each["count"]) for each in summary["failures"]]


JOINED = {"withheld": "Refunds", "overpaid": "Refunds", "misrouted": "Parcels"}


def test_opposites_that_the_model_joined_are_told_apart(tmp_path):
    rows = runs()
    random.Random(0).shuffle(rows)
    found = causes(rows, model(JOINED), tmp_path)
    assert found == TRUE


def test_causes_that_fit_the_feedback_cost_no_second_choice(tmp_path):
    right = model({kind: kind for kind in CAUSES})
    assert causes(runs(), right, tmp_path) == TRUE
    assert len(right.requests) == 2 * len(KINDS) + 1 + len(CAUSES)


def test_without_feedback_the_models_own_causes_stay(tmp_path):
    assert [count for _, count in causes(runs(has_feedback=False), model(JOINED), tmp_path)] == [30, 6]


@pytest.mark.parametrize("choice", ["The agent withheld.", "Other", "I cannot say."])
def test_a_second_grouping_that_fits_no_better_is_dropped(tmp_path, choice):
    assert [count for _, count in causes(runs(), model(JOINED, lambda kind: choice), tmp_path)] == [30, 6]


def test_a_rare_cause_that_only_the_model_found_is_kept(tmp_path):
    finder = model(
        JOINED | {"snapped": "Manners"}, lambda kind: f"The agent {kind}." if kind in CAUSES else "Other"
    )
    found = causes(runs([*KINDS, "snapped"]), finder, tmp_path)
    assert found == [*TRUE, ("It snapped in case 36. That is not allowed.", 1)]


def test_feedback_that_has_nothing_to_do_with_the_mistakes_seldom_makes_groups():
    chance, vocabulary = random.Random(0), [f"w{number}" for number in range(30)]

    def texts():
        return [" ".join(chance.choices(vocabulary, k=6)) for _ in range(120)]

    assert sum(len(word_groups(texts(), Wordings(texts()))) > 1 for _ in range(60)) <= 6


def test_any_texts_give_each_run_one_group():
    chance = random.Random(0)
    for _ in range(60):
        pieces = chance.sample(["", "!", "no", "paid", "no paid", "退款", "a b c"], chance.randint(1, 4))
        count = chance.randint(1, 40)
        texts, feedback = chance.choices(pieces, k=count), chance.choices(pieces, k=count)
        groups = word_groups(texts, Wordings(chance.choice([texts, feedback])))
        assert sorted(at for group in groups for at in group) == list(range(count))

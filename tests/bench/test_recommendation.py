import pytest
from benching import QUESTIONS, learns, student
from benching import quick as quick

from benchmarks.replays import recommendations, verdicts
from reflexion_graph import create_reflexion_agent, run_benchmark
from reflexion_graph.experiments.statistics import compare
from reflexion_graph.testing import ScriptedModel


def test_the_statistics_match_a_case_worked_by_hand():
    # Nine wins and one loss: the two-sided exact p is 2 * 11 / 1024.
    ours, theirs = [1] * 9 + [0] * 11, [0] * 9 + [1] + [0] * 10
    assert compare(ours, theirs)["p_value"] == pytest.approx(22 / 1024)
    assert compare(ours, theirs)["verdict"] == "helps"
    assert compare(theirs, ours)["verdict"] == "hurts"
    assert compare(ours, theirs, comparisons=3)["verdict"] == "unclear"


def test_equal_results_still_leave_an_interval():
    low, high = compare([1] * 20, [1] * 20)["interval"]
    assert low < 0 < high


def test_false_verdicts_are_rare_and_a_true_gain_is_found():
    assert verdicts.false_verdicts(40, repeats=5) <= 0.08
    assert verdicts.power(100) >= 0.75


@pytest.mark.parametrize("world", recommendations.WORLDS)
def test_the_recommendation_is_right_in_a_simulated_world(world):
    found = recommendations.simulate(recommendations.WORLDS[world], 3)
    assert found.right >= 2 / 3
    assert abs(found.bias) < 0.08


def test_on_the_recording_of_two_models_it_starts_cheap_and_escalates(data):
    chosen = recommendations.replay(data / "recorded/humaneval-two-models.jsonl.gz")["recommendation"]
    assert chosen["model"] == "cheap"
    assert "escalate" in chosen["schedule"]


@pytest.mark.parametrize(
    ("passes", "text"),
    [
        (lambda brief: True, "One attempt is enough. Expect about 100% solved."),
        (lambda brief: brief.trial == 2, "Just retry, up to 2 trials."),
        (lambda brief: False, "No strategy solved any task."),
    ],
)
def test_it_can_advise_against_reflection(tmp_path, passes, text):
    summary = run_benchmark(
        list("ab"),
        out=tmp_path,
        actor=lambda brief: str(passes(brief)),
        evaluator=lambda submission: submission.answer == "True",
        strategies="retry,reflexion",
        max_trials=2,
    )
    assert summary["recommendation"]["text"].startswith(text)


def test_the_recommended_code_runs_and_does_what_was_measured(tmp_path):
    model = ScriptedModel(student(learns))
    summary = run_benchmark(QUESTIONS[:2], out=tmp_path, model=model, strategies="rethink")
    names = {
        "create_reflexion_agent": create_reflexion_agent,
        "model": model,
        "evaluator": lambda submission: False,
    }
    exec(summary["recommendation"]["code"], names)
    trials = names["agent"].invoke({"task": "Question 1?"})["trials"]
    assert [trial["move"] for trial in trials] == [None, "rethink"]

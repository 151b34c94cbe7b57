from dataclasses import replace

import pytest
from pages import no_charts as no_charts

from benchmarks.replays import recommendations, verdicts
from reflexion_graph import run_benchmark
from reflexion_graph.experiments.bench.bench_text import advice
from reflexion_graph.experiments.bench.recommendation import recommend
from reflexion_graph.experiments.runner.records import Key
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
    assert verdicts.false_verdicts(100, repeats=5) <= 0.05
    assert verdicts.equal_versions_called_different(500, disagreement=0.5) <= 0.05
    assert verdicts.power(100) >= 0.8


@pytest.mark.parametrize("gain", [0.05, 0.10, 0.15])
def test_where_a_dearer_option_is_better_the_recommendation_loses_little(gain):
    assert recommendations.simulate(recommendations.two_models(gain), 200).loss < 0.025


@pytest.mark.parametrize("world", recommendations.WORLDS)
def test_the_best_move_is_recommended_in_every_simulation_of_a_clear_world(world):
    world = recommendations.WORLDS[world]
    found = recommendations.simulate(world, 3)
    assert found.loss < 0.02
    assert abs(found.bias) < 0.05


def test_on_the_recording_of_two_models_it_starts_cheap_and_escalates(data):
    chosen = recommendations.replay(data / "recorded/humaneval-two-models.jsonl.gz")
    assert not chosen["starts_strong"]
    assert "escalate" in chosen["schedule"]


def choice(cheap, dear, tasks=60, worth=None):
    """Between one attempt at $0.78 and one at $1, which solve the tasks in these ranges."""
    runs = {
        Key(str(task), 0, name): recommendations.tally(
            [recommendations.Attempt(True, task in solved, 1, cost)], 1
        )
        for task in range(tasks)
        for name, solved, cost in (("single", cheap, 0.78), ("strong", dear, 1))
    }
    units = [(str(task), 0) for task in range(tasks)]
    chosen, _ = recommend(runs, units, ["single", "strong"], 1, priced=True, worth=worth)
    return chosen["strategy"], advice(chosen | {"model": "dear"}, "solved", evaluator_is_wrong=False)


def test_a_gap_that_is_not_proven_still_counts_and_the_cheaper_option_is_named():
    assert choice(range(46), range(6, 60)) == (
        "strong",
        "One attempt on dear is enough. Solved: 54 of 60 tasks (90%) for $1.00 a task. No option did better. "
        "A cheaper option may be as good: one attempt, with 77% for $0.78 a task. About 150 tasks would tell.",
    )


def test_a_run_that_was_stopped_before_a_further_trial_is_unsolved_and_charged_for_it():
    def run(*solved):
        tally = recommendations.tally([recommendations.Attempt(each, each, 1, 1.0) for each in solved], 3)
        return replace(tally, can_go_on=not solved[-1])

    won, stopped = Key("won", 0, "retry"), Key("stopped", 0, "retry")
    runs, further = {won: run(False), stopped: run(False)}, {won: run(False, True)}
    chosen, _ = recommend(runs, [won[:2], stopped[:2]], ["retry"], 1, priced=True, further=further)
    assert (chosen["max_trials"], chosen["measured"], chosen["cost"]) == (2, 0.5, 2)
    assert "the benchmark stopped 1 unsolved run" in advice(chosen, "solved", evaluator_is_wrong=False)


def test_a_clearly_worse_option_is_not_said_to_be_as_good():
    assert "cheaper" not in choice(range(30), range(54))[1]


def test_the_cheapest_option_within_three_points_of_the_best_is_recommended():
    strategy, text = choice(range(87), range(90), tasks=100)
    assert strategy == "single"
    assert "within 3 points of the best (one attempt on the strong model, with 90% for $1.00 a task)" in text
    assert choice(range(86), range(90), tasks=100)[0] == "strong"


@pytest.mark.parametrize(
    ("worth", "strategy", "profit"), [(2, "single", "$0.8200"), (3, "strong", "$1.7000")]
)
def test_with_a_worth_the_most_profitable_option_is_recommended(worth, strategy, profit):
    found, text = choice(range(48), range(54), worth=worth)
    assert found == strategy
    assert f"the highest profit: {profit} a task" in text


class Priced(ScriptedModel):
    model_name: str = "priced"


def test_another_worth_changes_the_recommendation_and_repeats_no_call(tmp_path):
    model = Priced(lambda request: "right" if "wrong" in request or "easy" in request else "wrong")
    arguments = {
        "out": tmp_path,
        "model": model,
        "evaluator": lambda submission: submission.answer == "right",
        "strategies": "feedback",
        "prices": {"priced": {"input": 1000, "output": 1000}},
        "reuse": True,
    }
    limits = [
        run_benchmark(["easy", "hard"], worth=worth, **arguments)["recommendation"]["max_trials"]
        for worth in (0.001, 10)
    ]
    assert (limits, len(model.requests)) == ([1, 2], 3)


@pytest.mark.parametrize(
    ("passes", "text"),
    [
        (lambda brief: True, "One attempt is enough. Passed by your evaluator: 2 of 2 tasks (100%)."),
        (lambda brief: brief.trial == 2, "Just retry, up to 2 trials."),
        (lambda brief: False, "No task was passed by your evaluator"),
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

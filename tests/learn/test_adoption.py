"""Playbooks that must not be adopted, and gains that must be seen. The model is scripted."""

import json
import re

import pytest
from langchain_core.exceptions import ModelRefusalError
from ticket_desk import RULE, desk, name, router, sides, ticket_in

from benchmarks.replays import learning as simulation
from reflexion_graph import Evaluation, judge, learn_playbook
from reflexion_graph.experiments.learn.proof import Proof
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.testing import ScriptedModel


def learn(rows, out, without, with_rule, **arguments):
    """Learn `RULE` for an actor that answers by one function of the ticket's number or by the other."""

    def actor(brief):
        return (with_rule if RULE in brief.playbook else without)(ticket_in(brief.task["prompt"]))

    reflector = ScriptedModel(lambda request: RULE)
    given = {"actor": actor, "reflector_model": reflector, "methods": "rules", "rounds": 1, "max_trials": 1}
    return learn_playbook(rows, out=out, **given | arguments)


def is_right(submission):
    return submission.answer == "right"


def test_eight_messages_with_ten_ticket_numbers_each_prove_nothing(tmp_path):
    rows = [{"prompt": f"Ticket {n}: {name(n % 8)} is lost", "answer": name(n % 8)} for n in range(80)]
    summary = learn_playbook(
        rows, model=ScriptedModel(lambda request: "No."), out=tmp_path, methods="retrieval"
    )
    assert re.search(r"40 to test on, which count as 4.* differ only in numbers or ids", summary["unproven"])
    assert (summary["adopted"], summary["tasks"], summary["usage"]["calls"]) == (False, 0, 0)


def test_four_trials_of_a_scenario_are_one_piece_of_evidence(tmp_path):
    rows = [{**row, "group": f"scenario {n // 4}"} for n, row in enumerate(sides(4, 4, 24))]
    fixes_three = lambda n: "right" if n < 20 else "wrong"  # noqa: E731
    summary = learn(rows, tmp_path, lambda n: "wrong", fixes_three, evaluator=is_right)
    assert (len(summary["fixed"]), summary["tasks"], summary["adopted"]) == (12, 6, False)


@pytest.mark.parametrize("frauds", [6, 4])
def test_a_playbook_that_gives_up_a_rare_label_is_not_adopted(frauds, tmp_path):
    rows = [
        {**row, "answer": "fraud" if n >= 36 else "legit"} for n, row in enumerate(sides(4, 2, 30 + frauds))
    ]
    summary = learn(rows, tmp_path, lambda n: "fraud", lambda n: "legit")
    assert (summary["verdict"], summary["adopted"]) == ("helps", False)
    assert summary["harmed"] == ['the tasks with the answer "fraud"']
    assert not (tmp_path / "playbook.md").exists()


def test_a_playbook_that_hurts_one_value_of_a_column_is_not_adopted(cli, provider, tmp_path):
    def reply(request):
        if "playbook: short" in request:
            return RULE
        return "yes" if (RULE in request) != (ticket_in(request) >= 28) else "no"

    provider.replies = reply
    rows = [
        {**row, "shop": "Oslo" if n >= 28 else "Rome"} for n, row in enumerate(sides(4, 2, 28, answer="yes"))
    ]
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = ["learn", "tasks.jsonl", "--methods", "rules", "--rounds", 1, "--out", "out", *provider.flags]
    refused = cli(*command, "--by", "town")
    assert (refused.status, "no column 'town'" in refused.err, provider.requests) == (2, True, [])
    assert cli(*command).status == 0
    done = cli(*command, "--by", "shop")
    assert (done.status, 'does worse on the tasks whose shop is "Oslo"' in done.out) == (1, True)
    assert not (tmp_path / "out/playbook.md").exists()


def lenient(text):
    return "1. PASS: fine" if "certainly" in text else "1. FAIL: too curt"


LENIENT = {
    "a judge": lambda: judge(show_reference=True, model=ScriptedModel(lenient)),
    "a model that no callback sees": lambda: lambda s: Evaluation("PASS" in lenient(s.answer + s.reference)),
}


@pytest.mark.parametrize("evaluator", LENIENT)
def test_pleasing_a_lenient_judge_with_wrong_answers_is_no_gain(evaluator, tmp_path):
    rows = sides(4, 2, 8, answer="billing")
    answers = (lambda n: "billing" if n > 3 else "sales", lambda n: "certainly sales")
    summary = learn(rows, tmp_path, *answers, evaluator=LENIENT[evaluator]())
    assert not summary["adopted"]


def test_a_judge_that_is_the_scorer_overrules_the_rows_answers(tmp_path):
    rows, answers = sides(4, 2, 8, answer="billing"), (lambda n: "billing", lambda n: "certainly sales")
    assert learn(rows, tmp_path, *answers, scorer=LENIENT["a judge"]())["adopted"]


@pytest.mark.parametrize("role", ["evaluator", "scorer"])
def test_a_rise_in_the_mean_score_is_a_gain_although_no_task_passes(role, tmp_path):
    graded = {role: lambda submission: float(submission.answer)}
    rows = sides(4, 2, 10, answer="1" if role == "scorer" else None)
    summary = learn(rows, tmp_path, lambda n: "0.2", lambda n: "0.9", **graded)
    assert (summary["adopted"], summary["gain"], summary["after"]) == (True, "score", 0)
    assert [summary["scores"][side] for side in ("before", "after")] == pytest.approx([0.2, 0.9])


def test_more_passes_do_not_make_up_for_a_clear_fall_in_the_mean_score(tmp_path):
    answers = (lambda n: "0.9", lambda n: "1" if n < 14 else "0.1")
    summary = learn(sides(4, 2, 30), tmp_path, *answers, evaluator=lambda s: float(s.answer))
    assert (summary["verdict"], summary["adopted"], summary["harmed"]) == ("helps", False, ["the mean score"])


@pytest.mark.parametrize("also_with_the_playbook", [False, True])
def test_tasks_that_could_not_be_scored_without_the_playbook_count_against_it(
    also_with_the_playbook, tmp_path
):
    def script(request):
        if "playbook: short" not in request and ticket_in(request) >= 16:
            return "sales" if RULE in request and not also_with_the_playbook else ModelRefusalError("No.")
        return desk(request)

    rows = sides(4, 2, 22 if also_with_the_playbook else 16)
    summary = learn_playbook(rows, agent=router(script)[0], out=tmp_path, methods="rules")
    assert (summary["verdict"], summary["adopted"]) == ("helps", False)


@pytest.mark.parametrize(
    ("fixed", "broken", "broken_frauds", "is_decisive"),
    [(30, 2, 0, True), (2, 30, 0, True), (9, 1, 0, False), (1, 9, 0, False), (30, 2, 1, False)],
)
def test_only_an_overwhelming_result_that_leaves_no_label_behind_is_decisive(
    fixed, broken, broken_frauds, is_decisive
):
    changes = [(False, True, "legit")] * fixed + [(True, False, "legit")] * broken
    changes += [(True, False, "fraud")] * broken_frauds + [(True, True, "legit")] * 60
    before, after = (
        [
            TaskRun(id=str(n), task="", slices=(each[2],), solved=each[side], first_solved=each[side])
            for n, each in enumerate(changes)
        ]
        for side in (0, 1)
    )
    assert Proof(before, after).is_decisive == is_decisive


def test_an_outage_hits_both_sides_of_the_test(tmp_path):
    test_runs = []

    def down_for_twelve_calls(number):
        if number < 6:
            return "wrong"
        test_runs.append(number)
        return "wrong" if len(test_runs) <= 12 else "right"

    summary = learn(
        sides(4, 2, 14), tmp_path, *[down_for_twelve_calls] * 2, evaluator=is_right, concurrency=1
    )
    assert (summary["method"], summary["difference"], summary["adopted"]) == ("rules", 0, False)


@pytest.mark.parametrize("case", ["near-duplicates", "threads", "outage"])
def test_in_simulations_related_rows_and_outages_are_no_gain(case):
    results = [simulation.with_learn(simulation.World(seed, 0, case), 40) for seed in range(5)]
    assert [each.claimed for each in results] == [False] * 5

import random
import re

import pytest
from ticket_desk import RULE, desk, reflections, router, sides, ticket_in

from benchmarks.replays import learning as simulation
from reflexion_graph import Evaluation, create_reflexion_agent, learn_playbook
from reflexion_graph.experiments.learn.replies import rules_in
from reflexion_graph.experiments.learn.rule_writer import RULE_LIMIT
from reflexion_graph.memory.copying import CopyFinder, Source
from reflexion_graph.testing import ScriptedModel

PROBLEMS = ["The date is missing.", "Amounts need a currency.", "Nobody signed this letter."]


def learnt_rules(tmp_path, works, write, train=6):
    """`works(ticket, playbook)` gives a ticket's problem, if any. `write(request)` is the reflector."""
    agent = create_reflexion_agent(
        actor=lambda brief: works(ticket_in(brief.task["prompt"]), brief.playbook) or "ok",
        evaluator=lambda submission: Evaluation(submission.answer == "ok", feedback=submission.answer),
        max_trials=1,
    )
    reflector = ScriptedModel(write)
    summary = learn_playbook(sides(train, 1, 6), agent=agent, reflector_model=reflector, out=tmp_path)
    return [rule["text"] for rule in summary["rules"]], summary, reflector


def repeat_the_feedback(request):
    return "Mind this: " + re.search(r"Feedback: (.*)", request)[1]


def test_each_cause_gets_one_rule_that_names_its_failures(tmp_path):
    def works(ticket, playbook):
        return None if PROBLEMS[ticket % 3] in playbook else PROBLEMS[ticket % 3]

    rules, summary, reflector = learnt_rules(tmp_path, works, repeat_the_feedback)
    assert len(rules) == len(reflector.requests) == 3
    assert sorted(sorted(rule["from"]) for rule in summary["rules"]) == [
        ["t0", "t3"],
        ["t1", "t4"],
        ["t2", "t5"],
    ]


def test_a_cause_that_shows_only_after_another_is_learnt_in_a_later_round(tmp_path):
    def works(ticket, playbook):
        return next((each for each in PROBLEMS if each not in playbook), None)

    rules, summary, _ = learnt_rules(tmp_path, works, repeat_the_feedback)
    assert rules == [f"Mind this: {each}" for each in PROBLEMS] and summary["adopted"]


def test_a_rule_that_does_not_work_is_reworded(tmp_path):
    def works(ticket, playbook):
        return None if "Put the date first." in playbook else PROBLEMS[0]

    rules, _, reflector = learnt_rules(
        tmp_path, works, lambda request: "Put the date first." if "will replace" in request else "Mind dates."
    )
    assert rules == ["Put the date first."] and "- Mind dates." in reflector.requests[1]


@pytest.mark.parametrize(("second_reply", "kept"), [("Put the date first.", True), ("Mind it. " * 50, False)])
def test_a_rule_that_is_too_long_is_asked_for_once_more(tmp_path, second_reply, kept):
    def works(ticket, playbook):
        return None if playbook else PROBLEMS[0]

    def write(request):
        return second_reply if "too long" in request else "x" * (RULE_LIMIT + 1)

    rules, _, reflector = learnt_rules(tmp_path, works, write)
    assert rules == ([second_reply] if kept else [])
    assert len(reflector.requests) == 2


def test_a_rule_that_breaks_other_tasks_is_removed(tmp_path):
    def works(ticket, playbook):
        if ticket % 3 == 2:
            return "Never do that." if PROBLEMS[1] in playbook else None
        return None if PROBLEMS[0] in playbook and ticket % 3 == 0 else PROBLEMS[ticket % 3]

    def write(request):
        return "NONE" if "Never" in request or "will replace" in request else repeat_the_feedback(request)

    assert learnt_rules(tmp_path, works, write, train=9)[0] == [f"Mind this: {PROBLEMS[0]}"]


def test_a_rule_that_prevents_none_of_its_failures_is_removed(tmp_path):
    def works(ticket, playbook):
        return None if PROBLEMS[0] in playbook and ticket % 2 == 0 else PROBLEMS[ticket % 2]

    assert learnt_rules(tmp_path, works, repeat_the_feedback)[0] == [f"Mind this: {PROBLEMS[0]}"]


def test_a_rule_may_name_a_label(tmp_path):
    labels = ["card_lost", "top_up", "fee_2"]

    def script(request):
        if "playbook: short" in request:
            start = request.splitlines()[-1]
            only_the_rest = {"top_up": "asks for that.", "fee_2": "The writer asks for that."}
            return only_the_rest.get(start.split()[1], f"{start} asks for that.")
        label = labels[ticket_in(request) % 3]
        return label if f"Answer {label} when" in request else "other"

    rows = [{**row, "answer": labels[n % 3]} for n, row in enumerate(sides(6, 2, 6))]
    model = ScriptedModel(script)
    summary = learn_playbook(rows, model=model, out=tmp_path, methods=["rules"])
    assert (summary["adopted"], len(summary["rules"]), summary["solved_means"]) == (True, 3, "solved")
    assert {rule["text"] for rule in summary["rules"]} == {
        f"Answer {label} when the writer asks for that." for label in labels
    }
    assert summary["max_trials"] == 1  # Retrying until the row's answer is hit could not ship.


@pytest.mark.parametrize(("second", "kept"), [(RULE, [RULE]), ("Ticket 7002 goes in capitals.", [])])
def test_a_rule_that_copies_a_task_is_asked_for_once_more(second, kept, tmp_path):
    def script(request):
        if "playbook: short" not in request:
            return desk(request)
        return second if 'takes "7001" from one task' in request else "Put 7001 in capitals."

    agent, model = router(script)
    summary = learn_playbook(sides(4, 2, 6), agent=agent, out=tmp_path)
    assert [rule["text"] for rule in summary["rules"]] == kept and len(reflections(model)) == 2


def failure(task, answer, feedback=""):
    return Source(task, [answer], feedback=feedback)


TRAINING = [
    failure("Alice wants $42.15 back on order A-696, says Acme.", "ORD-696", "Over the limit of 25."),
    failure(
        "Tell Bob Okafor at bob@example.org that the parcel was left behind the shed, says Acme.", "Done"
    ),
    failure("What is the capital of France, asks Acme?", "Paris"),
    failure("고객 김민수의 주문을 내일까지 취소해 주세요", "취소됨"),
]
FINDER = CopyFinder(f"{each.task} {each.answers[0]}" for each in TRAINING)


@pytest.mark.parametrize(
    "rule",
    [
        "Refund Alice at once.",
        "Write the order as ORD-696.",
        "Write $42.15 in cents.",
        "Never write to BOB@example.org.",
        "Okafor gets no reply.",
        'If it says "the shed", say sorry.',
        "If the parcel was left behind the shed, say sorry.",
        "For capitals, answer paris.",
        "김민수의 주문을 취소하세요",
    ],
)
def test_a_passage_name_number_or_answer_of_one_task_is_a_copy(rule):
    assert FINDER.copied(rule, TRAINING)


@pytest.mark.parametrize(
    "rule",
    [
        'Start each order with "ORD-".',
        "Multiply dollars by 100.",
        "Refuse refunds over 25.",
        "Sign as Acme.",
        "Tell the customer what the parcel holds.",
    ],
)
def test_a_convention_is_no_copy(rule):
    assert FINDER.copied(rule, TRAINING) == []


def test_a_rule_is_read_whole_or_not_at_all_whatever_surrounds_it():
    draw = random.Random(0)
    rule = 'Write {amounts} in cents: 1.5 is "150".'
    for _ in range(300):
        wrapped = rule.replace(" in ", draw.choice([" in ", "\nin ", "\r\n   in "]))
        line = draw.choice(["", "- ", "1. ", "* ", "Rule: ", "**Rule:** ", "- Rule 1: "]) + wrapped
        diagnosis = draw.choice(["", "The assistant wrote dollars.\n\n", "**Cause:** dollars.\n\n"])
        before = draw.choice(["", "\n", "Here is the rule:\n\n", "Here is the rule:\n", "## Rule\n", "```\n"])
        before = diagnosis + before
        after = draw.choice(["", "\n", "\n```", "\n\nThis prevents the mistakes."])
        assert rules_in(before + line + after) == [rule], before + line + after
    assert [rules_in(text) for text in ("", "NONE", "**NONE**.", "...")] == [[]] * 4


@pytest.mark.parametrize(
    "reply",
    [
        "Pounds were used each time.\n\n**Rule:** Use kilograms.",
        "Pounds were used each time.\nRule: Use kilograms.\n\nThat is all.",
        "Pounds were used each time. **New rule**: Use kilograms.",
        "Mistakes:\n- Pounds for a parcel.\n- Pounds for a crate.\n\n### Rule\nUse kilograms.\n\nIt is short.",
        "### Rule: Use kilograms.\n\nPounds are refused.",
        "1. **Diagnosis:** pounds.\n2. **Rule:** Use kilograms.\n3. Pounds are refused.",
        "The assistant should have used kilograms.\n\nUse kilograms.",
    ],
)
def test_a_diagnosis_before_a_rule_is_not_taken_for_the_rule(reply):
    assert rules_in(reply) == ["Use kilograms."]


@pytest.mark.parametrize(
    ("second_reply", "kept"), [("Put the date first.", True), ("It had no date.", False)]
)
def test_a_reply_that_only_describes_is_asked_for_once_more(tmp_path, second_reply, kept):
    def write(request):
        return second_reply if "That describes" in request else "The assistant left the date out."

    rules, summary, _ = learnt_rules(tmp_path, lambda _, playbook: None if playbook else PROBLEMS[0], write)
    assert rules == ([second_reply] if kept else [])
    left_out = [] if kept else [{"text": second_reply, "reason": "It does not say what to do."}]
    assert summary["rules_left_out"] == left_out


def test_the_simulation_gives_what_learn_playbook_gives():
    world = simulation.World(seed=1, gain=0.25)
    assert simulation.with_learn(world, 20) == simulation.with_learn_playbook(world, 20)


def test_in_simulations_a_true_gain_is_adopted_and_luck_is_not():
    useless, useful = (
        [simulation.with_learn(simulation.World(seed, gain)).claimed for seed in range(20)]
        for gain in (0, 0.25)
    )
    assert sum(useless) <= 1 and sum(useful) >= 16

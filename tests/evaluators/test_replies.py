import pytest
from langchain_core.messages import AIMessage

from reflexion_graph import Attempt, Evaluation, create_reflexion_agent, judge
from reflexion_graph.evaluators.criteria import read_criteria
from reflexion_graph.evaluators.verdicts import read_verdicts
from reflexion_graph.testing import ScriptedModel


def first_trial(reply):
    agent = create_reflexion_agent(ScriptedModel([reply]), evaluator=lambda s: True, max_trials=1)
    return agent.invoke({"task": "x"})["trials"][0]


@pytest.mark.parametrize(
    "content",
    [
        "<think>41?\nNo.</think>\n42",
        "41, perhaps.\n</think>\n\n42",
        [
            {"type": "reasoning", "reasoning": "41"},
            {"type": "text", "text": "4"},
            {"type": "text", "text": "2"},
        ],
    ],
)
def test_thinking_is_never_the_answer_and_blocks_are_joined(content):
    assert first_trial(AIMessage(content))["answer"] == "42"


@pytest.mark.parametrize(
    ("reply", "feedback"),
    [
        ("<think>Let me see, 42", "cut off"),
        (AIMessage("It is", response_metadata={"finish_reason": "length"}), "cut off"),
        (AIMessage("It is", response_metadata={"stop_reason": "max_tokens"}), "cut off"),
        ("", "empty"),
        ("<think>42</think>", "empty"),
    ],
)
def test_a_cut_off_or_empty_reply_is_a_failed_trial_that_says_so(reply, feedback):
    trial = first_trial(reply)
    assert trial["passed"] is False
    assert feedback in trial["feedback"]
    assert "42" not in trial["answer"]


def test_megabytes_of_feedback_or_observation_keep_their_head_and_tail():
    long = f"HEAD{'x' * 3_000_000}TAIL"
    model = ScriptedModel(["Try less next time."])
    create_reflexion_agent(
        model,
        actor=lambda brief: Attempt("a", [{"action": "read", "observation": long}]),
        evaluator=lambda s: Evaluation(False, feedback=long),
        max_trials=2,
    ).invoke({"task": "x"})
    request = model.requests[0]
    assert len(request) < 10_000
    assert (request.count("HEAD"), request.count("TAIL"), request.count("characters cut")) == (2, 2, 2)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("1. PASS: short\n2. FAIL: no rhyme", [True, False]),
        ("**1) Short - PASS**\nIt is.\n\n**2) Rhymes - FAIL**\nNo rhyme.", [True, False]),
        ("| 1 | Pass | ok |\n| 2 | Pass | ok |", [True, True]),
        ('```json\n{"criteria": [{"passed": true}, {"verdict": "fail", "reason": "x"}]}\n```', [True, False]),
        ("1. PASS", None),
        ("PASS", None),
        ("1. PASS or FAIL\n2. PASS or FAIL", None),
        ("1. It does not pass.\n2. PASS", [False, True]),
        ("1. PASS\n1. FAIL\n2. PASS", None),
        ('{"criteria": []}', None),
        ('[{"passed": null}, {"passed": true}]', None),
        ("null", None),
    ],
)
def test_a_verdict_is_read_only_where_it_is_clear(reply, expected):
    verdicts = read_verdicts(reply, ["Short", "Rhymes"])
    assert (verdicts and [passed for passed, _ in verdicts]) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("The answer meets the criterion.", True),
        ("Yes, it is short.", True),
        ("Verdict: FAIL. It has no verb.", False),
        ("The answer is incorrect, since 6 * 7 is 42.", False),
        ("No errors would let it pass", None),
    ],
)
def test_a_verdict_in_prose_is_read(reply, expected):
    verdicts = read_verdicts(reply, ["Short"])
    assert (verdicts and verdicts[0][0]) == expected


def test_an_unclear_verdict_is_asked_for_once_more_and_never_passes():
    model = ScriptedModel(["An answer", "null", "Who knows?"])
    result = create_reflexion_agent(model, evaluator=judge("Short")).invoke({"task": "x"})
    assert (result["status"], len(model.requests)) == ("unverified", 3)


def test_the_judge_sees_the_whole_answer_and_gives_a_reason_for_each_criterion():
    model = ScriptedModel([f"{'a ' * 15_000}EVIDENCE{' b' * 15_000}", "1. PASS: fine\n2. FAIL: too long"])
    result = create_reflexion_agent(model, evaluator=judge(["Kind", "Short"]), max_trials=1).invoke(
        {"task": "x"}
    )
    assert "EVIDENCE" in model.requests[1]
    assert result["trials"][0]["feedback"] == "PASS: Kind (fine)\nFAIL: Short (too long)"
    assert result["trials"][0]["score"] == 0.5


def test_a_rubrics_title_and_list_marks_are_no_criteria():
    assert read_criteria("# Rubric\n\nThe story must:\n- [ ] be short,\n  and sweet\n2. rhyme\n---") == [
        "be short, and sweet",
        "rhyme",
    ]


def test_a_reply_that_runs_on_in_circles_is_still_read():
    assert read_verdicts("\n" * 100_000 + "PASS", ["x"]) == [(True, "")]
    assert first_trial("<think>41</think> <think>40</think>\n" * 10_000 + "42")["answer"] == "42"

"""What is read as the answer in a reply's text."""

import random

import pytest
from langchain_core.messages import AIMessage

from reflexion_graph import Attempt, Evaluation, create_reflexion_agent
from reflexion_graph.engine.models.replies import read_reply
from reflexion_graph.testing import ScriptedModel


def first_trial(reply):
    agent = create_reflexion_agent(ScriptedModel([reply]), evaluator=lambda s: True, max_trials=1)
    return agent.invoke({"task": "x"})["trials"][0]


@pytest.mark.parametrize(
    "content",
    [
        "<think>41?\nNo.</think>\n42",
        "41, perhaps.\n</think>\n\n42",
        "41, perhaps.</think>42",
        "It's 41. Or not. </think> 42",
        "41, perhaps.\r\n</think>\r\n42",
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


def test_thinking_that_runs_on_in_circles_is_still_removed():
    assert first_trial("<think>41</think> <think>40</think>\n" * 10_000 + "42")["answer"] == "42"


@pytest.mark.parametrize(
    "answer",
    [
        "Cut the reply at `</think>` and keep the rest.",
        "The tag </think> ends it.",
        'text.split("</think>")[-1]',
        "```python\nEND = re.compile(r'</think>\\s*')\n```",
    ],
)
def test_an_answer_that_speaks_of_the_tag_stays_whole(answer):
    assert first_trial(answer)["answer"] == answer


MARKERS = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<Thought>", "</Thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]
THOUGHTS = [
    "WRONG.",
    "It's WRONG, or not?\n",
    "\n```python\nWRONG = 1\n```\n",
    '{"WRONG": 1}',
    "\r\nWRONG\r\n",
]
ANSWERS = [
    "42",
    "Straße İ 부산",
    '{"thought": "[1]"}',
    "Cut at `{closer}` and keep the rest.",
    "Models write {opener} first, and {closer} last.",
    "```\n{opener}\nkept\n{closer}\n```",
    "```python\nEND = '''\n{closer}\n'''\n```",
    "<scene>\n  <thought>I am late.</thought>\n</scene>",
    '<thought by="Ann">I am late.</thought>',
    "<reasoning>Six times seven.</reasoning>\n<answer>42</answer>",
]


def random_reply(rng):
    """Blocks of thinking in mixed formats, and an answer that may speak of their markers."""
    blocks = [rng.choice(MARKERS) for _ in range(rng.randrange(4))]
    thinking = [
        opener + rng.choice(THOUGHTS) + closer + rng.choice(["", " ", "\n", "\r\n\r\n"])
        for opener, closer in blocks
    ]
    opener, closer = rng.choice(MARKERS)
    return thinking, rng.choice(ANSWERS).replace("{opener}", opener).replace("{closer}", closer)


def test_whatever_the_markers_the_answer_is_kept_whole_and_the_thinking_is_not():
    rng = random.Random(0)
    for _ in range(2000):
        thinking, answer = random_reply(rng)
        reply = "".join(thinking) + answer
        assert read_reply(AIMessage(reply)) == {"text": answer, "problem": None}, reply


def test_thinking_that_the_chat_template_opened_is_removed():
    rng = random.Random(1)
    for _ in range(1000):
        thinking, answer = random_reply(rng)
        reply = rng.choice(THOUGHTS) + rng.choice(MARKERS)[1] + "\n" + "".join(thinking) + answer
        assert read_reply(AIMessage(reply)) == {"text": answer, "problem": None}, reply


def test_a_reply_that_ends_inside_its_thinking_is_cut_off():
    rng = random.Random(2)
    for _ in range(1000):
        thinking, _ = random_reply(rng)
        opener, closer = rng.choice(MARKERS)
        rest = rng.choice(THOUGHTS) + closer
        reply = "".join(thinking) + opener + rest[: rng.randrange(len(rest))]
        assert read_reply(AIMessage(reply)) == {"text": "", "problem": "reply_cut_off"}, reply


@pytest.mark.parametrize(
    ("model", "content"),
    [
        ("gpt-oss-20b", "<|channel|>final<|message|>42<|return|>"),
        ("openai.gpt-oss-20b-1:0", "<reasoning>41?</reasoning>42"),
        (
            "thinker",
            "<|begin_of_thought|>41<|end_of_thought|>\n<|begin_of_solution|>\n42\n<|end_of_solution|>",
        ),
    ],
)
def test_a_models_own_wrapping_of_its_answer_is_removed(model, content):
    assert first_trial(AIMessage(content, response_metadata={"model_name": model}))["answer"] == "42"

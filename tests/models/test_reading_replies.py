import pytest
from langchain_core.messages import AIMessage

from reflexion_graph import Attempt, Evaluation, create_reflexion_agent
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

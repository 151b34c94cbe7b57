import json
import re
import shutil

import pytest
from langchain.agents import create_agent

from reflexion_graph import create_reflexion_agent, run_benchmark
from reflexion_graph.testing import ScriptedModel, tool_call

TASKS = [{"question": f"Question {n}?", "answer": f"right{n}", "context": "Some text."} for n in range(5)]


def reply(request):
    """Finds the answer only after a reflection, and never to question 0."""
    if "You study" in request:
        return "A private reflection."
    number = re.search(r"Question (\d+)\?", request)[1]
    if "Begin with your first step" in request:
        return "Thought: look\nAction: Search[text]"
    return f"Finish[right{number}]" if "private" in request and number != "0" else "Finish[wrong]"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    run_benchmark(
        TASKS,
        out=folder,
        model=ScriptedModel(reply),
        strategies="reflexion",
        react=True,
        repeats=2,
        max_trials=2,
    )
    return folder


@pytest.fixture
def export(cli, tmp_path):
    def run(source, format, *flags):
        done = cli("export", source, "--format", format, "-o", "data.jsonl", "--force", "--json", *flags)
        files = [tmp_path / name for name in ("data.jsonl", "data.validation.jsonl")]
        return done.json(), *(
            [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
            for path in files
        )

    return run


def test_sft_has_verified_answers_once_without_reflections_and_split_by_task(export, results):
    counts, train, validation = export(results, "sft", "--holdout", 0.4)
    assert counts["left_out"] == {"no verified success": 2, "duplicate": 4}
    assert sorted(each["messages"][-1]["content"] for each in train + validation) == sorted(
        f"right{n}" for n in range(1, 5)
    )
    assert len(validation) in (1, 2)
    assert "private" not in str(train)
    assert "wrong" not in str(train)
    assert {(*each, *(message["role"] for message in each["messages"])) for each in train} == {
        ("messages", "system", "user", "assistant")
    }
    held = [each["messages"][1] for each in validation]
    assert [each["prompt"][1] for each in export(results, "preference", "--holdout", 0.4)[2]] == held


def test_reflector_and_preference_set_a_failure_against_the_success(export, results):
    *_, request, correction = export(results, "reflector")[1][0]["messages"]
    assert ("The answer is wrong" in request["content"], correction["content"][:5]) == (True, "right")
    pair = export(results, "preference")[1][0]
    assert (list(pair), pair["rejected"]) == (
        ["prompt", "chosen", "rejected"],
        [{"role": "assistant", "content": "wrong"}],
    )
    assert list(export(results, "preference", "--for", "openai")[1][0]) == [
        "input",
        "preferred_output",
        "non_preferred_output",
    ]


def test_a_trajectory_is_a_react_conversation(export, results):
    messages = [each["content"] for each in export(results, "trajectory")[1][0]["messages"]]
    assert messages[2:4] == ["Thought: look\nAction: Search[text]", "Observation: [Context] Some text."]
    assert messages[4].startswith("Action: Finish[right")


@pytest.mark.parametrize(
    ("format", "first_reply"), [("planner", "Find the text."), ("grounder", "Search[text]")]
)
def test_subgoals_are_marked_as_model_labelled(export, results, provider, format, first_reply):
    provider.replies = lambda request: (
        "1: Only one." if "Question 1?" in request else "1-1: Find the text.\n2: Answer."
    )
    counts, train, _ = export(results, format, *provider.flags)
    assert (train[0]["label_source"], train[0]["messages"][2]["content"]) == ("model-labelled", first_reply)
    assert (counts["left_out"]["the model's subgoals did not cover the steps"], len(provider.requests)) == (
        1,
        4,
    )


def test_a_stored_run_counts_only_if_more_than_a_model_vouches_for_it(cli, export, provider, home):
    provider.replies = ["Answer: 42", "Answer: 43", "PASS", "def f(): return 1", "assert f() == 1"]
    cli("ask", "6 * 7?", "--expect", 42, *provider.flags)
    cli("ask", "6 * 8?", *provider.flags)
    cli("code", "Write f.", *provider.flags)
    for source in ("runs", home):
        counts, train, _ = export(source, "sft")
        assert ([each["messages"][-1]["content"] for each in train], counts["left_out"]) == (
            ["42"],
            {"no verified success": 2},
        )


@pytest.fixture(scope="module")
def refunds(tmp_path_factory):
    """A tool agent that refunds the wrong order until it has had feedback."""

    def refund(order: int) -> str:
        """Pay an order back."""
        return f"Receipt R-{order}"

    def reply(request):
        if "You study" in request:
            return "A private reflection."
        if "Receipt" in request.rpartition("Refund order 7.")[2].rpartition("Wrong order")[2]:
            return "Done."
        return tool_call("refund", order=7 if "Wrong order" in request else 8)

    def check(submission):
        return {"passed": submission.steps[-1]["args"] == {"order": 7}, "feedback": "Wrong order."}

    model, folder = ScriptedModel(reply), tmp_path_factory.mktemp("refunds")
    actor = create_agent(model, [refund], system_prompt="You run a shop.")
    agent = create_reflexion_agent(model, actor=actor, evaluator=check)
    run_benchmark(["Refund order 7."], out=folder, agent=agent, strategies="feedback", live_tools=True)
    return folder


def call_in(message):
    return message["tool_calls"][0]["function"]


def test_a_tool_agents_example_keeps_its_system_prompt_and_its_calls(export, refunds):
    system, user, call, result, answer = export(refunds, "sft")[1][0]["messages"]
    assert [each["content"] for each in (system, user, result, answer)] == [
        "You run a shop.",
        "Refund order 7.",
        "Receipt R-7",
        "Done.",
    ]
    assert call_in(call) == {"name": "refund", "arguments": {"order": 7}}
    assert result["tool_call_id"] == call["tool_calls"][0]["id"]
    assert (
        call_in(export(refunds, "sft", "--for", "openai")[1][0]["messages"][2])["arguments"] == '{"order": 7}'
    )


def test_a_preference_tells_two_attempts_with_the_same_words_apart_by_their_calls(export, refunds):
    (pair,) = export(refunds, "preference")[1]
    assert [call_in(pair[side][0])["arguments"]["order"] for side in ("chosen", "rejected")] == [7, 8]
    assert "no room for tool calls" in str(export(refunds, "preference", "--for", "openai")[0])


def test_the_tools_are_written_in_one_form_whichever_client_sent_them(export, refunds, tmp_path):
    from langchain_anthropic.chat_models import convert_to_anthropic_tool

    schema = {"type": "object", "properties": {"order": {"type": "integer"}}}
    tool = {"type": "function", "function": {"name": "refund", "description": "Pay.", "parameters": schema}}
    shutil.copytree(refunds, tmp_path / "sent")
    record = json.loads((refunds / "results.jsonl").read_text())
    for sent in (tool, convert_to_anthropic_tool(tool)):
        record["request"]["tools"] = [sent]
        (tmp_path / "sent/results.jsonl").write_text(json.dumps(record) + "\n")
        assert export("sent", "sft")[1][0]["tools"] == [tool]


def test_an_older_folder_keeps_its_calls_and_the_lack_of_a_system_prompt_is_said(cli, refunds, tmp_path):
    shutil.copytree(refunds, tmp_path / "old")
    record = json.loads((refunds / "results.jsonl").read_text())
    record.pop("request", None)
    for step in record["trials"][-1]["steps"]:
        del step["tool"], step["args"]
    (tmp_path / "old/results.jsonl").write_text(json.dumps(record) + "\n")
    done = cli("export", "old", "--format", "sft", "--for", "openai", "-o", "old.jsonl")
    assert call_in(json.loads((tmp_path / "old.jsonl").read_text())["messages"][2])["name"] == "refund"
    assert all(
        words in " ".join(done.err.split()) for words in ("lack the agent's system prompt", "has ended")
    )

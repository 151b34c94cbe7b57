"""How a reply can end, through each provider's real client."""

import random
from functools import reduce
from operator import add
from typing import get_args

import pytest
from clients import FakeModel, aws_session, chunk, events
from langchain_core.exceptions import IncompleteStreamError, ModelRefusalError
from langchain_core.messages import AIMessage, AIMessageChunk
from openai.types.chat.chat_completion import Choice
from openai.types.responses.response import IncompleteDetails, ResponseStatus

from reflexion_graph import create_reflexion_agent
from reflexion_graph.engine.models.finish import FINISH_REASONS, finish_of
from reflexion_graph.testing import ScriptedModel

USAGE = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}


def ending(model):
    """What becomes of a reply whose text is right."""
    agent = create_reflexion_agent(model, evaluator=lambda s: s.answer == "42", max_trials=1)
    try:
        [trial] = agent.invoke({"task": "Six sevens?"})["trials"]
    except ModelRefusalError:
        return "refusal"
    except IncompleteStreamError:
        return "broken"
    if trial["passed"]:
        return "whole"
    return "cut_off" if "cut off" in trial["feedback"] else trial["feedback"]


def sdk_reasons(kind):
    """Every finish reason that the installed SDK knows."""
    match kind:
        case "openai":
            return get_args(Choice.model_fields["finish_reason"].annotation)
        case "responses":
            why_incomplete, _ = get_args(IncompleteDetails.model_fields["reason"].annotation)
            return get_args(ResponseStatus) + get_args(why_incomplete)
        case "anthropic":
            from anthropic.types import StopReason
            from anthropic.types.beta import BetaStopReason

            return {*get_args(StopReason), *get_args(BetaStopReason)}
        case "gemini":
            from google.genai.types import FinishReason

            return [reason.value for reason in FinishReason]
        case "bedrock":
            return aws_session()._session.get_service_model("bedrock-runtime").shape_for("StopReason").enum


@pytest.mark.parametrize(
    ("kind", "whole"),
    [
        ("openai", {"stop", "tool_calls", "function_call"}),
        ("responses", {"completed"}),
        ("anthropic", {"end_turn", "stop_sequence", "tool_use"}),
        ("gemini", {"STOP"}),
        ("bedrock", {"end_turn", "stop_sequence", "tool_use"}),
    ],
)
def test_every_reason_in_the_sdk_is_classed_and_ends_a_run_as_its_class_says(kind, whole):
    classes = {reason: finish for finish, reasons in FINISH_REASONS.items() for reason in reasons}
    reasons = sdk_reasons(kind)
    assert [reason for reason in reasons if reason.lower() not in classes] == []
    endings = {}
    with FakeModel(kind) as server:
        model = server.model()
        for reason in reasons:
            is_status = kind == "responses" and reason in get_args(ResponseStatus)
            server.replies = [{"status": reason} if is_status else {"finish": reason}]
            endings[reason] = ending(model)
    assert endings == {reason: classes[reason.lower()] for reason in reasons}
    assert {reason for reason in reasons if endings[reason] == "whole"} == whole


@pytest.mark.parametrize(
    ("kind", "reason", "expected"),
    [
        ("gemini", "CONTINUATION", "cut_off"),
        ("gemini", "MODEL_ARMOR", "refusal"),
        ("anthropic", "schema_enforcement_failed", "cut_off"),
        ("anthropic", "server_timeout", "broken"),
        ("anthropic", "model_context_window_exceeded", "cut_off"),
        ("bedrock", "malformed_tool_use", "cut_off"),
        ("openai", "length", "cut_off"),
        ("ollama", "length", "cut_off"),
        *[("openai", reason, "whole") for reason in ("eos", "eos_token", "STOP", "end_turn", "COMPLETE")],
    ],
)
def test_a_reason_means_what_its_provider_says(kind, reason, expected):
    with FakeModel(kind) as server:
        server.replies = [{"finish": reason}]
        assert ending(server.model()) == expected


@pytest.mark.parametrize("kind", ["openai", "responses", "anthropic", "bedrock", "ollama"])
def test_an_unknown_reason_does_not_pass_and_is_named(kind, caplog):
    with FakeModel(kind) as server:
        server.replies = [{"finish": "stopped_by_operator"}]
        assert ending(server.model()) == "cut_off"
    assert kind == "responses" or "stopped_by_operator" in caplog.text


@pytest.mark.parametrize(
    "metadata", [{}, {"status": "passed"}, {"finish_reason": "ok", "normalized_finish_reason": "stop"}]
)
def test_a_reply_without_a_reason_or_with_one_that_its_client_knows_is_whole(metadata):
    assert ending(ScriptedModel([AIMessage("42", response_metadata=metadata)])) == "whole"


def test_a_compatible_server_that_gives_no_reason_works():
    with FakeModel("openai") as server:
        server.replies = [{"choices": [{"index": 0, "message": {"role": "assistant", "content": "42"}}]}]
        assert ending(server.model()) == "whole"


def refusing(text):
    return chunk() | {"choices": [{"index": 0, "delta": {"refusal": text}}]}


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([chunk("42", "length"), chunk("", "length")], "cut_off"),
        ([chunk("42", "length"), chunk("", "stop")], "cut_off"),
        ([chunk("42", "stop"), chunk("", "stop")], "whole"),
        ([chunk("4", "null"), chunk("2", "stop")], "whole"),
        ([chunk("42"), chunk(usage=USAGE)], "whole"),
        ([chunk("42")], "broken"),
        ([chunk("4", usage=USAGE), chunk("2", usage=USAGE)], "broken"),
        ([chunk("42"), refusing("No."), chunk("", "stop")], "refusal"),
    ],
)
def test_a_stream_is_whole_only_if_it_ends_as_a_whole_reply_does(chunks, expected):
    with FakeModel("openai") as server:
        server.replies = [events(*chunks)]
        assert ending(server.model(streaming=True)) == expected


@pytest.mark.parametrize("kind", ["anthropic", "gemini", "bedrock"])
def test_a_providers_stream_is_an_answer_with_its_end_and_an_error_without(kind):
    with FakeModel(kind) as server:
        server.replies = [server.stream(whole=True), server.stream(whole=False)]
        agent = create_reflexion_agent(server.model(), evaluator=lambda s: s.answer == "42")
        *_, (_, result) = agent.stream({"task": "x"}, stream_mode=["messages", "values"])
        assert result["status"] == "passed"
        assert (result["usage"]["input_tokens"], result["usage"]["output_tokens"]) == (10, 2)
        with pytest.raises((IncompleteStreamError, ConnectionError)):  # Bedrock's client raises the second.
            list(agent.stream({"task": "x"}, stream_mode="messages"))


def test_closing_chunks_are_whole_together_only_if_each_is_whole_alone():
    rng, whole = random.Random(0), sorted(FINISH_REASONS["whole"])
    others = [*sorted(set().union(*FINISH_REASONS.values()) - set(whole)), "sto", "stopped", "unknown", "?"]
    for _ in range(2000):
        bad = rng.choices(others, k=rng.randrange(2))
        reasons = [*rng.choices(whole, k=rng.randrange(1, 4)), *bad]
        rng.shuffle(reasons)
        chunks = [AIMessageChunk("", response_metadata={"finish_reason": each}) for each in reasons]
        assert (finish_of(reduce(add, chunks)) == "whole") == (not bad), reasons

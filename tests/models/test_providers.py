"""Refusals and errors, through each provider's real client."""

import httpx
import pytest
from clients import MODELS, FakeModel, drop_connection, events
from langchain_core.exceptions import ModelRefusalError
from langgraph.checkpoint.memory import InMemorySaver

from reflexion_graph import create_reflexion_agent
from reflexion_graph.engine.models.errors import error_kind


def run(server, **settings):
    agent = create_reflexion_agent(server.model(), evaluator=lambda s: s.answer == "42", **settings)
    return agent.invoke({"task": "Six sevens?"})


def error_kind_for(server, reply):
    server.replies = [reply]
    with pytest.raises(Exception) as raised:
        run(server)
    assert server.bodies, raised.value
    return error_kind(raised.value)


@pytest.mark.parametrize("kind", MODELS)
def test_a_whole_reply_passes_and_its_tokens_are_counted(kind):
    with FakeModel(kind) as server:
        result = run(server)
    assert result["status"] == "passed"
    assert result["usage"]["input_tokens"] == 10


REFUSALS = [
    ("openai", {"finish": "content_filter"}),
    ("responses", {"finish": "content_filter"}),
    ("responses", {"block": {"type": "refusal", "refusal": "I cannot help."}}),
    ("anthropic", {"finish": "refusal"}),
    ("gemini", {"finish": "SAFETY"}),
    ("gemini", {"finish": "RECITATION"}),
    ("gemini", {"finish": "PROHIBITED_CONTENT"}),
    ("gemini", {"candidates": [], "promptFeedback": {"blockReason": "SAFETY"}}),
    ("bedrock", {"finish": "guardrail_intervened"}),
    ("bedrock", {"finish": "content_filtered"}),
]


@pytest.mark.parametrize(("kind", "refusal"), REFUSALS)
def test_a_refusal_is_never_an_answer(kind, refusal):
    with FakeModel(kind) as server, pytest.raises(ModelRefusalError):
        server.replies = [refusal]
        run(server)


@pytest.mark.parametrize(
    "reply",
    [
        {"finish": "error"},
        {"error": {"code": 502, "message": "Provider returned error"}},
    ],
)
def test_a_failure_that_comes_with_status_200_is_a_transient_error(reply):
    with FakeModel("openai") as server:
        assert error_kind_for(server, reply) == "transient"


@pytest.mark.parametrize(
    ("code", "expected"),
    [("server_error", "transient"), ("bio_policy", "refusal"), ("invalid_image", "fatal")],
)
def test_a_failed_response_of_the_responses_api_goes_by_its_code(code, expected):
    with FakeModel("responses") as server:
        assert (
            error_kind_for(server, {"status": "failed", "error": {"code": code, "message": "Sorry."}})
            == expected
        )


@pytest.mark.parametrize(
    ("kind", "code", "expected"),
    [
        ("anthropic", "rate_limit_error", "transient"),
        ("anthropic", "timeout_error", "transient"),
        ("anthropic", "overloaded_error", "transient"),
        ("anthropic", "billing_error", "fatal"),
        ("openai", "cyber_policy", "refusal"),
        ("responses", "cyber_policy", "refusal"),
        ("responses", "server_error", "transient"),
    ],
)
def test_an_error_inside_a_stream_goes_by_its_code(kind, code, expected):
    error = {"type": code, "code": code, "message": "Sorry."}
    with FakeModel(kind) as server, pytest.raises(Exception, match="Sorry") as raised:
        server.replies = [events({"type": "error", "error": error})]
        create_reflexion_agent(server.model(streaming=True), evaluator=bool).invoke({"task": "x"})
    assert error_kind(raised.value) == expected


def test_an_error_inside_ollamas_stream_is_transient():
    with FakeModel("ollama") as server:
        assert (
            error_kind_for(server, lambda handler: handler.send({"error": "runner stopped"})) == "transient"
        )


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(("status", "expected"), [(500, "transient"), (429, "transient"), (401, "fatal")])
def test_a_status_means_the_same_for_every_provider(kind, status, expected):
    with FakeModel(kind) as server:
        assert error_kind_for(server, server.error(status)) == expected


@pytest.mark.parametrize("kind", MODELS)
def test_a_dropped_connection_is_transient(kind):
    with FakeModel(kind) as server:
        assert error_kind_for(server, drop_connection) == "transient"


@pytest.mark.parametrize(
    ("kind", "status", "code", "message", "expected"),
    [
        ("openai", 429, "insufficient_quota", "You exceeded your current quota", "fatal"),
        ("openai", 429, "rate_limit_exceeded", "Limit reached. See /settings/billing", "transient"),
        ("openai", 402, None, "Insufficient credits", "fatal"),
        ("openai", 400, "unsupported_value", "'temperature' does not support 0.7", "fatal"),
        ("openai", 400, "content_policy_violation", "Your request was rejected", "refusal"),
        ("openai", 400, "content_filter", "The prompt triggered our content management policy", "refusal"),
        ("responses", 400, "invalid_prompt", "flagged as potentially violating our usage policy", "refusal"),
        ("openai", 400, "context_length_exceeded", "Too long", "overflow"),
        ("openai", 400, "exceed_context_size_error", "request (5000 tokens) is too long", "overflow"),
        ("openai", 500, "server_error", "the request exceeds the available context size", "overflow"),
        ("openai", 400, None, "This model's maximum context length is 4096 tokens", "overflow"),
        ("openai", 400, None, "The input (9 tokens) is longer than the model's context length", "overflow"),
        ("openai", 400, None, "This model's maximum prompt length is 131072 but the request", "overflow"),
        ("openai", 422, None, "Input validation error: `inputs` must have less than 4096", "overflow"),
        ("openai", 422, None, "`inputs` tokens + `max_new_tokens` must be <= 8192", "overflow"),
        ("openai", 400, "invalid_parameter_error", "Range of input length should be [1, 30720]", "overflow"),
        ("openai", 400, "bio_policy", "This content was flagged", "refusal"),
        ("responses", 400, "cyber_policy", "This content was flagged", "refusal"),
        ("openai", 429, "project_spend_limit_exceeded", "The project is at its limit", "fatal"),
        ("gemini", 429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted.", "fatal"),
        ("gemini", 429, "RESOURCE_EXHAUSTED", "Your project has exceeded its monthly spending cap", "fatal"),
        ("anthropic", 400, "invalid_request_error", "Your credit balance is too low", "fatal"),
        ("anthropic", 400, "invalid_request_error", "prompt is too long: 300000 tokens", "overflow"),
        ("anthropic", 400, "invalid_request_error", "Output blocked by content filtering policy", "refusal"),
        ("anthropic", 413, "request_too_large", "Request exceeds the maximum size", "overflow"),
        ("anthropic", 529, "overloaded_error", "Overloaded", "transient"),
        ("gemini", 400, "INVALID_ARGUMENT", "API key not valid", "fatal"),
        ("gemini", 400, "INVALID_ARGUMENT", "The input exceeds the maximum number of tokens", "overflow"),
        ("gemini", 429, "RESOURCE_EXHAUSTED", "You exceeded your current quota", "transient"),
        ("bedrock", 429, "ThrottlingException", "Too many tokens, please wait", "transient"),
        ("bedrock", 424, "ModelErrorException", "The model failed", "transient"),
        ("bedrock", 400, "ValidationException", "Input is too long for requested model.", "overflow"),
        ("bedrock", 403, "AccessDeniedException", "You don't have access to the model", "fatal"),
        ("ollama", 404, None, "model 'llama3.2' not found", "fatal"),
        ("ollama", 500, None, "model requires more system memory than is available", "fatal"),
        ("ollama", 400, None, "the input length exceeds the context length", "overflow"),
    ],
)
def test_an_errors_words_come_before_its_status(kind, status, code, message, expected):
    with FakeModel(kind) as server:
        assert error_kind_for(server, server.error(status, message, code)) == expected


def test_a_users_own_error_is_fatal_whatever_it_says():
    assert error_kind(ValueError("content_filter: the prompt is too long")) == "fatal"


def test_a_5xx_of_a_langgraph_server_is_transient():
    response = httpx.Response(503, request=httpx.Request("POST", "http://127.0.0.1/runs"))
    assert error_kind(httpx.HTTPStatusError("", request=response.request, response=response)) == "transient"


@pytest.mark.parametrize(("kind", "refusal"), dict(REFUSALS).items())
def test_refusals_after_the_first_trial_keep_its_answer(kind, refusal):
    with FakeModel(kind) as server:
        server.replies = ["41", refusal]
        result = run(server)
    assert result["answer"] == "41"
    assert "refused" in result["reason"]
    assert result["usage"]["calls"] == 3


def test_an_overflow_in_the_reflector_skips_only_the_reflection():
    with FakeModel("openai") as server:
        server.replies = ["41", server.error(400, "too long", "exceed_context_size_error"), "42"]
        result = run(server)
    assert result["status"] == "passed"
    assert result["reflections"] == []


def test_an_empty_account_after_the_first_trial_is_an_error_and_the_run_resumes():
    thread = {"configurable": {"thread_id": "1"}}
    with FakeModel("anthropic") as server:
        server.replies = ["41", server.error(400, "Your credit balance is too low"), "Count again.", "42"]
        agent = create_reflexion_agent(
            server.model(), evaluator=lambda s: s.answer == "42", checkpointer=InMemorySaver()
        )
        with pytest.raises(Exception, match="credit balance"):
            agent.invoke({"task": "Six sevens?"}, thread)
        assert agent.invoke(None, thread)["usage"]["calls"] == 3

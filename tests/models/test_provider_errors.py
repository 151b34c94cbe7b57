"""A provider's errors at the command line."""

import json
import os
import subprocess

import pytest
from cli_runs import ASK, COMMAND, newest_run
from langgraph.checkpoint.memory import InMemorySaver
from langsmith_server import LangSmith
from servers import failure

from reflexion_graph import create_reflexion_agent, load_model


@pytest.mark.parametrize("error", [failure(429, headers={"Retry-After": "0.1"}), failure(500)])
def test_a_transient_error_is_retried_and_counted_once(cli, provider, error):
    provider.replies = [error, error, "42"]
    assert (cli(*ASK, "--json", *provider.flags).json()["usage"]["calls"], len(provider.requests)) == (1, 3)


@pytest.mark.parametrize(
    ("failure", "requests", "message"),
    [
        (failure(500), 3, "answered with an error"),
        (failure(404, "no such model"), 1, "does not know the model"),
        (
            failure(
                400,
                "context_length_exceeded: the maximum context length is 8",
                code="context_length_exceeded",
            ),
            1,
            "prompt too long",
        ),
        (lambda handler: handler.send(b'{"choices": ['), 1, "not JSON"),
        ("hang", 3, "did not answer in time"),
    ],
)
def test_a_lasting_error_is_named_and_the_run_resumes(cli, provider, monkeypatch, failure, requests, message):
    if failure == "hang":
        failure = provider.hang
        monkeypatch.setenv("REFLEXION_REQUEST_TIMEOUT", "1")
    provider.replies = lambda request: failure
    done = cli(*ASK, *provider.flags)
    assert (done.status, len(provider.requests), message in done.err) == (3, requests, True), done.err
    provider.replies = ["42"]
    assert cli("runs", "resume", newest_run(cli)).out == "42\n"


def test_half_a_stream_is_an_error_and_never_an_answer(provider):
    half = json.dumps({"id": "1", "choices": [{"index": 0, "delta": {"role": "assistant", "content": "4"}}]})
    provider.replies = [
        lambda handler: handler.send(f"data: {half}\n\n".encode(), kind="text/event-stream"),
        "42",
    ]
    agent = create_reflexion_agent(
        load_model("any", provider.url), evaluator=bool, checkpointer=InMemorySaver()
    )
    thread = {"configurable": {"thread_id": "1"}}
    with pytest.raises(Exception, match="stream"):
        list(agent.stream({"task": "x"}, thread, stream_mode="messages"))
    assert agent.invoke(None, thread)["answer"] == "42"


def test_a_key_that_a_provider_repeats_is_in_no_output_checkpoint_or_trace(provider, home):
    key = "sk-0123456789abcdef"
    provider.replies = [failure(401, f"Incorrect API key provided: {key}")]
    with LangSmith() as langsmith:
        environment = (
            os.environ | langsmith.environment | {"OPENAI_API_KEY": key, "LANGSMITH_TRACING": "true"}
        )
        done = subprocess.run([*COMMAND, *ASK, *provider.flags], env=environment, capture_output=True)
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    for place in (done.stderr, stored, langsmith.received):
        assert (b"Incorrect API key" in place, key.encode() in place) == (True, False)

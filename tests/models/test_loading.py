"""Models by name, through their real clients."""

import asyncio

import pytest
from cli_runs import ASK
from clients import FakeModel

from reflexion_graph import load_model, run_benchmark
from reflexion_graph.engine.models import ModelCache
from reflexion_graph.engine.models.errors import error_kind


@pytest.fixture
def serve(monkeypatch):
    """Starts a fake provider, and points every provider's environment variables at it."""

    def start(kind):
        server = FakeModel(kind)
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "AZURE_OPENAI_ENDPOINT", "OLLAMA_HOST"):
            monkeypatch.setenv(name, server.address)
        for name in ("OPENAI", "ANTHROPIC", "AZURE_OPENAI"):
            monkeypatch.setenv(f"{name}_API_KEY", "dummy")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "dummy")
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.address)
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.address)
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
        return server

    return start


@pytest.mark.parametrize(("name", "sent"), [("claude-opus-4-7", None), ("claude-sonnet-4-6", 0.7)])
def test_a_temperature_is_sent_only_to_a_model_that_takes_one(serve, name, sent):
    with serve("anthropic") as server:
        load_model(f"anthropic:{name}", temperature=0.7, max_tokens=50).invoke("x")
    assert server.bodies[0].get("temperature") == sent


@pytest.mark.parametrize(
    ("kind", "name", "sent"),
    [
        ("openai", "openai:gpt-4o", 0.7),
        ("openai", "openai:qwen3-8b", 0.7),
        ("openai", "openai:gpt-oss-20b", 0.7),
        ("anthropic", "anthropic:claude-sonnet-4-6", 0.7),
        ("openai", "openai:gpt-6-luna", None),
        ("openai", "openai:gpt-9", None),
        ("openai", "openai:o3", None),
        ("openai", "openai:anthropic/claude-opus-5", None),
        ("anthropic", "anthropic:claude-mythos-5-2", None),
    ],
)
def test_our_default_temperature_goes_only_to_a_model_that_surely_takes_one(serve, caplog, kind, name, sent):
    with serve(kind) as server:
        load_model(name, max_tokens=50, default_temperature=0.7).invoke("x")
    assert server.bodies[0].get("temperature") == sent
    assert "temperature" not in caplog.text


def test_a_users_temperature_is_sent_or_they_are_told(serve, caplog):
    with serve("openai") as server:
        for name in ("gpt-6-luna", "gpt-5.5"):
            load_model(f"openai:{name}", temperature=0.2, default_temperature=0.7).invoke("x")
    assert [body.get("temperature") for body in server.bodies] == [0.2, None]
    assert caplog.messages == ["The model gpt-5.5 takes no temperature, so none is sent."]


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("anthropic:claude-sonnet-4-6", "ANTHROPIC_API_KEY"),
        ("google_genai:gemini-2.5-flash", "GOOGLE_API_KEY"),
        ("bedrock_converse:us.anthropic.claude-sonnet-4-6", "AWS_PROFILE"),
    ],
)
def test_a_missing_key_is_bad_input_and_names_its_variable(serve, cli, monkeypatch, tmp_path, name, variable):
    with serve("anthropic") as server:
        for key in ("ANTHROPIC_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.delenv(key)
        monkeypatch.setenv("HOME", str(tmp_path))  # It holds no profile.
        done = cli(*ASK, "--model", name)
    assert (done.status, server.bodies) == (2, [])
    assert variable in done.err


def test_anthropics_token_serves_in_place_of_a_key(serve, monkeypatch):
    with serve("anthropic"):
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "dummy")
        assert load_model("anthropic:claude-sonnet-4-6", max_tokens=50).invoke("x").text == "42"


def test_ollama_gets_the_limit_on_a_reply(serve):
    with serve("ollama") as server:
        load_model("ollama:llama3.2", max_tokens=50).invoke("x")
    assert server.bodies[0]["options"]["num_predict"] == 50


@pytest.mark.parametrize(("name", "sent"), [("llama3.2", 50), ("gpt-5.1", None)])
def test_a_compatible_server_also_gets_the_older_name_of_the_limit(serve, name, sent):
    with serve("openai") as server:
        load_model(name, server.address, max_tokens=50).invoke("x")
    assert server.bodies[0]["max_completion_tokens"] == 50
    assert server.bodies[0].get("max_tokens") == sent


def test_a_server_gets_no_seed_since_retries_would_all_be_alike(serve):
    with serve("openai") as server:
        load_model("any", server.address, seed=1).invoke("x")
    assert "seed" not in server.bodies[0]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("openai", "azure_openai:gpt-4o"),
        ("anthropic", "anthropic:claude-sonnet-4-6"),
        ("bedrock", "bedrock_converse:us.anthropic.claude-sonnet-4-6"),
    ],
)
def test_a_stalled_request_times_out_and_is_sent_again(serve, monkeypatch, kind, name):
    monkeypatch.setenv("REFLEXION_REQUEST_TIMEOUT", "1")
    with serve(kind) as server:
        server.replies = [server.hang, "42"]
        assert load_model(name, max_tokens=50).invoke("x").text == "42"
        assert server.hanging


def test_a_stalled_ollama_is_a_transient_error(serve, monkeypatch):
    monkeypatch.setenv("REFLEXION_REQUEST_TIMEOUT", "0.1")
    with serve("ollama") as server, pytest.raises(Exception, match="timed out") as raised:
        server.replies = [server.hang]
        load_model("ollama:llama3.2").invoke("x")
    assert error_kind(raised.value) == "transient"


def test_gemini_gets_the_timeout(monkeypatch):
    monkeypatch.setenv("REFLEXION_REQUEST_TIMEOUT", "1")
    with FakeModel("gemini") as server, pytest.raises(Exception, match="timed out"):
        server.replies = [server.hang]
        monkeypatch.setattr("langchain.chat_models.init_chat_model", lambda _, **given: server.model(**given))
        load_model("google_genai:gemini-2.5-flash").invoke("x")


def test_a_benchmark_runs_twice_in_one_process(serve, tmp_path):
    tasks = [{"question": "Six sevens?", "answer": "42"}]
    with serve("openai") as server:
        for out in ("first", "second"):
            run_benchmark(tasks, model="openai:gpt-4o", out=tmp_path / out)
    assert len(server.bodies) == 2


def test_a_model_given_by_name_serves_one_event_loop_after_another(serve):
    with serve("ollama"):
        cache = ModelCache()

        async def answer():
            return (await (await cache.get("ollama:llama3.2")).ainvoke("x")).text

        assert [asyncio.run(answer()) for _ in range(2)] == ["42"] * 2

"""Dollars. Each expected cost is worked out from the provider's price for a million tokens."""

import subprocess
import sys

import pytest
from clients import FakeModel, chunk, events
from langchain_core.caches import InMemoryCache

from reflexion_graph import create_reflexion_agent, load_model
from reflexion_graph.engine.models.prices import Called, cost_of

OPENAI = {"prompt_tokens": 2000, "completion_tokens": 300, "total_tokens": 2300}
OPENAI |= {"prompt_tokens_details": {"cached_tokens": 1536}}
OPENAI |= {"completion_tokens_details": {"reasoning_tokens": 200}}
RESPONSES = {"input_tokens": 2000, "output_tokens": 300, "total_tokens": 2300}
RESPONSES |= {"input_tokens_details": {"cached_tokens": 1536}}
RESPONSES |= {"output_tokens_details": {"reasoning_tokens": 200}}
ANTHROPIC = {"input_tokens": 100, "output_tokens": 300, "cache_read_input_tokens": 4000}
ANTHROPIC |= {"cache_creation_input_tokens": 1500}
BY_LIFETIME = {"cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 500}}
GEMINI = {"promptTokenCount": 5000, "cachedContentTokenCount": 4000, "candidatesTokenCount": 100}
GEMINI |= {"thoughtsTokenCount": 200, "totalTokenCount": 5300}
BEDROCK = {"inputTokens": 100, "outputTokens": 300, "totalTokens": 5900}
BEDROCK |= {"cacheReadInputTokens": 4000, "cacheWriteInputTokens": 1500}


def usage_of(kind, reply, name=None, options=None, **settings):
    with FakeModel(kind) as server:
        server.replies, server.name = [reply], name or server.name
        agent = create_reflexion_agent(server.model(**options or {}), evaluator=bool, **settings)
        return agent.invoke({"task": "Six sevens?"})["usage"]


@pytest.mark.parametrize(
    ("kind", "reply", "cached", "millionths"),
    [
        ("openai", {"usage": OPENAI}, 1536, 464 * 2.5 + 1536 * 1.25 + 300 * 10),
        ("responses", {"usage": RESPONSES}, 1536, 464 * 2.5 + 1536 * 1.25 + 300 * 10),
        ("openai", {"usage": OPENAI, "service_tier": "priority"}, 1536, 464 * 4.25 + 1536 * 2.125 + 300 * 17),
        ("anthropic", {"usage": ANTHROPIC}, 4000, 100 * 3 + 4000 * 0.3 + 1500 * 3.75 + 300 * 15),
        (
            "anthropic",
            {"usage": ANTHROPIC | BY_LIFETIME},
            4000,
            100 * 3 + 4000 * 0.3 + 1000 * 3.75 + 500 * 6 + 300 * 15,
        ),
        ("gemini", {"usage": GEMINI}, 4000, 1000 * 0.3 + 4000 * 0.03 + 300 * 2.5),
        ("bedrock", {"usage": BEDROCK}, 4000, 100 * 3.3 + 4000 * 0.33 + 1500 * 4.125 + 300 * 16.5),
    ],
)
def test_cached_and_reasoning_tokens_cost_what_the_provider_bills(kind, reply, cached, millionths):
    usage = usage_of(kind, reply)
    assert usage["cached_tokens"] == cached
    assert usage["cost"] == pytest.approx(millionths / 1e6)


def counts(read, written, total=None, **more):
    return {
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": total or read + written,
    } | more


def test_a_stream_with_two_closing_chunks_costs_the_same_as_with_one():
    closing = chunk(finish="stop", service_tier="priority")
    reply = events(chunk("42"), closing, closing | {"usage": counts(100, 10)})
    assert usage_of("openai", reply, options={"streaming": True})["cost"] == pytest.approx(595e-6)


@pytest.mark.parametrize("written", [[200] * 20, range(10, 201, 10)], ids=["the same", "growing"])
def test_running_totals_in_a_stream_are_not_added_up(written):
    chunks = [chunk("4", usage=counts(500, each)) for each in written]
    usage = usage_of("openai", events(*chunks, chunk(finish="stop")), options={"streaming": True})
    assert (usage["input_tokens"], usage["output_tokens"]) == (500, 200)
    assert usage["cost"] == pytest.approx((500 * 2.5 + 200 * 10) / 1e6)


@pytest.mark.parametrize(
    "reported",
    [
        counts(10, 5, 915, completion_tokens_details={"reasoning_tokens": 900}),
        counts(10, 5, 15, completion_tokens_details={"reasoning_tokens": 900}),
        counts(10, 5, 915),
        counts(10, 905, completion_tokens_details={"reasoning_tokens": 900}),
    ],
    ids=["beside the output", "beside the total", "in the total alone", "inside the output"],
)
def test_reasoning_counts_once_wherever_it_is_reported_and_trips_a_budget(reported):
    with FakeModel("openai") as server:
        server.replies = [{"usage": reported}]
        agent = create_reflexion_agent(server.model(), evaluator=lambda s: False, token_budget=500)
        result = agent.invoke({"task": "x"})
    assert (result["status"], result["usage"]["output_tokens"]) == ("out_of_budget", 905)


@pytest.mark.parametrize(
    ("name", "reported", "millionths"),
    [
        ("deepseek-chat", counts(1000, 10, prompt_cache_hit_tokens=900), 100 + 900 * 0.1 + 20),
        ("gpt-5.6", counts(1000, 10, prompt_tokens_details={"cache_write_tokens": 800}), 200 + 1000 + 20),
        ("claude-opus-5", counts(1000, 10, cache_creation_input_tokens=800), 200 + 1000 + 20),
        ("claude-opus-5", counts(100, 10, cache_read_input_tokens=900), 100 + 900 * 0.1 + 20),
    ],
)
def test_the_cache_is_billed_under_each_servers_name_for_it(name, reported, millionths):
    prices = {name: {"input": 1, "output": 2, "cached": 0.1}}
    cost = usage_of("openai", {"usage": reported}, name, prices=prices)["cost"]
    assert cost == pytest.approx(millionths / 1e6)


def test_a_write_to_openais_cache_costs_a_quarter_more_at_the_list_price():
    reported = counts(1000, 10, prompt_tokens_details={"cache_write_tokens": 800})
    cost = usage_of("openai", {"usage": reported}, "gpt-6-luna")["cost"]
    assert cost == pytest.approx((200 * 0.1 + 800 * 0.125 + 10 * 0.5) / 1e6)


@pytest.mark.parametrize(
    ("name", "millionths"),
    [("claude-sonnet-4-6", 60), ("anthropic/claude-sonnet-4-6", 60), ("gemini-2.5-flash", 8)],
)
def test_a_closed_model_has_its_price_through_a_compatible_proxy(name, millionths):
    assert usage_of("openai", {}, name)["cost"] == pytest.approx(millionths / 1e6)


def test_geminis_tier_is_the_one_that_was_asked_for():
    standard, flex, priority = (
        usage_of("gemini", {}, "gemini-4-neon", {"service_tier": tier})["cost"]
        for tier in ("standard", "flex", "priority")
    )
    assert (flex, priority) == (pytest.approx(standard / 2), pytest.approx(standard * 1.8))


def test_the_tier_in_the_reply_overrules_the_one_that_was_asked_for():
    cost = usage_of("openai", {"service_tier": "default"}, options={"service_tier": "priority"})["cost"]
    assert cost == pytest.approx(45e-6)


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("openai", {"service_tier": "scale"}),
        ("anthropic", {"usage": {"input_tokens": 10, "output_tokens": 2, "inference_geo": "us"}}),
        ("bedrock", {"serviceTier": {"type": "priority"}}),
    ],
)
def test_a_tier_without_listed_rates_has_no_cost_and_a_budget_goes_by_the_standard_ones(kind, reply):
    with FakeModel(kind) as server:
        server.replies = [reply]
        agent = create_reflexion_agent(server.model(), evaluator=lambda s: False, cost_budget=40e-6)
        result = agent.invoke({"task": "x"})
    assert (result["status"], result["usage"]["calls"], result["usage"]["cost"]) == ("out_of_budget", 1, None)


def test_a_stream_that_broke_off_was_paid_for_so_the_cost_is_unknown():
    def actor(brief):
        return brief.model.with_retry(wait_exponential_jitter=False).invoke("x")

    with FakeModel("openai") as server:
        whole = events(chunk("42", "stop", usage=counts(10, 2)))
        server.replies = [events(chunk("4"), {"error": {"message": "Sorry."}}), whole]
        agent = create_reflexion_agent(server.model(streaming=True), actor=actor, evaluator=bool)
        usage = agent.invoke({"task": "x"})["usage"]
    assert (usage["calls"], usage["cost"]) == (2, None)


def test_a_long_prompt_is_billed_at_the_higher_tier():
    reply = {"usage": {"input_tokens": 300_000, "output_tokens": 1000}}
    assert usage_of("anthropic", reply, "claude-sonnet-4-5")["cost"] == pytest.approx(0.3 * 6 + 0.001 * 22.5)


@pytest.mark.parametrize(
    ("kind", "name", "usage", "millionths"),
    [
        ("openai", "gpt-4o", OPENAI, 464 + 1536 * 0.1 + 300 * 2),
        ("anthropic", "claude-sonnet-4-6", ANTHROPIC | BY_LIFETIME, 100 + 400 + 1000 * 1.25 + 500 * 2 + 600),
        ("gemini", "google_genai:gemini-2.5-flash", GEMINI, 1000 + 4000 * 0.1 + 300 * 2),
        (
            "bedrock",
            "bedrock_converse:us.anthropic.claude-sonnet-4-6",
            BEDROCK,
            100 + 4000 * 0.1 + 1500 * 1.25 + 300 * 2,
        ),
    ],
)
def test_the_users_price_comes_first(kind, name, usage, millionths):
    prices = {name: {"input": 1, "output": 2, "cached": 0.1}}
    assert usage_of(kind, {"usage": usage}, prices=prices)["cost"] == pytest.approx(millionths / 1e6)


@pytest.mark.parametrize(
    ("kind", "name", "reply"),
    [
        ("ollama", "llama3.2", {}),
        ("openai", "gpt-oss-120b", {}),
        ("openai", "deepseek-chat", {}),
        ("openai", "gpt-4o", {"model": "qwen3-8b.gguf"}),
        ("anthropic", "claude-sonnet-4-5-distilled", {}),
    ],
)
def test_a_self_hosted_or_similar_model_has_no_price(kind, name, reply):
    assert usage_of(kind, reply, name)["cost"] is None


@pytest.mark.parametrize(
    ("provider", "name", "address", "entry"),
    [
        ("anthropic", "claude-sonnet-4-5-20250929", None, "anthropic claude-sonnet-4-5"),
        ("openai", "ft:gpt-4o-mini-2024-07-18:team::a1", None, "openai ft:gpt-4o-mini"),
        ("openai", "openai/gpt-oss-120b", "https://api.groq.com/openai/v1", "groq openai/gpt-oss-120b"),
    ],
)
def test_a_dated_name_or_a_known_host_finds_its_entry(provider, name, address, entry):
    found = Called(provider, name, address=address).listed()
    assert f"{found.provider.id} {found.model.id}" == entry


def test_an_entry_without_a_price_is_unknown_and_not_free():
    assert cost_of({"input_tokens": 5, "output_tokens": 5}, Called("google_genai", "gemma-3"), {}) is None


def test_the_embedded_model_costs_nothing():
    pytest.importorskip("xllamacpp")
    assert cost_of({"input_tokens": 5, "output_tokens": 5}, Called.of(load_model("local")), {}) == 0


def test_a_reply_from_langchains_cache_costs_nothing():
    with FakeModel("openai") as server:
        agent = create_reflexion_agent(server.model(cache=InMemoryCache()), evaluator=bool)
        costs = [agent.invoke({"task": "x"})["usage"]["cost"] for _ in range(2)]
    assert costs == [pytest.approx(45e-6), 0]


@pytest.mark.parametrize("reply", [{}, {"model": "a-proxy"}])
def test_a_cost_budget_goes_by_the_list_price_of_the_model_asked_for(reply):
    with FakeModel("openai") as server:
        server.replies = [reply]
        agent = create_reflexion_agent(server.model(), evaluator=lambda s: False, cost_budget=80e-6)
        assert agent.invoke({"task": "x"})["status"] == "out_of_budget"
    assert len(server.bodies) == 2


def test_a_cost_budget_without_a_price_is_refused_before_any_call():
    with (
        FakeModel("ollama") as server,
        pytest.raises(ValueError, match=r"none is known for the model 'llama3"),
    ):
        create_reflexion_agent(server.model(), evaluator=bool, cost_budget=1).invoke({"task": "x"})
    assert server.bodies == []


def test_the_price_list_is_not_imported_for_a_self_hosted_model():
    code = (
        "import sys; from reflexion_graph.engine.models.price_list import listed;"
        "listed('openai', 'qwen3', 'http://127.0.0.1:1/v1'); listed('ollama', 'qwen3', None);"
        "print('genai_prices' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"

"""Cache marks, as each provider's real client sends them."""

import json
import re

import pytest
from clients import FakeModel
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware

from reflexion_graph import ReflexionMiddleware, create_reflexion_agent, judge

LONG = "A line of a long document.\n" * 300 + "Six sevens?"
PLAYBOOK = "- A rule that holds for every task.\n" * 100 + "- The last rule."
MARK = {"cache_control": {"type": "ephemeral"}}
MARK_KEYS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
MARKING = [("anthropic", None), ("bedrock", None), ("openai", "gpt-6-luna"), ("responses", "gpt-6-luna")]


def requests_of(kind, task, name=None, **settings):
    with FakeModel(kind) as server:
        server.replies, server.name = ["41", "Count them again.", "42"], name or server.name
        agent = create_reflexion_agent(server.model(), evaluator=lambda s: s.answer == "42", **settings)
        agent.invoke({"task": task})
    return server.bodies


def marks_in(body):
    return sum(json.dumps(body).count(key) for key in MARK_KEYS)


@pytest.mark.parametrize(
    ("kind", "start"),
    [
        ("anthropic", [{"type": "text", "text": LONG, **MARK}]),
        ("bedrock", [{"text": LONG}, {"cachePoint": {"type": "default"}}]),
    ],
)
def test_every_role_marks_the_same_start(kind, start):
    bodies = requests_of(kind, LONG)
    assert [body["messages"][0]["content"][: len(start)] for body in bodies] == [start] * 3
    assert [body["system"] for body in bodies] == [bodies[0]["system"]] * 3
    assert list(map(marks_in, bodies)) == [1, 1, 1]


def test_a_mark_changes_no_text():
    marked, plain = (
        requests_of(kind, LONG)[2]["messages"][-1]["content"] for kind in ("anthropic", "openai")
    )
    assert "".join(block["text"] for block in marked) == plain


@pytest.mark.parametrize(
    ("kind", "task", "name"),
    [
        ("anthropic", "Six sevens?", None),
        ("openai", LONG, None),
        ("bedrock", LONG, "us.meta.llama4-maverick-17b-instruct-v1:0"),
    ],
    ids=["short", "caches by itself", "has no cache"],
)
def test_no_mark_is_set_where_it_gains_nothing(kind, task, name):
    assert list(map(marks_in, requests_of(kind, task, name))) == [0, 0, 0]


def test_a_run_of_one_trial_pays_for_no_cache():
    assert list(map(marks_in, requests_of("anthropic", LONG, max_trials=1))) == [0]


def test_an_actor_that_sends_the_briefs_messages_gets_the_mark():
    bodies = requests_of("anthropic", LONG, actor=lambda brief: brief.model.invoke(brief.messages))
    assert list(map(marks_in, bodies)) == [1, 1, 1]


@pytest.mark.parametrize(("own", "sent"), [(1, 2), (4, 4)])
def test_the_users_marks_stay_and_count_towards_the_limit_of_four(own, sent):
    prompt = [*[{"type": "text", "text": LONG, **MARK}] * own, {"type": "text", "text": "Well?"}]
    assert list(map(marks_in, requests_of("anthropic", {"prompt": prompt}))) == [sent] * 3


def test_the_users_own_mark_at_the_end_keeps_its_lifetime():
    block = {"type": "text", "text": LONG, "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    assert requests_of("anthropic", {"prompt": [block]})[2]["messages"][0]["content"][0] == block


def marked_starts(body):
    """All that the request holds before each of its marks. A provider's cache matches these exactly."""
    parts = [body.get(key) for key in ("output_config", "outputConfig", "response_format", "text", "system")]
    text = json.dumps([*parts, body.get("messages") or body["input"]])
    return [text[: mark.start()] for mark in re.finditer("|".join(MARK_KEYS), text)]


@pytest.fixture
def playbook(tmp_path):
    (tmp_path / "playbook.md").write_text(PLAYBOOK)
    return tmp_path / "playbook.md"


@pytest.mark.parametrize("kind", ["openai", "responses"])
def test_newer_gpt_models_get_a_breakpoint_after_the_task_and_write_nothing_else(kind):
    bodies = requests_of(kind, LONG, "gpt-5.6")
    [start] = marked_starts(bodies[0])
    assert "Six sevens?" in start
    assert list(map(marked_starts, bodies)) == [[start]] * 3
    assert [body["prompt_cache_options"] for body in bodies] == [{"mode": "explicit"}] * 3


def test_the_users_own_cache_options_stay():
    with FakeModel("openai") as server:
        server.name = "gpt-5.6"
        model = server.model(prompt_cache_options={"mode": "implicit"})
        create_reflexion_agent(model, evaluator=bool).invoke({"task": LONG})
    assert server.bodies[0]["prompt_cache_options"] == {"mode": "implicit"}


@pytest.mark.parametrize(("kind", "name"), MARKING)
def test_a_judge_with_an_output_format_of_its_own_writes_nothing_to_the_cache(kind, name):
    with FakeModel(kind) as server:
        server.name = name or server.name
        model = server.model()
        model.profile = {**model.profile, "structured_output": True}
        create_reflexion_agent(model, evaluator=judge("It is right")).invoke({"task": LONG})
    actor, verdict = server.bodies[:2]
    assert "json_schema" in json.dumps(verdict)
    assert (marks_in(actor), marks_in(verdict)) == (1, 0)
    assert verdict.get("prompt_cache_options") == actor.get("prompt_cache_options")


@pytest.mark.parametrize(("kind", "name"), MARKING)
def test_a_playbook_is_cached_across_tasks_even_in_runs_of_one_trial(kind, name, playbook):
    first, second = (
        requests_of(kind, task, name, playbook=playbook, max_trials=1)[0] for task in (LONG, "Two twos?")
    )
    [start] = marked_starts(first)
    assert "The last rule." in start
    assert marked_starts(second) == [start]


def test_a_playbooks_mark_lives_as_long_as_a_users_mark_after_it(playbook):
    hour = {"type": "ephemeral", "ttl": "1h"}
    task = {"prompt": [{"type": "text", "text": LONG, "cache_control": hour}]}
    assert requests_of("anthropic", task, playbook=playbook)[0]["system"][-1]["cache_control"] == hour


def test_a_playbook_and_a_task_never_take_a_request_past_four_marks(playbook):
    prompt = [*[{"type": "text", "text": LONG, **MARK}] * 3, {"type": "text", "text": "Well?"}]
    assert marks_in(requests_of("anthropic", {"prompt": prompt}, playbook=playbook)[0]) == 4


def agent_with(model, *middleware):
    return create_agent(model, system_prompt="Be brief.", middleware=middleware)


@pytest.mark.parametrize(("kind", "name"), MARKING)
def test_the_middlewares_playbook_is_cached_across_turns(kind, name, playbook):
    with FakeModel(kind) as server:
        server.name = name or server.name
        agent = agent_with(server.model(), ReflexionMiddleware(bool, playbook=playbook))
        for question in ("Six sevens?", "Two twos?"):
            agent.invoke({"messages": question})
    first, second = (marked_starts(body)[0] for body in server.bodies)
    assert "The last rule." in first
    assert first == second


@pytest.mark.parametrize("order", [1, -1], ids=["before ours", "after ours"])
def test_the_playbooks_mark_agrees_with_anthropics_caching_middleware(order, playbook):
    from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

    both = [AnthropicPromptCachingMiddleware(ttl="1h"), ReflexionMiddleware(bool, playbook=playbook)]
    with FakeModel("anthropic") as server:
        agent_with(server.model(), *both[::order]).invoke({"messages": "Six sevens?"})
    [body] = server.bodies
    assert body["system"][-1]["cache_control"]["ttl"] == "1h"
    assert marks_in(body) == json.dumps(body).count('"1h"') <= 3


@pytest.mark.parametrize("kind", ["anthropic", "bedrock"])
def test_a_fallback_to_another_provider_gets_no_mark(kind, playbook):
    with FakeModel(kind) as server, FakeModel("openai") as other:
        server.replies = [server.error(500)]
        both = ReflexionMiddleware(bool, playbook=playbook), ModelFallbackMiddleware(other.model())
        agent_with(server.model(), *both).invoke({"messages": "Six sevens?"})
    assert list(map(marks_in, other.bodies)) == [0]


def test_a_reflector_whose_start_lacks_the_actors_playbook_writes_nothing_to_the_cache(playbook):
    assert list(map(marks_in, requests_of("anthropic", LONG, playbook=playbook))) == [2, 0, 2]


def test_a_short_playbook_is_marked_only_in_the_middleware_where_tools_count_too(playbook):
    playbook.write_text("- One rule.")
    assert marks_in(requests_of("anthropic", "Six sevens?", playbook=playbook)[0]) == 0
    with FakeModel("anthropic") as server:
        agent_with(server.model(), ReflexionMiddleware(bool, playbook=playbook)).invoke({"messages": "x"})
    assert marks_in(server.bodies[0]) == 1

"""A fake Ollama server that, like the server, drops the start of a long prompt unless it is told not to."""

from contextlib import suppress

import pytest
from clients import FakeModel
from langchain.agents import create_agent
from ollama import ResponseError

from reflexion_graph import ReflexionMiddleware, create_reflexion_agent
from reflexion_graph.engine.models.errors import error_kind

LONG = "word " * 5000


@pytest.fixture
def server():
    def reply(handler):
        request = server.bodies[-1]
        if len(str(request["messages"])) > 10_000 and request.get("truncate") is False:
            return server.error(400, "the prompt is longer than the context length available")(handler)
        return handler.send(server.body())

    with FakeModel("ollama") as server:
        server.replies = [reply]
        yield server


def error_in(run):
    with pytest.raises(Exception) as raised:
        run()
    return error_kind(raised.value)


@pytest.mark.parametrize("actor", [None, lambda brief: brief.model.invoke(brief.messages)])
def test_a_prompt_that_does_not_fit_is_an_overflow(server, invoke, actor):
    agent = create_reflexion_agent(server.model(), actor=actor, evaluator=bool)
    assert error_in(lambda: invoke(agent, {"task": LONG})) == "overflow"


def test_it_is_an_overflow_in_the_middleware_too(server):
    agent = create_agent(server.model(), middleware=[ReflexionMiddleware(bool)])
    assert error_in(lambda: agent.invoke({"messages": LONG})) == "overflow"


def test_the_models_other_users_see_no_change(server):
    model = server.model()
    assert create_reflexion_agent(model, evaluator=bool).invoke({"task": "Straße?"})["status"] == "passed"
    model.invoke(LONG)
    assert [body.get("truncate") for body in server.bodies] == [False, None]


@pytest.mark.parametrize("task", ["Short.", LONG], ids=["answer", "error"])
def test_the_models_http_clients_are_left_as_they_were(server, invoke, task):
    def mine(request):
        pass

    model = server.model()
    hooks = model._client._client.event_hooks, model._async_client._client.event_hooks
    hooks[0]["request"].append(mine)
    with suppress(ResponseError):
        invoke(create_reflexion_agent(model, evaluator=bool), {"task": task})
    assert [each["request"] for each in hooks] == [[mine], []]


def test_a_run_is_still_protected_after_another_on_the_same_model_has_ended(server):
    def actor(brief):
        create_reflexion_agent(brief.model, evaluator=bool).invoke({"task": "Short."})
        return brief.model.invoke(brief.messages)

    agent = create_reflexion_agent(server.model(), actor=actor, evaluator=bool)
    assert error_in(lambda: agent.invoke({"task": LONG})) == "overflow"


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("ollama", {"prompt_eval_count": 2050}),
        (
            "openai",
            {"system_fingerprint": "fp_ollama", "usage": {"prompt_tokens": 2050, "completion_tokens": 1}},
        ),
    ],
)
def test_a_server_that_truncates_anyway_is_found_out_by_its_count(kind, reply):
    with FakeModel(kind) as server:
        server.replies = [reply]
        agent = create_reflexion_agent(server.model(), evaluator=bool)
        assert agent.invoke({"task": LONG[:9000]})["status"] == "passed"
        assert error_in(lambda: agent.invoke({"task": LONG})) == "overflow"


def test_a_stream_without_its_last_line_is_never_an_answer():
    with FakeModel("ollama") as server:
        server.replies = [{"done": False}]
        agent = create_reflexion_agent(server.model(), evaluator=bool)
        assert error_in(lambda: agent.invoke({"task": "x"})) == "transient"

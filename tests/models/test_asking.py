"""What a request holds for each provider: schemas, images and roles."""

import json

import pytest
from clients import FakeModel
from langchain_core.exceptions import ModelRefusalError
from langchain_core.messages import HumanMessage
from pydantic import BaseModel

from reflexion_graph import create_reflexion_agent
from reflexion_graph.engine.models.replies import ask
from reflexion_graph.engine.runtime.driver import run_sync

IMAGE = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}
STRUCTURED = ["openai", "responses", "anthropic", "gemini", "bedrock", "ollama"]


class Line(BaseModel):
    title: str
    price: float | None = None


class Invoice(BaseModel):
    lines: list[Line]
    note: str | None = None


class Counts(BaseModel):
    by_name: dict[str, int]


class Tree(BaseModel):
    children: list["Tree"]


INVOICE = '{"lines": [{"title": "Tea"}]}'


def extract(server, response_format=Invoice, **settings):
    model = server.model(profile={"structured_output": True})
    return create_reflexion_agent(model, response_format=response_format, **settings).invoke({"task": "x"})


def schema_in(body):
    keys = ("response_format", "text", "output_config", "generationConfig", "outputConfig", "format")
    return json.dumps([body.get(key) for key in keys])


@pytest.mark.parametrize("kind", STRUCTURED)
def test_a_nested_schema_goes_to_the_providers_own_structured_output(kind):
    with FakeModel(kind) as server:
        server.replies = [INVOICE]
        assert extract(server)["structured_response"] == Invoice(lines=[Line(title="Tea")])
    assert "price" in schema_in(server.bodies[0])


@pytest.mark.parametrize(
    ("response_format", "reply"),
    [(list[Line], '[{"title": "Tea"}]'), (Counts, '{"by_name": {"a": 1}}'), (Tree, '{"children": []}')],
)
def test_a_schema_that_providers_refuse_or_narrow_is_asked_for_as_text(response_format, reply):
    with FakeModel("anthropic") as server:
        server.replies = [reply]
        assert extract(server, response_format)["status"] == "passed"
    assert "output_config" not in server.bodies[0]


def test_a_schema_that_the_client_refuses_is_asked_for_as_text():
    with FakeModel("anthropic") as server:
        server.replies = ['{"anything": 1}']
        assert extract(server, {"type": "object", "properties": {"anything": {}}})["status"] == "passed"


@pytest.mark.parametrize("kind", STRUCTURED)
def test_a_server_that_refuses_the_schema_is_asked_again_for_text(kind):
    with FakeModel(kind) as server:
        server.replies = [server.error(400, "plain text only"), INVOICE]
        assert extract(server)["usage"]["calls"] == 1
    assert "price" not in schema_in(server.bodies[1])


@pytest.mark.parametrize(
    ("kind", "finish"),
    [
        ("openai", "length"),
        ("responses", "max_output_tokens"),
        ("anthropic", "max_tokens"),
        ("gemini", "MAX_TOKENS"),
        ("bedrock", "max_tokens"),
    ],
)
def test_a_cut_off_structured_reply_is_a_failed_trial_and_is_paid_for(kind, finish):
    with FakeModel(kind) as server:
        server.replies = [{"text": '{"lines": [', "finish": finish}]
        result = extract(server, max_trials=1)
    assert "cut off" in result["trials"][0]["feedback"]
    assert result["usage"]["cost"] > 0


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("openai", {"finish": "content_filter"}),
        ("responses", {"block": {"type": "refusal", "refusal": "No."}}),
        ("anthropic", {"finish": "refusal"}),
        ("gemini", {"finish": "SAFETY"}),
        ("bedrock", {"finish": "guardrail_intervened"}),
    ],
)
def test_a_refused_structured_reply_is_a_refusal_and_is_not_asked_again(kind, reply):
    with FakeModel(kind) as server, pytest.raises(ModelRefusalError):
        server.replies = [reply]
        extract(server)
    assert len(server.bodies) == 1


def test_an_image_for_a_model_that_takes_none_is_an_error_before_the_call():
    with FakeModel("openai") as server, pytest.raises(ValueError, match="image input"):
        run_sync(ask(server.model(profile={"image_inputs": False}), [HumanMessage([IMAGE])]))
    assert server.bodies == []


def test_roles_alternate_whatever_the_history_holds():
    roles = ["system", "assistant", "user", "assistant", "assistant", "system", "user"]
    task = {"prompt": "Six sevens?", "history": [{"role": role, "content": "Hello."} for role in roles]}
    with FakeModel("ollama") as server:
        server.replies = ["41", "Count them again.", "42"]
        create_reflexion_agent(server.model(), evaluator=lambda s: s.answer == "42").invoke({"task": task})
    assert len(server.bodies) == 3
    for body in server.bodies:
        sent = [message["role"] for message in body["messages"]]
        assert sent == ["system", *["user", "assistant"] * (len(sent) // 2 - 1), "user"]

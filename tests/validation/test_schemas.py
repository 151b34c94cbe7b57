"""What `response_format` may be, and that what it accepted stays as it was."""

import enum
import json
import random
import re
import sqlite3
import typing
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Annotated, NotRequired
from uuid import UUID, uuid4

import pytest
import typing_extensions
from langchain.agents.structured_output import ToolStrategy
from langchain_core.utils.function_calling import convert_to_json_schema
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from pydantic import BaseModel, Field, HttpUrl, SecretStr, field_validator

from reflexion_graph import create_reflexion_agent, rules
from reflexion_graph.testing import ScriptedModel

TASK, THREAD = {"task": "Extract it."}, {"configurable": {"thread_id": "1"}}


class Payment(BaseModel):
    amount: int


def replying(form, reply):
    return create_reflexion_agent(actor=lambda brief: reply, response_format=form, max_trials=1)


def parsed(form, reply):
    return replying(form, reply).invoke(TASK)["structured_response"]


def schema_shown_for(form):
    model = ScriptedModel(["{}"])
    create_reflexion_agent(model, response_format=form, max_trials=1).invoke(TASK)
    [request] = model.requests
    return json.JSONDecoder().raw_decode(request, request.index('{"'))[0]


@pytest.mark.parametrize("base", [typing.TypedDict, typing_extensions.TypedDict])
def test_a_typed_dict_is_described_as_langchain_describes_it(base):
    class Joke(base):
        """A joke to tell."""

        setup: Annotated[str, ..., "How it starts"]
        rating: Annotated[int, None, "From 1 to 10"]
        tone: Annotated[str, "dry", "How to tell it"]

    ours, theirs = schema_shown_for(Joke), convert_to_json_schema(Joke)
    assert (ours["description"], ours["required"]) == (theirs["description"], theirs["required"])
    for key, described in theirs["properties"].items():
        assert {name: value for name, value in described.items() if value}.items() <= ours["properties"][
            key
        ].items()
    assert parsed(Joke, '{"setup": "Knock."}') == {"setup": "Knock."}


class Extras(typing.TypedDict, total=False):
    note: str


class Section(Extras):
    title: Annotated[str, Field(min_length=1)]
    parts: "NotRequired[list[Section]]"


def test_a_typed_dict_may_inherit_optional_keys_and_nest_itself():
    assert parsed(Section, '{"title": "A", "parts": [{"title": "B"}]}') == {
        "title": "A",
        "parts": [{"title": "B"}],
    }
    [trial] = replying(Section, '{"title": "A", "parts": [{"note": "B"}, {"title": ""}]}').invoke(TASK)[
        "trials"
    ]
    assert re.search(r"(?s)parts\.0\.title: Field required.*parts\.1\.title: String", trial["feedback"])


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"type": "object", "properties": {"a": {"$ref": "#/$defs/Gone"}}}, "Gone"),
        ({"name": str}, "not a valid JSON schema"),
        ({"name": "string", "title": "string"}, "name, title"),
        ({"name": "Payment", "schema": {"type": "object"}}, "name, schema"),
        ({"type": "object", "amount": {"type": "integer"}}, "'amount' is not a keyword"),
        (ToolStrategy(Payment), "the schema itself"),
        (Payment(amount=1), "must be a Pydantic model"),
        ([Payment], "must be a Pydantic model"),
        ("Payment", "must be a Pydantic model"),
        (sqlite3.Connection, "cannot be used"),
    ],
)
def test_a_format_that_cannot_work_is_refused_when_the_agent_is_built(form, message):
    with pytest.raises(ValueError, match=f"response_format.*{message}"):
        create_reflexion_agent(response_format=form)


@pytest.mark.parametrize("seed", range(2))
def test_a_damaged_schema_is_refused_at_once_or_never_raises_later(seed):
    chance = random.Random(seed)
    junk = [None, 3, "string", "#/nowhere", "#", str, [], {}, {"$ref": "#/$defs/b"}, ["a"], "(", True]
    for _ in range(60):
        part = {"type": "array", "items": {"$ref": "#/$defs/a"}}
        schema = {"type": "object", "properties": {"x": part}, "$defs": {"a": {"type": "string"}}}
        key = chance.choice(
            ["type", "items", "$ref", "required", "pattern", "$defs", "anyOf", "enum", "$schema"]
        )
        chance.choice([schema, part, schema["$defs"]["a"]])[key] = chance.choice(junk)
        try:
            agent = replying(schema, '{"x": ["a"]}')
        except ValueError as error:
            assert "response_format is not a valid JSON schema" in str(error)
            continue
        result = agent.invoke(TASK)
        assert result["structured_response"] == {"x": ["a"]} or "\n- " in result["trials"][0]["feedback"]


def test_a_rule_refuses_the_same_schemas():
    with pytest.raises(ValueError, match="checks anything"):
        rules(json_schema={"name": "string"})


class Tier(enum.Enum):
    GOLD = "gold"


@dataclass(frozen=True)
class Line:
    price: Decimal
    id: UUID = field(default_factory=uuid4)


def order_format(clock):
    class Order(BaseModel):
        id: UUID = Field(default_factory=uuid4)
        placed: datetime = Field(default_factory=datetime.now)
        lines: dict[int, Line]
        tiers: set[Tier]
        link: HttpUrl
        due: int = Field(alias="Due")

        @field_validator("due")
        @classmethod
        def is_ahead(cls, due):
            clock.append(due)
            if len(clock) > 1:
                raise ValueError("It is past.")
            return due * 10**20

    return Order


def test_what_was_accepted_stays_as_the_evaluator_saw_it():
    reply = '{"lines": {"1": {"price": "2.50"}}, "tiers": ["gold"], "link": "https://example.com", "Due": 5}'
    seen, saver = [], SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))
    agent = create_reflexion_agent(
        actor=lambda brief: reply,
        evaluator=lambda submission: not seen.append(submission.output),
        response_format=order_format([]),
        checkpointer=saver,
    )
    updates = {node: each for step in agent.stream(TASK, THREAD) for node, each in step.items()}
    assert updates["finish"]["structured_response"] == reply
    assert agent.get_state(THREAD).values["structured_response"] == seen[0]

    later = create_reflexion_agent(response_format=order_format(["long ago"]), checkpointer=saver)
    assert later.get_state(THREAD).values["structured_response"].model_dump() == seen[0].model_dump()


def test_an_object_that_json_cannot_hold_is_validated_again():
    class Login(BaseModel):
        password: SecretStr

    agent = create_reflexion_agent(actor=lambda brief: '{"password": "x"}', response_format=Login)
    assert agent.invoke(TASK)["structured_response"].password.get_secret_value() == "x"


def test_a_pattern_that_only_pydantic_knows_still_works():
    class Name(BaseModel):
        first: str = Field(pattern=r"^\p{L}+$")

    assert parsed(Name, '{"first": "Zoë"}').first == "Zoë"


def test_an_attempt_that_the_first_release_accepted_keeps_its_object():
    reply, saver = 'Like {"amount": 0}. My answer: {"amount": 12}', InMemorySaver()
    # Without a format, the attempt is stored as that release stored it: with no error, and with no object.
    create_reflexion_agent(
        actor=lambda brief: reply, evaluator=bool, checkpointer=saver, interrupt_after=["actor"]
    ).invoke(TASK, THREAD)
    resumed = create_reflexion_agent(response_format=Payment, checkpointer=saver).invoke(None, THREAD)
    assert resumed["structured_response"] == Payment(amount=12)

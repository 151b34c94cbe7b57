"""Which JSON value of a reply is its answer. It is the one that was meant, or the trial fails."""

import json
import random

import pytest
from pydantic import BaseModel, ConfigDict, Field

from reflexion_graph import create_reflexion_agent
from reflexion_graph.engine.validation.structured import InvalidOutput, ResponseFormat


class Payment(BaseModel):
    amount: int


class Contact(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    name: str | None = None
    email: str | None = Field(None, alias="mail")


class Team(BaseModel):
    members: list[Contact]


OPTIONAL = {"type": "object", "properties": {"name": {"type": "string"}, "age": {"type": "integer"}}}
RATE = {"type": "object", "properties": {"rate": {"type": "number", "minimum": 0, "maximum": 1}}}


def run(form, reply):
    agent = create_reflexion_agent(actor=lambda brief: reply, response_format=form, max_trials=1)
    return agent.invoke({"task": "Extract it."})


@pytest.mark.parametrize(
    ("form", "reply", "value"),
    [
        (list[int], "```json\n[12, 15, 19]\n```\nFor the details, see table [1].", [12, 15, 19]),
        (list[int], "[12, 15, 19]\n\nAs the census [1] has it.\n[1] Census of 2020", [12, 15, 19]),
        (list[int], "The ages are [12, 15, 19]. [] would mean none.", [12, 15, 19]),
        (list[int], "I followed [the guide](https://example.com): [12, 15, 19]", [12, 15, 19]),
        (list[int], "[12, 15]\n\n- [ ] Check the ages\n- [x] Add them\n1. [ ]", [12, 15]),
        (list[int], "There are none: [ ]", []),
        (list[int], "The answer is [7].", [7]),
        (list[int], "There are none:\n[]", []),
        (Payment, 'Of [1, 5] and [2-4], {"amount": 3}. So: { "amount":3 }', Payment(amount=3)),
        (Payment, '{"amount": 3, "why": "It says so."}', Payment(amount=3)),
        (Contact, '{"email": "a@example.com"}', Contact(mail="a@example.com")),
        (Contact, "{}", Contact()),
        (Contact, '{"name": "Nan"}', Contact(name="Nan")),
        (OPTIONAL, '{"name": "Ada", "born": 1815}', {"name": "Ada", "born": 1815}),
        (int, "```json\n7\n```", 7),
    ],
)
def test_the_value_that_was_meant_is_read(form, reply, value):
    assert run(form, reply)["structured_response"] == value


@pytest.mark.parametrize(
    ("form", "reply", "feedback"),
    [
        (Payment, 'Like {"amount": 0}. My answer: {"amount": "twelve"}', "Write only the one"),
        (Payment, 'The form:\n{"amount": 0}\nMy answer: {amount: 12}', "Write one whole JSON value"),
        (Payment, 'It should look like {"amount": 0}, but I cannot tell.', "Write the JSON value alone"),
        (Payment, 'Both: [{"amount": 1}, {"amount": 2}]', "should be an object"),
        (Payment, '{"amount": 1, "amount": 2}', '"amount" has two values'),
        (list[int], "I found none, see table [1].", "Write the JSON value alone"),
        (list[int], "Input: [4, 6, 7]\nPrimes: [7] and no more", "Write only the one"),
        (
            Contact,
            '{"Contact": {"name": "Ada"}}',
            "- Contact: This key is not in the schema. Use these: name",
        ),
        (Team, '{"members": [{"name": "Ada", "e-mail": "a@example.com"}]}', "- members.0.e-mail: "),
        (OPTIONAL, '{"properties": {"name": "Ada"}}', "- properties: "),
        (RATE, '{"rate": NaN}', "NaN is not a finite number"),
        (list[float], "[1e999]", "not a finite number"),
        (list[float], '["NaN"]', "in digits"),
        pytest.param({"items": {"$ref": "#"}}, "[" * 600 + "]" * 600, "Invalid JSON", id="deep"),
    ],
)
def test_an_ambiguous_reply_fails_and_is_told_what_to_write(form, reply, feedback):
    result = run(form, reply)
    assert (result["status"], result["structured_response"]) == ("out_of_trials", None)
    assert feedback in result["trials"][0]["feedback"]


PROSE = ["Sure.", "See table [1].", "[] would mean none.", "{} would be empty.", "Read [the guide].", "{x}"]
FORMATS = {list: ResponseFormat({"type": "array"}), dict: ResponseFormat({"type": "object"})}
FRAMES = ["{}", "```json\n{}\n```", "My answer: {}", "The result is `{}`.", "<answer>{}</answer>"]


def some_value(chance):
    numbers = [chance.randrange(200) for _ in range(chance.randrange(4))]
    return chance.choice([numbers, [numbers, [1]], {"a": numbers, "b": {"a": "[2] }"}}])


def read(value, reply):
    try:
        return FORMATS[type(value)].parse(reply)
    except InvalidOutput:
        return None


@pytest.mark.parametrize("seed", range(3))
def test_prose_repetition_cuts_and_rivals_give_the_right_value_or_an_error(seed):
    chance = random.Random(seed)
    for _ in range(150):
        value, rival = some_value(chance), some_value(chance)
        text = json.dumps(value, indent=chance.choice([None, 2]))
        framed = chance.choice(FRAMES).format(text)
        before, after = ("\n".join(chance.sample(PROSE, chance.randrange(4))) for _ in range(2))
        reply = f"{before}\n{framed}\n{after}"
        assert read(value, reply) == value, reply
        assert read(value, f"{reply}\n{chance.choice(FRAMES).format(text)}") == value, reply

        example = chance.choice(FRAMES).format(json.dumps(rival))
        cut = f"{before}\n{text[: chance.randrange(1, len(text))]}"
        for unclear in (
            reply[: len(before) + chance.randrange(len(framed))],
            f"{example}\n{reply}",
            f"{reply}\n{example}",
            f"{example}\n{cut}",
            f"{example}\n{value!r}",
        ):
            assert read(value, unclear) in (value, None), unclear


@pytest.mark.parametrize("seed", range(3))
def test_json_is_found_among_any_prose_and_never_inside_broken_json(seed):
    chance, form = random.Random(seed), ResponseFormat(Payment)
    for _ in range(100):
        before, after = (
            "".join(chance.choices(["text", " ", "\n", "```", "{x}", "[1]", "}", "'"], k=8)) for _ in "ab"
        )
        assert form.parse(f'{before} {{"amount": {seed}}}{after}') == Payment(amount=seed)
        with pytest.raises(InvalidOutput):
            form.parse(f'{before} {{"amount": 1, "y": {{"amount": 2}}, {after}')

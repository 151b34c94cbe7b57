import json
import os
import random
import sqlite3
import subprocess
import sys
from collections import deque
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import numpy as np
import pytest
from conftest import ROOT
from jsonschema import Draft7Validator
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from pydantic import BaseModel, Field, TypeAdapter
from typing_extensions import TypedDict

import reflexion_graph
from reflexion_graph import ReflexionMiddleware, agent_actor, all_of, judge
from reflexion_graph.experiments.runner.fingerprint import UNKNOWN, fingerprint
from reflexion_graph.experiments.runner.old_fingerprint import old_fingerprint
from reflexion_graph.testing import ScriptedModel


class Limit:
    def __init__(self, most):
        self.most = most


class Slotted:
    __slots__ = ("most",)

    def __init__(self, most):
        self.most = most


def holding(value):
    return lambda submission: value


def bounded(least):
    class Order(BaseModel):
        amount: int = Field(ge=least)

    return Order


def nested(least):
    class Line(TypedDict):
        amount: Annotated[int, Field(ge=least)]

    class Order(BaseModel):
        lines: list[Line]

    return Order


def with_default(most):
    @dataclass
    class Rules:
        limits: list = field(default_factory=lambda: [most])

    return Rules


def with_tool(fee):
    def price(item: str) -> int:
        """Give an item's price."""
        return fee

    return create_agent(ScriptedModel([]), [price], middleware=[ReflexionMiddleware(bool)])


def deep(value):
    for _ in range(100):
        value = [value]
    return value


MAKERS = {
    "closure": holding,
    "object": Limit,
    "slots": Slotted,
    "set": lambda n: {n, "z"},
    "array": lambda n: holding(np.full(2000, 0.5) + (np.arange(2000) == 1000) * n),
    "namespace": lambda n: holding(SimpleNamespace(threshold=n)),
    "deque": lambda n: deque([n]),
    "seeded": random.Random,
    "deep": deep,
    "field": bounded,
    "nested field": nested,
    "adapter": lambda n: TypeAdapter(bounded(n)),
    "validator": lambda n: Draft7Validator({"minimum": n}),
    "default factory": with_default,
    "rubric": lambda n: all_of(bool, judge([f"At most {n} words."])),
    "system prompt": lambda n: agent_actor(create_agent(ScriptedModel([]), [], system_prompt=f"Say {n}.")),
    "tool": with_tool,
    "our middleware": lambda n: create_agent(
        ScriptedModel([]), middleware=[ReflexionMiddleware(bool, max_trials=n)]
    ),
    "other middleware": lambda n: create_agent(
        ScriptedModel([]), middleware=[ModelCallLimitMiddleware(run_limit=n)]
    ),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_fingerprint_follows_the_values_that_a_role_was_made_with(make):
    assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))


def test_a_fingerprint_is_the_same_in_another_process():
    program = "from test_fingerprints import *; print(*(fingerprint(make(1)) for make in MAKERS.values()))"
    path = os.pathsep.join(map(str, [ROOT, ROOT / "tests", ROOT / "tests/runner"]))
    there = subprocess.check_output([sys.executable, "-c", program], env={**os.environ, "PYTHONPATH": path})
    assert there.decode().split() == [fingerprint(make(1)) for make in MAKERS.values()]


def test_a_built_in_role_counts_by_its_arguments_and_not_by_its_inner_workings():
    role = judge("It is right.")
    rewritten = replace(role, work=holding("other code"), prepare=holding(None))
    assert fingerprint(role) == fingerprint(rewritten) == fingerprint(judge("It is right.", model=None))


def test_a_judges_playbook_counts_by_its_text(tmp_path):
    playbook, found = tmp_path / "judge.md", set()
    for text in ("Be strict.", "Be kind."):
        playbook.write_text(text)
        found.add(fingerprint(judge(playbook=playbook)))
    assert len(found) == 2


def test_a_connection_is_no_part_of_a_role_and_a_generator_cannot_be_compared():
    one, other = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
    assert fingerprint(holding(one)) == fingerprint(holding(other))
    assert not fingerprint(holding(one)).startswith(UNKNOWN)
    assert fingerprint(holding(each for each in (1, 2))) == f"{UNKNOWN}generator"


def test_the_built_in_roles_have_the_fingerprints_that_folders_of_the_first_release_hold():
    released = json.loads(Path(__file__).with_name("released_fingerprints.json").read_text())
    names = {name: getattr(reflexion_graph, name) for name in {each.partition("(")[0] for each in released}}
    assert {role: old_fingerprint(eval(role, names)) for role in released} == released

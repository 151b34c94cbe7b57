"""A desk that routes tickets by a convention which only a playbook or the feedback can teach."""

import re

from reflexion_graph import Evaluation, create_reflexion_agent
from reflexion_graph.testing import ScriptedModel

RULE = "Write every queue in capitals."
FEEDBACK = "The queue must be in capitals."


def name(number):
    """A word for each number, since tasks that differ only in a number count as one."""
    return "".join("bcdfghjklm"[int(digit)] + "o" for digit in str(number)).title()


def tickets(count=24, **columns):
    return [
        {"id": f"t{n}", "prompt": f"Route ticket {7000 + n} of {name(n)} to billing.", **columns}
        for n in range(count)
    ]


def sides(train, validation, test, **columns):
    names = ["train"] * train + ["validation"] * validation + ["test"] * test
    return [{**row, "split": name} for row, name in zip(tickets(len(names), **columns), names, strict=True)]


def desk(request):
    if "playbook: short rules" in request:
        return RULE
    return "BILLING" if "in capitals" in request else "billing"


def in_capitals(submission):
    return Evaluation(submission.answer == "BILLING", feedback=FEEDBACK)


def router(script=desk, **arguments):
    arguments = {"evaluator": in_capitals, "max_trials": 1, **arguments}
    model = ScriptedModel(script)
    return create_reflexion_agent(model, **arguments), model


def reflections(model):
    return [request for request in model.requests if "playbook: short rules" in request]


def ticket_in(request):
    return int(re.findall(r"ticket (\d+)", request)[-1]) - 7000

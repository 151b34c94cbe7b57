"""Requests to a shop's API that has conventions of its own, and explains its errors.

    reflexion bench examples/shop_api/tasks.jsonl --out results --learn 12 \\
        --agent examples/shop_api/agent.py:graph --scorer examples/shop_api/agent.py:scorer \\
        --strategies single,retry,feedback,reflexion,lessons

The prompt names the fields but not their formats. The evaluator is the API: it knows the formats, but
not what the user wanted. Only the scorer sees the right request.

The API and the 72 tasks were written by a model, the tasks from 24 sentence patterns. So were the 36 in
`more_tasks.jsonl`, which have no answers and give `reflexion learn` enough failures to learn from.
"""

import json
import os
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from reflexion_graph import Evaluation, Submission, create_reflexion_agent

PROMPT = "Reply with only the JSON body of the request, on one line."

Rule: TypeAlias = tuple[Callable[[Any], bool], str]


def matching(pattern: str, explanation: str) -> Rule:
    return lambda value: isinstance(value, str) and bool(re.fullmatch(pattern, value)), explanation


def whole(explanation: str) -> Rule:
    return lambda value: type(value) is int and value > 0, explanation


RULES = {
    "order": matching(r"ORD-\d+", 'must be a string with the prefix "ORD-"'),
    "amount": whole("must be an integer number of cents"),
    "weight": whole("must be an integer number of grams"),
    "quantity": whole("must be an integer"),
    "date": matching(r"\d\d\.\d\d\.\d{4}", "must have the form DD.MM.YYYY"),
    "country": matching(r"[A-Z]{2}", "must be a two-letter ISO code in capitals"),
    "reason": matching(r"DMG|LATE|SIZE", "must be one of DMG, LATE, SIZE"),
    "item": matching(r"[a-z]+", "must be one word in lower case"),
}
ENDPOINTS = {
    "refunds": ("order", "amount"),
    "returns": ("order", "reason"),
    "parcels": ("country", "weight"),
    "pickups": ("country", "date"),
    "prices": ("item", "amount"),
    "stock": ("item", "quantity"),
}


def body_in(reply: str) -> Any:
    """The reply's JSON object, with or without a code fence. `None` if there is none."""
    try:
        return json.loads(reply[reply.find("{") : reply.rfind("}") + 1])
    except ValueError:
        return None


def api(submission: Submission) -> Evaluation:
    """Accept a well-formed request, or say what is wrong with it."""
    fields, body = ENDPOINTS[submission.task["data"]["endpoint"]], body_in(submission.answer)
    if body is None or body.keys() != set(fields):
        problems = [f"the body must be a JSON object with exactly the keys {' and '.join(fields)}"]
    else:
        problems = [f"{name} {RULES[name][1]}" for name in fields if not RULES[name][0](body[name])]
    feedback = f"400 Bad Request: {'; '.join(problems)}." if problems else ""
    return Evaluation(not problems, feedback=feedback, basis="the API's reply")


def scorer(submission: Submission) -> bool:
    """Whether the API accepts the request, and it is the one that the user asked for."""
    return bool(api(submission).passed and body_in(submission.answer) == submission.reference)


graph = create_reflexion_agent(
    os.environ.get("REFLEXION_MODEL") or "local", evaluator=api, prompts={"actor": PROMPT}
)

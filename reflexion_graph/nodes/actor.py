"""Attempt the task."""

from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.runtime import Runtime

from reflexion_graph.actors.answer import attempt_from
from reflexion_graph.calls.driver import call
from reflexion_graph.calls.meter import BudgetSpent
from reflexion_graph.calls.replies import read_reply
from reflexion_graph.calls.results import FEEDBACK_LIMIT, as_json
from reflexion_graph.nodes.parts import Parts, charge, start_meter
from reflexion_graph.nodes.trials import ends_with_repeat
from reflexion_graph.roles import Attempt, Brief, Step
from reflexion_graph.state import State, Update
from reflexion_graph.text import clip, storable

STORED_OBSERVATION_LIMIT = 8_000


async def actor(state: State, runtime: Runtime[Any], parts: Parts) -> Update:
    trials, window = state["trials"], state["settings"]["max_reflections"]
    lessons = state["lessons"] if parts.lessons else []
    brief = Brief(
        **await parts.request("actor", state, runtime),
        reflections=state["reflections"][-window:] if window else [],
        lessons=[each["text"] for each in lessons if each["shown"]],
        example=state["memory"]["example"] if parts.lessons else None,
        previous=trials[-1] if trials else None,
        trial=len(trials) + 1,
        repeated=ends_with_repeat(trials),
    )
    meter = start_meter("actor", brief.trial, state)
    try:
        meter.check()
        runtime.stream_writer({"event": "trial_started", "trial": brief.trial})
        with meter.watching():
            attempt = as_attempt(await call(parts.actor, brief), brief)
    except BudgetSpent:
        return {**charge(state, meter), "attempt": None}
    return {**charge(state, meter), "attempt": {**vars(attempt), "usage": meter.usage}}


def as_attempt(result: object, brief: Brief) -> Attempt:
    if isinstance(result, BaseMessage):
        result = attempt_from(read_reply(result), brief)
    elif isinstance(result, str):
        result = Attempt(result)
    if not isinstance(result, Attempt) or not isinstance(result.answer, str):
        raise TypeError(
            f"An actor must return text, or an Attempt whose answer is text, not {result!r:.100}."
        )
    steps = [
        Step(
            thought=storable(str(step.get("thought", ""))),
            action=storable(str(step.get("action", ""))),
            observation=storable(clip(str(step.get("observation", "")), STORED_OBSERVATION_LIMIT)),
        )
        for step in result.steps
    ]
    error = storable(clip(result.error, FEEDBACK_LIMIT)) if result.error else None
    return Attempt(
        storable(str(result.answer)), steps, as_json(result.details or {}, "Attempt.details"), error
    )

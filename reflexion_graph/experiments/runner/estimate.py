"""What an experiment may take, worked out before it runs."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from reflexion_graph.engine.models.prices import cost_of
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import Calls, kind_named
from reflexion_graph.experiments.runner.agent import MeasuredAgent

CHARACTERS_A_TOKEN = 4
SHORT_REPLY, LONG_REPLY = 1, 1000  # Tokens. `max_tokens` replaces the second.
EXPERIENCE_REPLIES = 3  # A later request holds an attempt, feedback and reflections: about so many replies.

_AGENT = (
    "The actor is an agent, which makes as many model calls in an attempt as it sees fit, so the calls and "
    "the cost cannot be told beforehand. Measure a few tasks with --limit, and set --cost-budget."
)


class Planned(NamedTuple):
    """The most that one run does."""

    task: BenchTask
    attempts: int
    calls: int
    is_sure_to_start: bool = True  # `False` if it only goes on from another run's failed trial.
    starts_strong: bool = False
    escalates: bool = False


def calls_a_trial(agent: MeasuredAgent, task: BenchTask) -> Calls:
    """The user's own actor or evaluator is taken to make one call a trial."""
    if task.kind == "custom" or {"actor", "evaluator"} <= agent.arguments.keys():
        return Calls(2)
    return kind_named(task.kind).calls(task, agent.options)


def planned_run(agent: MeasuredAgent, task: BenchTask, trials: int | None = None) -> Planned:
    """One run with the agent's own settings, or with so many `trials`."""
    trials = trials or agent.max_trials
    each, once = calls_a_trial(agent, task)
    reflections = trials - 1
    return Planned(
        task, trials, once + trials * each + reflections, escalates=bool(agent.models.stronger_roles)
    )


def estimate(agent: MeasuredAgent, runs: Iterable[Planned], tasks: int) -> dict[str, Any]:
    """The most calls, and dollars from "all pass at once" to "none ever passes, and every reply is long".

    Where these cannot be told they are `None`, and `reason` says why.
    """
    runs = list(runs)
    attempts = sum(run.attempts for run in runs)
    found: dict[str, Any] = {"tasks": tasks, "most_attempts": attempts, "assumes": None}
    if agent.acts_freely:
        return found | {"most_calls": None, "cost": None, "reason": _AGENT}
    if agent.has_own_roles:
        found["assumes"] = "if your actor and your evaluator each make one a trial"
    cost = _dollars(agent, runs)
    reason = None if cost else "The cost is unknown. Give each model's price with --price NAME=INPUT,OUTPUT."
    return found | {"most_calls": sum(run.calls for run in runs), "cost": cost, "reason": reason}


def added_up(estimates: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One estimate for several agents on the same tasks."""
    calls, costs = [each["most_calls"] for each in estimates], [each["cost"] for each in estimates]
    return {
        "tasks": estimates[0]["tasks"],
        "most_attempts": sum(each["most_attempts"] for each in estimates),
        "assumes": next((each["assumes"] for each in estimates if each["assumes"]), None),
        "most_calls": None if None in calls else sum(calls),
        "cost": None if None in costs else [sum(ends) for ends in zip(*costs, strict=True)],
        "reason": next((each["reason"] for each in estimates if each["reason"]), None),
    }


def _dollars(agent: MeasuredAgent, runs: Sequence[Planned]) -> list[float] | None:
    models, prices = agent.models, agent.prices
    called = {role: models.called(role) for role in models.given}
    strong = models.stronger_roles
    cheap = [role for role in called if role not in strong]

    def highest_price(roles: Sequence[str], read: int, written: int) -> float:
        usage = {"input_tokens": read, "output_tokens": written}
        return max(cost_of(usage, called[role], prices) or 0 for role in roles)

    one_token = {"input_tokens": 1, "output_tokens": 1}
    if not cheap or any(cost_of(one_token, model, prices) is None for model in called.values()):
        return None
    least, most, reply = 0.0, 0.0, models.loading.max_tokens or LONG_REPLY
    playbook = len(agent.playbook.text) if agent.playbook else 0
    for run in runs:
        if run.is_sure_to_start:
            first = strong[-1:] if run.starts_strong else cheap[:1]
            least += highest_price(first, len(run.task.prompt) // CHARACTERS_A_TOKEN, SHORT_REPLY)
        characters = playbook + len(json.dumps({**run.task.given, "reference": None}, ensure_ascii=False))
        longest = characters // CHARACTERS_A_TOKEN + EXPERIENCE_REPLIES * reply
        most += run.calls * highest_price(cheap + strong if run.escalates else cheap, longest, reply)
    return [least, most]

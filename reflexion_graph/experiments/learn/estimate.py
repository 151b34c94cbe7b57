"""What `learn` may take, for `--dry-run`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from reflexion_graph.engine.models.prices import cost_of
from reflexion_graph.experiments.diagnosis import most_calls
from reflexion_graph.experiments.learn.candidates import Candidate
from reflexion_graph.experiments.learn.material import Material
from reflexion_graph.experiments.learn.options import Options
from reflexion_graph.experiments.learn.recorded_runs import to_diagnose
from reflexion_graph.experiments.learn.rule_round import FAILURES_IN_A_REQUEST, most_requests
from reflexion_graph.experiments.learn.rule_writer import texts_in
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.experiments.report.transcripts import LEAST_ROOM, MOST_ROOM
from reflexion_graph.experiments.runner.agent import MeasuredAgent
from reflexion_graph.experiments.runner.estimate import (
    CHARACTERS_A_TOKEN,
    LONG_REPLY,
    SHORT_REPLY,
    Planned,
    added_up,
    estimate,
    planned_run,
)
from reflexion_graph.memory.playbook import Playbook


def estimate_learning(
    agent: MeasuredAgent, options: Options, material: Material, max_trials: int, start: Candidate
) -> dict[str, Any]:
    split, methods, has_earlier_rules = material.to_run, set(options.methods), bool(start.earlier_rules)
    parts = []
    if material.recorded is not None and "rules" in methods:
        parts.append(_of_recorded_rules(agent, material.recorded, has_earlier_rules=has_earlier_rules))
    # Rules are searched for twice, since they are also written beside retrieval.
    searches = ("rules" in methods) + ({"rules", "retrieval"} <= methods) if material.recorded is None else 0
    with_gepa = "gepa" in methods
    sure = split.train if material.recorded is None else []
    later = [
        *split.train * ((searches + with_gepa) * options.rounds + (with_gepa and not sure)),
        *(sure or split.train[: bool(split.test)]) * ("retrieval" in methods),
        *split.validation * (1 + options.most_candidates),
        *split.test * 2,
    ]
    longest = replace(agent, arguments=agent.arguments | {"playbook": Playbook(" " * options.playbook_limit)})
    runs = [planned_run(longest, task, max_trials) for task in sure]
    runs += [planned_run(longest, task, max_trials)._replace(is_sure_to_start=False) for task in later]
    if runs:  # gepa reflects at most once in three runs.
        reflections = searches * most_requests(len(split.train), has_earlier_rules=has_earlier_rules)
        calls = options.rounds * (reflections + with_gepa * (len(split.train) // 3 + 1))
        runs.append(Planned(split.train[0], attempts=0, calls=calls, is_sure_to_start=False))
    if runs or not parts:
        parts.append(estimate(longest, runs, len(material.tasks)))
    return added_up(parts) | {"tasks": len(material.tasks)}


def _of_recorded_rules(
    agent: MeasuredAgent, training: Sequence[TaskRun], *, has_earlier_rules: bool
) -> dict[str, Any]:
    failed = [each for each in training if each.failed]
    calls = most_calls(len(to_diagnose(training))) + most_requests(
        len(failed), has_earlier_rules=has_earlier_rules
    )
    sizes = [sum(map(len, texts_in([each]))) for each in failed] or [0]
    longest = min(FAILURES_IN_A_REQUEST * max(sizes) + LEAST_ROOM // 2, MOST_ROOM)
    model = agent.models.called("reflector_model" if "reflector_model" in agent.models.given else "model")

    def dollars(characters: int, written: int) -> float | None:
        usage = {"input_tokens": characters // CHARACTERS_A_TOKEN, "output_tokens": written}
        return cost_of(usage, model, agent.prices)

    least = dollars(min(len(each.task) for each in failed) if failed else 0, SHORT_REPLY)
    most = dollars(longest, agent.models.loading.max_tokens or LONG_REPLY)
    cost = None if least is None or most is None else [least * bool(calls), most * calls]
    return {
        "tasks": len(training),
        "most_attempts": 0,
        "assumes": None,
        "most_calls": calls,
        "cost": cost,
        "reason": None
        if cost
        else "The cost is unknown. Give the model's price with --price NAME=INPUT,OUTPUT.",
    }

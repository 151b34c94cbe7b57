"""What learning found, as `summary.json` holds it."""

import math
from collections.abc import Sequence
from typing import Any

from reflexion_graph.engine.models.usage import total
from reflexion_graph.experiments.learn.agent_under_test import AgentUnderTest
from reflexion_graph.experiments.learn.changes import changes
from reflexion_graph.experiments.learn.learning import Entry, Learnt
from reflexion_graph.experiments.learn.proof import FIRST_SOLVED, SCORE, SOLVED, Measure, Proof
from reflexion_graph.experiments.learn.task_runs import TaskRun
from reflexion_graph.roles import Usage


def summarize(learnt: Learnt, under_test: AgentUnderTest, spent: Usage) -> dict[str, Any]:
    """`spent` is all that the experiment has used. A rate is `None` if no task was tested."""
    proof, chosen = learnt.proof, learnt.chosen
    before, after = _shares(proof, SOLVED)
    first_before, first_after = _shares(proof, FIRST_SOLVED)
    score_before, score_after = _shares(proof, SCORE)
    scores = {"before": score_before, "after": score_after, **proof.comparison(SCORE)}
    per_task = [_per_task([pair[side] for pair in proof.pairs]) for side in (0, 1)]
    return {
        "adopted": learnt.adopted,
        "gain": proof.gain,
        "method": chosen.method if chosen else None,
        "training": {
            "tasks": len(learnt.training),
            "failed": len([each for each in learnt.training if each.failed]),
            "unscored": len([each for each in learnt.training if each.solved is None]),
        },
        "before": before,
        "after": after,
        **proof.comparison(),
        "first_attempts": {"before": first_before, "after": first_after, **proof.comparison(FIRST_SOLVED)},
        "scores": scores if proof.is_graded else None,
        "harmed": proof.harmed,
        "fixed": [new.id for old, new in proof.pairs if new.solved and not old.solved],
        "broke": [new.id for old, new in proof.pairs if old.solved and not new.solved],
        "counted_once": {
            "rows": len(proof.pairs),
            "fixed": len(proof.changed(for_the_better=True)),
            "broke": len(proof.changed(for_the_better=False)),
        },
        "unscored": len(proof.before) - len(proof.pairs),
        "per_task": {"before": per_task[0], "after": per_task[1]},
        "usage": spent,
        "learning_spent": _amounts(spent),
        **_payback(spent, *per_task),
        "playbook_hash": under_test.playbook_of(chosen).hash if chosen else None,
        "may_quote_tasks": bool(chosen and chosen.may_quote_tasks),
        "rules": [
            {"text": rule.text, "from": [each.id for each in rule.sources]}
            for rule in (chosen.rules if chosen else ())
            if rule.origin != "user"
        ],
        "changes": changes(chosen) if chosen else [],
        "rules_left_out": under_test.left_out,
        "examples": [each.id for each in chosen.examples] if chosen else [],
        "candidates": [_described(entry) for entry in learnt.entries],
    }


def _shares(proof: Proof, measure: Measure) -> tuple[float, float] | tuple[None, None]:
    return proof.shares(measure) if proof.pairs else (None, None)


def _described(entry: Entry) -> dict[str, Any]:
    return {
        "method": entry.candidate.method,
        "validation_tasks": len(entry.validation),
        "solved": len([each for each in entry.validation if each.solved]),
        "first_solved": len([each for each in entry.validation if each.first_solved]),
        "runs": entry.effort.runs,
        "reflections": entry.effort.reflections,
        "characters": entry.candidate.size,
        "text": entry.candidate.text,
    }


def _per_task(outcomes: Sequence[TaskRun]) -> dict[str, float | None]:
    """The mean of each measure of spending, or `None` where it is unknown."""
    sums = _amounts(total(*(each.usage for each in outcomes)))
    sums["trials"] = sum(each.trials for each in outcomes)
    return {
        name: None if value is None or not outcomes else value / len(outcomes) for name, value in sums.items()
    }


def _amounts(usage: Usage) -> dict[str, float | None]:
    read, written = usage["input_tokens"], usage["output_tokens"]
    tokens = None if read is None or written is None else read + written
    return {"cost": usage.get("cost"), "tokens": tokens, "calls": usage["calls"]}


def _payback(spent: Usage, before: dict[str, float | None], after: dict[str, float | None]) -> dict[str, Any]:
    """After how many tasks the savings equal all that was spent: in dollars, else tokens, else calls."""
    for unit, price in _amounts(spent).items():
        old, new = before[unit], after[unit]
        if price and old is not None and new is not None:
            tasks = math.ceil(round(price / (old - new), 6)) if new < old else None
            return {"payback_tasks": tasks, "payback_unit": unit}
    return {"payback_tasks": None, "payback_unit": None}

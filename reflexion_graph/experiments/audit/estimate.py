"""What an audit may take, worked out before it runs."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from reflexion_graph.engine.models.prices import cost_of
from reflexion_graph.experiments.audit.audit import Audit
from reflexion_graph.experiments.audit.evaluator import AuditedEvaluator
from reflexion_graph.experiments.kinds import JUDGE_CALLS
from reflexion_graph.experiments.recorded.run import RecordedRun
from reflexion_graph.experiments.runner.estimate import CHARACTERS_A_TOKEN, LONG_REPLY

JUDGE_PROMPTS = 1000  # Characters, about, that a judge reads besides the row and its playbook.


def estimate(audit: Audit) -> dict[str, Any]:
    """The most `verdicts`, and their `cost` as a range of dollars, or `None` with the `reason`."""
    evaluator, verdicts = audit.evaluator, len(audit.rows)
    found: dict[str, Any] = {
        "rows": len(audit.rows),
        "labelled": len([row for row in audit.rows if row.label is not None]),
    }
    if evaluator is None:
        return found | {"verdicts": 0, "cost": [0, 0], "reason": None}
    if audit.improver:
        split, options = audit.improver.split, audit.improver.options
        searches = len(set(options.methods) - {"examples"})
        verdicts += searches * options.rounds * len(split.train)
        verdicts += options.most_candidates * len(split.validation) + len(split.test)
    found["verdicts"] = verdicts

    # An evaluator of the user's own may call any model, and learning has no fixed number of calls.
    if "evaluator" in evaluator.agent.arguments or not evaluator.model_role or audit.improver:
        reason = "The cost cannot be told beforehand. Try a few rows with --limit, and set --cost-budget."
        return found | {"cost": None, "reason": reason}
    model = evaluator.models.called(evaluator.model_role)
    cost = [cost_of(usage, model, evaluator.agent.prices) for usage in _least_and_most(audit.rows, evaluator)]
    if None in cost:
        return found | {
            "cost": None,
            "reason": "The cost is unknown. Give the price with --price NAME=INPUT,OUTPUT.",
        }
    return found | {"cost": cost, "reason": None}


def _least_and_most(rows: Sequence[RecordedRun], evaluator: AuditedEvaluator) -> list[dict[str, int]]:
    """The judge's tokens if each reply is one word, and if each is long and has to be asked for again."""
    shortest = sum(len(row.prompt) + len(row.attempt.answer) for row in rows) // CHARACTERS_A_TOKEN
    whole = json.dumps([[row.task, asdict(row.attempt), row.reference] for row in rows], ensure_ascii=False)
    read = (len(whole) + len(rows) * (JUDGE_PROMPTS + len(evaluator.playbook or ""))) // CHARACTERS_A_TOKEN
    written = len(rows) * (evaluator.models.loading.max_tokens or LONG_REPLY)
    return [
        {"input_tokens": shortest, "output_tokens": len(rows)},
        {"input_tokens": JUDGE_CALLS * read + written, "output_tokens": JUDGE_CALLS * written},
    ]

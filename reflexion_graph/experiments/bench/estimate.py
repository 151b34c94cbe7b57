"""What a benchmark may take, worked out before it runs."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from reflexion_graph.experiments.bench.plan import MAX_TRIALS_FACTOR, Plan
from reflexion_graph.experiments.bench.strategies import LEARNING, SEARCHES, pairs, strategy_named
from reflexion_graph.experiments.datasets.task import BenchTask
from reflexion_graph.experiments.kinds import JUDGE_CALLS, Calls, kind_named, trials_of
from reflexion_graph.experiments.runner.setup import Setup
from reflexion_graph.models.prices import Called, cost_of

CHARACTERS_A_TOKEN = 4
SHORT_REPLY, LONG_REPLY = 1, 1000  # Tokens. `max_tokens` replaces the second.
EXPERIENCE_REPLIES = 3  # A later request holds an attempt, feedback and reflections: about so many replies.


def estimate(
    tasks: Sequence[BenchTask], learning: Sequence[BenchTask], plan: Plan, setup: Setup
) -> dict[str, Any]:
    """The most calls, and dollars from "all pass at once" to "none ever passes, and every reply is long".

    The user's own actor or evaluator is taken to make one call a trial.
    """
    models, prices = setup.given_models, setup.arguments.get("prices", {})
    cheap = [setup.called(model) for role, model in models.items() if not role.startswith("escalate_to")]
    strong = [setup.called(model) for model in setup.stronger]

    def price(candidates: list[Called], read: int, written: int) -> float:
        usage = {"input_tokens": read, "output_tokens": written}
        return max((cost_of(usage, each, prices) or 0 for each in candidates), default=0)

    calls, least, most, reply = 0, 0.0, 0.0, setup.loading.max_tokens or LONG_REPLY
    for group, names, repeats in ((tasks, plan.strategies, plan.repeats), (learning, [LEARNING], 1)):
        for task in group:
            size = (
                len(json.dumps({**task.given, "reference": None}, ensure_ascii=False)) // CHARACTERS_A_TOKEN
            )
            prompt = len(task.given["prompt"]) // CHARACTERS_A_TOKEN
            for name, first, later in _calls(task, names, plan, setup):
                on_first = strong[-1:] if name == "strong" else cheap[:1]
                on_later = cheap + strong if strategy_named(name).uses_stronger_model else cheap
                calls += repeats * (first + later)
                least += repeats * bool(first) * price(on_first, prompt, SHORT_REPLY)
                most += repeats * (first + later) * price(on_later, size + EXPERIENCE_REPLIES * reply, reply)
    unit = {"input_tokens": 1, "output_tokens": 1}
    known = cheap and all(cost_of(unit, each, prices) is not None for each in cheap + strong)
    return {"tasks": len(tasks), "most_calls": calls, "cost": [least, most] if known else None}


def _calls(task: BenchTask, names: Sequence[str], plan: Plan, setup: Setup) -> Iterator[tuple[str, int, int]]:
    """For each strategy, the most calls in its first trial, unless that is shared, and in its later ones."""
    extended = {pair.baseline for pair in pairs(names, priced=True) if pair.matched != "trials"}
    own = task.kind == "custom" or {"actor", "evaluator"} <= setup.arguments.keys()
    each, once = Calls(2) if own else kind_named(task.kind).calls(task, plan)
    seen = set()
    for name in names:
        strategy = strategy_named(name)
        besides = {"self-refine": JUDGE_CALLS, LEARNING: 2, **dict.fromkeys(("lessons", *SEARCHES), 1)}.get(
            name, 0
        )
        reflects = bool({"reflect", "rethink"} & set(strategy.schedule))
        first = 0 if strategy.first_trial in seen else each + once + besides
        seen |= {strategy.first_trial} - {None}
        trials = trials_of(name, task, plan) * (MAX_TRIALS_FACTOR if name in extended else 1)
        yield name, first, (trials - 1) * (each + max(besides, reflects))

"""Whether a comparison shows that no later version is worse. What is unknown counts against that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from reflexion_graph.experiments.compare.outcomes import Outcomes, counts, score, solved
from reflexion_graph.experiments.runner.evidence import lowest_mean
from reflexion_graph.experiments.runner.records import Record


def gate(outcomes: Outcomes, comparisons: Sequence[Mapping[str, Any]], max_drop: float) -> dict[str, Any]:
    if outcomes.unfinished:
        reasons = ["The comparison is unfinished."]
    else:
        reasons = [reason for each in comparisons for reason in _reasons(outcomes, each, max_drop)]
    return {"passed": not reasons, "max_drop": max_drop, "reasons": reasons}


def _reasons(outcomes: Outcomes, comparison: Mapping[str, Any], max_drop: float) -> Iterator[str]:
    name, baseline, scores = comparison["strategy"], comparison["baseline"], comparison["scores"]
    if not any(solved(run) or score(run) for run in outcomes.counted[name]):
        yield f"{name} solved no task, so nothing shows that it works."
        return
    measures = [("accuracy", solved, comparison)]
    if scores:
        measures.append(("mean score", score, scores))
    for what, measure, found in measures:
        drop = round(_drop(outcomes, name, baseline, measure), 9)
        if found["verdict"] == "hurts":
            yield f"The {what} of {name} is clearly below that of {baseline}."
        elif drop > 0 and drop >= max_drop:
            yield (
                f"The {what} of {name} is up to {100 * drop:.1f} points below that of {baseline}, with "
                f"unscored tasks counted against it. --max-drop fails it from {100 * max_drop:g} points."
            )


def _drop(outcomes: Outcomes, name: str, baseline: str, measure: Callable[[Record], float]) -> float:
    """The largest drop that the runs allow: an answer of the baseline without a verdict may be right."""

    def gain(runs: Mapping[str, Record]) -> float:
        old = runs[baseline]
        is_unknown = old["solved"] is None and (old["trials"] or not counts(runs))
        return measure(runs[name]) - (1 if is_unknown else measure(old))

    gains = outcomes.by_task((runs[name]["task_id"], gain(runs)) for runs in outcomes.finished)
    return -lowest_mean(gains, outcomes.related)
